//! Delivery policies: order by value, retries, dead letters and delays.
//!
//! What must survive a restart is the group's PEL and its [`Governed`] state, which change only
//! through effects. Which entry may go out next is an [`Index`] over those. It is never stored: a
//! replay or a new policy drops it, and the group's next use or alarm builds it again.

mod agenda;
mod change;
mod failure;
mod index;
mod lane;
mod letters;
mod options;
mod packed;
mod read;
mod removal;
mod stats;
mod upkeep;

use std::sync::Arc;

pub(super) use agenda::Agenda;
pub(super) use change::PolicyChange;
use index::Index;
pub use letters::Letter;
pub use options::{Backoff, DeadLetter, Policy};
pub use stats::GroupStats;
pub(super) use stats::Tally;

use super::tree::Tree;
use super::{Group, Owner, StreamId};
use crate::table::Name;
use crate::time::UnixMs;

/// The due time of an entry that no read is to get.
pub(super) const NEVER: UnixMs = UnixMs::MAX;

/// What a group has while a policy is in force, and until it has worked off what one left behind.
#[derive(Clone, Default)]
pub(super) struct Governed {
    /// An empty one turns the rule off.
    commanded: Option<Arc<Policy>>,
    ruled: Option<Arc<Policy>>,
    /// Entries that exist, are at or before the group's position, and have yet to be handed out.
    held: Tree<StreamId>,
    /// Those of the held entries that were redriven, each with the ID that it first had.
    redriven: Tree<(StreamId, StreamId)>,
    /// Pending entries that were deleted, and so cannot show their ordering value themselves.
    orphans: Tree<(StreamId, Orphan)>,
    /// The failed entries that are never due.
    condemned: Tree<(StreamId, Verdict)>,
    /// Entries up to here were held under an earlier policy, and do not give way to failed ones.
    carried_through: StreamId,

    index: Option<Box<Index>>,
    /// When to try again a dead-letter stream that could take nothing.
    letters_wait_until: Option<UnixMs>,
    /// The group's place in its stream's agenda.
    booked: Option<UnixMs>,
}

#[derive(Debug, Clone)]
pub(super) struct Orphan {
    field: Name,
    value: Name,
}

/// Why an entry gets no more deliveries, and what its dead letter is to say.
#[derive(Debug, Clone)]
pub(super) struct Verdict {
    consumer: Name,
    deliveries: u64,
    /// By `XNACK ... FATAL`, so that a higher limit does not bring it back.
    fatal: bool,
}

impl Governed {
    #[inline]
    fn policy(&self) -> Option<&Arc<Policy>> {
        self.commanded.as_ref().or(self.ruled.as_ref()).filter(|policy| !policy.is_empty())
    }

    pub fn memory_usage(&self) -> usize {
        size_of::<Self>()
            + self.held.memory_usage()
            + self.redriven.memory_usage()
            + self.orphans.memory_usage()
            + self.condemned.memory_usage()
            + self.index.as_ref().map_or(0, |index| index.memory_usage())
    }
}

impl Group {
    /// The policy in force, whether a command or a rule gave it.
    #[inline]
    pub fn policy(&self) -> Option<&Policy> {
        self.governed.as_ref()?.policy().map(|policy| &**policy)
    }

    pub fn commanded_policy(&self) -> Option<&Policy> {
        self.governed.as_ref()?.commanded.as_deref()
    }

    /// The dead-letter key that a command gave, which goes wherever the group is copied.
    pub fn commanded_dead_letter_key(&self) -> Option<&[u8]> {
        Some(&self.commanded_policy()?.dead_letter.as_ref()?.key)
    }

    #[inline]
    pub fn is_ordered(&self) -> bool {
        self.policy().is_some_and(|policy| policy.order_by.is_some())
    }

    /// The entries that were passed over or redriven, in ID order.
    pub fn held(&self) -> impl Iterator<Item = StreamId> {
        self.governed.iter().flat_map(|governed| governed.held.iter().copied())
    }

    pub fn held_count(&self) -> usize {
        self.governed.as_ref().map_or(0, |governed| governed.held.len())
    }

    #[inline]
    pub(super) fn holds(&self, id: StreamId) -> bool {
        self.governed.as_ref().is_some_and(|governed| governed.held.contains(&id))
    }

    #[inline]
    fn has_failed_entries(&self) -> bool {
        self.consumers.pending_of(Owner::FAILED) > 0
    }

    /// Takes the policy that the configuration's rules give the group, if they give one.
    pub(super) fn follow_rule(&mut self, ruled: Option<Arc<Policy>>) {
        if self.governed.as_ref().and_then(|governed| governed.ruled.as_ref()) != ruled.as_ref() {
            let governed = self.governed.get_or_insert_default();
            (governed.ruled, governed.index) = (ruled, None);
        }
    }

    /// For a change that the index has not followed.
    #[inline]
    pub(super) fn drop_index(&mut self) {
        if self.governed.is_some() || self.has_failed_entries() {
            self.governed.get_or_insert_default().index = None;
        }
    }
}
