//! What the log holds as openraft sees it, which may be ahead of the disk, and its newest entries.

use std::collections::VecDeque;
use std::ops::Range;

use crate::replication::types::{Entry, LogId, entry_bytes};

const KEPT_BYTES: u64 = if cfg!(test) { 1024 } else { 4 << 20 };

#[derive(Default)]
pub struct Recent {
    /// The indexes of the entries in the log.
    held: Range<u64>,
    /// The last of them, and all that are not yet synced.
    entries: VecDeque<Entry>,
    bytes: u64,
    pub purged: Option<LogId>,
    last: Option<LogId>,
}

pub enum Found {
    Entries(Vec<Entry>),
    /// The first entries that were asked for are only in the files.
    OnDisk(Range<u64>),
}

impl Recent {
    pub fn held(&self) -> Range<u64> {
        self.held.clone()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn last_log_id(&self) -> Option<LogId> {
        if self.held.is_empty() { self.purged } else { self.last }
    }

    /// Whether an entry with this index would leave no hole.
    pub fn is_next(&self, index: u64) -> bool {
        index == self.held.end || (self.held.is_empty() && index > self.held.end)
    }

    pub fn push(&mut self, entry: Entry) {
        if self.held.is_empty() {
            self.held.start = entry.log_id.index;
        }
        (self.held.end, self.last) = (entry.log_id.index.saturating_add(1), Some(entry.log_id));
        self.bytes += entry_bytes(&entry);
        self.entries.push_back(entry);
    }

    /// Lets go of old entries. Those below `synced_end` can be read from the files.
    pub fn evict(&mut self, synced_end: u64) {
        while self.bytes > KEPT_BYTES && self.pop_below(synced_end) {}
    }

    /// Returns the index of the first entry that goes.
    pub fn truncate_after(&mut self, last: Option<LogId>) -> u64 {
        let end = end_after(last);
        if end < self.held.end {
            while let Some(entry) = self.entries.pop_back_if(|entry| entry.log_id.index >= end) {
                self.bytes -= entry_bytes(&entry);
            }
            (self.held.end, self.last) = (end, last);
        }
        if self.held.is_empty() {
            self.held = end_after(self.purged)..end_after(self.purged);
        }
        end
    }

    pub fn purge(&mut self, last: LogId) {
        let end = end_after(Some(last));
        while self.pop_below(end) {}
        (self.held, self.purged) = (self.held.start.max(end)..self.held.end.max(end), Some(last));
    }

    /// Finds the first entries of `start..end`, up to about `bytes`.
    pub fn find(&self, start: u64, end: u64, mut bytes: u64) -> Found {
        let (first, end) = (self.held.end - self.entries.len() as u64, end.min(self.held.end));
        if start < self.held.start || start >= end {
            return Found::Entries(Vec::new());
        }
        if start < first {
            return Found::OnDisk(start..end.min(first));
        }
        let wanted = self.entries.range((start - first) as usize..(end - first) as usize);
        let fits = |entry: &&Entry| {
            let left = bytes.saturating_sub(entry_bytes(entry));
            std::mem::replace(&mut bytes, left) > 0
        };
        Found::Entries(wanted.take_while(fits).cloned().collect())
    }

    fn pop_below(&mut self, end: u64) -> bool {
        let popped = self.entries.pop_front_if(|entry| entry.log_id.index < end);
        popped.map(|entry| self.bytes -= entry_bytes(&entry)).is_some()
    }
}

/// The index of the entry that follows.
pub fn end_after(log_id: Option<LogId>) -> u64 {
    log_id.map_or(0, |id| id.index.saturating_add(1))
}
