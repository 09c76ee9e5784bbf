//! How far a group has read, and Redis's rules for when it knows `entries-read` and `lag`.

use crate::stream::{Counters, Entries, StreamId};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GroupPosition {
    pub last_delivered: StreamId,
    pub entries_read: Option<u64>,
}

/// The facts of a stream that those rules use.
pub(in crate::stream) struct ReadCounter {
    counters: Counters,
    len: u64,
    first_id: StreamId,
}

impl ReadCounter {
    #[inline]
    pub fn of(entries: &Entries) -> Self {
        Self { counters: entries.counters(), len: entries.len(), first_id: entries.first_id() }
    }

    #[inline]
    fn has_gap_from(&self, id: StreamId) -> bool {
        let deleted = self.counters.max_deleted_id;
        self.len > 0 && deleted != StreamId::MIN && id <= deleted
    }

    /// How many entries were ever added up to `id`, where the counters alone can tell.
    fn entries_through(&self, id: StreamId) -> Option<u64> {
        let Counters { last_id, max_deleted_id, entries_added } = self.counters;
        if entries_added == 0 || (self.len == 0 && id <= last_id) {
            return Some(entries_added);
        }
        if id != StreamId::MIN && id < max_deleted_id {
            return None;
        }
        if id >= last_id {
            return (id == last_id).then_some(entries_added);
        }
        let gapless = max_deleted_id == StreamId::MIN || max_deleted_id < self.first_id;
        let trimmed = entries_added.saturating_sub(self.len);
        (gapless && id <= self.first_id).then(|| trimmed + u64::from(id == self.first_id))
    }

    /// Moves a position on to the next entry.
    #[inline]
    pub fn advance(&self, position: &mut GroupPosition, id: StreamId) {
        let from = position.last_delivered;
        position.entries_read = match position.entries_read {
            Some(read) if from >= self.first_id && !self.has_gap_from(from) => {
                Some(read.saturating_add(1))
            }
            _ => self.entries_through(id),
        };
        position.last_delivered = id;
    }

    pub fn lag(&self, position: GroupPosition) -> Option<u64> {
        let at = position.last_delivered;
        if self.len == 0 || (at < self.first_id && self.counters.max_deleted_id < self.first_id) {
            return Some(self.len);
        }
        let counted = position.entries_read.filter(|_| !self.has_gap_from(at));
        let read = counted.or_else(|| self.entries_through(at))?;
        Some(self.counters.entries_added.saturating_sub(read))
    }
}
