//! A group's figures, for `XRILL.STATS` and the dashboard.

use crate::base::time::UnixMs;
use crate::stream::{Entries, Group, Prefetch, StreamId};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::stream) struct DeliveryCounts {
    /// How often a consumer got a pending entry with a higher delivery count.
    pub redelivered: u64,
    pub dead_lettered: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GroupStats {
    /// The entries not yet handed out, held ones included.
    pub lag: u64,
    pub pending: u64,
    pub held: u64,
    pub oldest_pending_ms: u64,
    pub oldest_unread_ms: u64,
    pub redelivered: u64,
    pub dead_lettered: u64,
}

impl Group {
    /// An exact lag can take a look into the frame that the group has read up to.
    pub fn prefetch_stats(&self, entries: &Entries, prefetch: &mut Prefetch) {
        entries.prefetch_unread(self.position.last_delivered, &self.unread_memo, prefetch);
    }

    pub fn stats(&self, entries: &Entries, now: UnixMs) -> GroupStats {
        let age = |id: Option<StreamId>| id.map_or(0, |id| now.saturating_sub(id.ms));
        let (held, after) = (self.held_count() as u64, self.position.last_delivered);
        let (first_held, unread) =
            (self.held().next(), entries.unread_after(after, &self.unread_memo));
        // Only an entry that is kept as a copy can be held past the position.
        let next_unread = match first_held {
            Some(id) if id <= after => None,
            _ => unread.first,
        };
        GroupStats {
            lag: held + unread.count,
            pending: self.pel.len() as u64,
            held,
            oldest_pending_ms: age(self.pel.first().map(|pending| pending.id)),
            oldest_unread_ms: age(first_held.into_iter().chain(next_unread).min()),
            redelivered: self.counts.redelivered,
            dead_lettered: self.counts.dead_lettered,
        }
    }
}
