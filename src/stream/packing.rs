//! What the keyspace may do to a stream's frames. None of it changes an entry, so none is an effect.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::change::{StreamChange, tag};
use super::policy::PolicyChange;
use super::{
    FrameEncoder, FrameStore, PackPlan, PackRange, PackResult, ReadError, Stream, StreamId,
};
use crate::base::codec::{Damaged, Decoder};
use crate::base::effect::Stored;

impl Stream {
    /// Gives `add` plans until it returns false. Returns whether the range is done.
    pub fn plan_packing(&mut self, range: PackRange, add: impl FnMut(PackPlan) -> bool) -> bool {
        self.entries.plan_packing(range, add)
    }

    /// Does nothing if the frame's blocks have changed since they were planned.
    pub fn install_frame(&mut self, result: &PackResult) {
        if self.entries.can_install(result) {
            self.entries.install(result);
        }
    }

    /// Packs every closed block on this thread, for a stream that no key holds yet.
    pub fn pack_here(&mut self, store: &Arc<FrameStore>) {
        let (mut plans, mut encoder) = (Vec::new(), FrameEncoder::new());
        self.plan_packing(PackRange { from: StreamId::MIN, until: StreamId::MAX }, |plan| {
            plans.push(plan);
            true
        });
        for result in plans.into_iter().filter_map(|plan| plan.compress(&mut encoder, store).ok()) {
            self.install_frame(&result);
        }
    }

    /// As [`Stored::replay`], for a snapshot's effects too, which may name frames.
    #[inline]
    pub fn replay_with(
        &mut self,
        input: &mut Decoder,
        store: &Arc<FrameStore>,
    ) -> Result<(), Damaged> {
        if input.rest().first() != Some(&tag::FRAME) {
            return self.replay(input);
        }
        input.byte()?;
        self.entries.replay_span(input, store)
    }

    /// Makes the blocks that a change will touch plain ones.
    #[inline]
    pub(super) fn unpack_for(&mut self, change: &StreamChange) -> Result<(), ReadError> {
        match *change {
            StreamChange::Trim { blocks, entries } => self.entries.unpack_for_trim(blocks, entries),
            StreamChange::Delete { ids, .. } => self.entries.unpack_for_delete(ids),
            StreamChange::DropBlock(base) => self.entries.unpack_for_drop(base),
            StreamChange::Counters(counters) if counters.last_id < self.entries.last_id() => {
                self.entries.unpack_block_of(counters.last_id)
            }
            _ => Ok(()),
        }
    }

    /// As [`Self::unpack_for`], in a replay. A repair goes on without the frame.
    pub(super) fn unpack_for_replay(&mut self, change: &StreamChange) -> Result<(), Damaged> {
        match self.unpack_for(change) {
            Err(_) if !self.entries.is_being_repaired() => {
                Err(Damaged("a record changes entries in a frame that cannot be read"))
            }
            _ => Ok(()),
        }
    }

    /// For a repair: removes the entries whose frames cannot be read, and returns their IDs.
    pub fn drop_unreadable(&mut self) -> Vec<(RangeInclusive<StreamId>, ReadError)> {
        let dropped = self.entries.drop_unreadable();
        for (range, _) in &dropped {
            self.release_lost(range);
        }
        dropped
    }

    /// A held entry that is gone could never go out, unless its group has a copy.
    fn release_lost(&mut self, range: &RangeInclusive<StreamId>) {
        let names: Vec<_> = self.groups.iter().map(|group| group.name.clone()).collect();
        for name in names {
            let Some(group) = self.groups.get_mut(&name[..]) else { continue };
            let lost: Vec<_> = group.held_in(range).filter(|&id| !group.has_copy(id)).collect();
            if !lost.is_empty() {
                group.apply_policy_change(&PolicyChange::Release(&lost), |_| {});
                group.drop_index();
            }
        }
        self.acked_scan = None;
    }
}
