//! What `XGROUP SETID` does to held entries.

use std::ops::RangeInclusive;

use super::PolicyChange;
use crate::stream::trim::acked::AckedScan;
use crate::stream::{GroupEditor, StreamId};

impl GroupEditor<'_, '_> {
    /// A move backward keeps the held entries that no read will come to again. Any other move skips
    /// those up to the new position.
    pub(in crate::stream) fn before_set_id(&mut self, to: StreamId) {
        let Some(policy_state) = &self.policy_state else { return };
        let is_rewind = to < self.position.last_delivered;
        let mark = if is_rewind { policy_state.inherited_through.min(to) } else { StreamId::MIN };
        if mark != policy_state.inherited_through {
            self.commit_policy_change(PolicyChange::Inherit(mark));
        }
        if !is_rewind {
            self.release_range(StreamId::MIN..=to);
            self.drop_skipped_copies(StreamId::MIN..=to);
        } else if let Some(unread) = to.next().filter(|_| !self.entries.is_empty()) {
            self.release_unread(unread.max(self.entries.first_id())..=StreamId::MAX);
        }
        self.with_index(|index, _| index.wake_readers = true);
    }

    /// Entries that exist only as copies stay held, since a read cannot find them in the stream.
    fn release_unread(&mut self, range: RangeInclusive<StreamId>) {
        let Some(policy_state) = &self.policy_state else { return };
        let mut lookup = self.entries.lookup();
        let copy_only = self
            .copies_in(&range)
            .filter(|&id| self.holds(id) && !matches!(lookup.get(id), Ok(Some(_))));
        let kept: Vec<_> = copy_only.map(|id| policy_state.unfinished_held(id)).collect();
        self.release_range(range);
        for entry_state in kept {
            self.hold(entry_state);
        }
    }

    fn release_range(&mut self, range: RangeInclusive<StreamId>) {
        if self.held_in(&range).next().is_none() {
            return;
        }
        self.discard_index();
        self.commit_policy_change(PolicyChange::ReleaseRange(*range.start(), *range.end()));
        // This effect does not name the entries that it frees, so `ACKED` trimming must look again.
        if let Some(acked_scan) = &mut self.acked_scan {
            **acked_scan = AckedScan::default();
        }
    }
}
