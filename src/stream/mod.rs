//! The stream: a log of entries, and the consumer groups that read it.
//!
//! Reading is through [`Stream`], changing through its `Editor` and [`GroupEditor`], and building
//! one from a foreign file through [`StreamBuilder`].

mod block;
mod builder;
mod change;
mod claim;
mod consumer;
mod deliver;
mod edit;
mod entry;
mod group;
mod id;
mod idempotence;
mod log;
mod node_size;
mod pel;
mod pending;
mod policy;
mod position;
mod rebuild;
mod replay;
mod retention;
mod rules;
mod standing;
mod sweep;
#[cfg(test)]
mod tests;
mod tree;
mod trim;

pub use builder::{GroupBuilder, StreamBuilder};
pub use claim::Claim;
pub use consumer::{Consumer, Consumers};
pub use deliver::{GroupEditor, Nack, NackMode, Reader};
pub use edit::Deletion;
pub use entry::{Entry, NewFields};
pub use group::Group;
pub use id::{NewId, StreamId};
pub use idempotence::{IdempotenceRecord, Window, derived_key};
pub use log::{Counters, Log};
pub use node_size::{BlockLimits, MAX_ENTRY_BYTES};
pub use pel::Pel;
pub use pending::{MAX_DELIVERY_COUNT, Owner, Pending};
pub use policy::{Backoff, DeadLetter, GroupStats, Letter, Policy};
pub use position::Position;
pub use retention::Retention;
pub use rules::Rules;
pub use trim::{References, Threshold, Trim};

use crate::codec::{Damaged, Decoder};
use crate::effect::{Effect, Stored};
use crate::time::UnixMs;
use idempotence::Idempotence;
use standing::Standing;
use sweep::Sweep;
use tree::Tree;

/// What few streams use is boxed, since there may be a stream for each of a million devices.
#[derive(Clone, Default)]
pub struct Stream {
    log: Log,
    groups: Tree<Group>,
    window: Window,
    idempotence: Option<Box<Idempotence>>,
    sweep: Option<Box<Sweep>>,
    standing: Option<Box<Standing>>,
}

impl Stream {
    #[inline]
    pub fn log(&self) -> &Log {
        &self.log
    }

    #[inline]
    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name)
    }

    /// In the order of their names.
    pub fn groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.groups.iter()
    }

    /// Those whose names come after `name`, or all.
    pub fn groups_after(&self, name: Option<&[u8]>) -> impl Iterator<Item = &Group> {
        self.groups.iter_past(move |other| Some(other.as_slice()) <= name)
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }
}

impl Stored for Stream {
    #[inline]
    fn replay(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        self.sweep = None;
        self.replay_one(input)
    }

    fn rebuild(&self, emit: &mut dyn FnMut(&dyn Effect)) {
        self.describe(&mut |change| emit(change));
    }

    #[inline]
    fn is_vacant(&self) -> bool {
        false
    }

    #[inline]
    fn next_alarm(&self) -> Option<UnixMs> {
        let of_records = self.idempotence.as_ref().and_then(|state| state.next_expiry());
        of_records.into_iter().chain(self.next_standing_alarm()).min()
    }

    #[inline]
    fn take_wake_up(&mut self) -> bool {
        self.standing.as_mut().is_some_and(|standing| std::mem::take(&mut standing.agenda.stirred))
    }

    fn drop_effort(&self) -> usize {
        let in_groups = self.groups().take(64).map(Group::drop_effort).sum::<usize>();
        self.log.block_count()
            + self.groups.len()
            + in_groups
            + self.idempotence_stats().records / 16
    }

    fn memory_usage(&self) -> usize {
        let groups =
            self.groups.memory_usage() + self.groups().map(Group::memory_usage).sum::<usize>();
        let idempotence = self.idempotence.as_ref().map_or(0, |state| state.memory_usage());
        size_of::<Self>() + self.log.memory_usage() + groups + idempotence
    }
}
