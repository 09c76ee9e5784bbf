//! What `ACL LOG` shows: recent denials, with repeats counted together.

use std::collections::VecDeque;

use crate::base::time::UnixMs;

/// A denial is merged into an identical one among this many recent entries, within this window.
const RECENT_ENTRIES: usize = 10;
const REPEAT_WINDOW_MS: u64 = 60_000;

/// Names are truncated, so that a denied user cannot fill memory with them.
const MAX_NAME_BYTES: usize = 4096;

/// Ordered by how far a request got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
        }
    }
}

#[derive(PartialEq, Eq)]
pub struct Attempt {
    pub reason: Reason,
    /// `toplevel`, `multi` or `lua`.
    pub context: &'static str,
    pub object: Vec<u8>,
    pub username: Vec<u8>,
}

impl Attempt {
    pub fn new(reason: Reason, context: &'static str, object: &[u8], username: &[u8]) -> Self {
        let truncated = |name: &[u8]| name[..name.len().min(MAX_NAME_BYTES)].to_vec();
        Self { reason, context, object: truncated(object), username: truncated(username) }
    }
}

pub struct Entry {
    pub attempt: Attempt,
    pub id: u64,
    pub count: u64,
    pub created: UnixMs,
    pub updated: UnixMs,
    pub client_info: String,
}

#[derive(Default)]
pub struct DenialLog {
    pub newest_first: VecDeque<Entry>,
    next_id: u64,
}

impl DenialLog {
    pub fn record(&mut self, attempt: Attempt, client_info: String, now: UnixMs, capacity: usize) {
        let is_repeat = |entry: &Entry| {
            entry.attempt == attempt && entry.updated.abs_diff(now) <= REPEAT_WINDOW_MS
        };
        let repeated = self.newest_first.iter().take(RECENT_ENTRIES).position(is_repeat);
        let entry = match repeated.and_then(|index| self.newest_first.remove(index)) {
            Some(entry) => Entry { count: entry.count + 1, updated: now, client_info, ..entry },
            None => {
                self.next_id += 1;
                Entry {
                    attempt,
                    id: self.next_id - 1,
                    count: 1,
                    created: now,
                    updated: now,
                    client_info,
                }
            }
        };
        self.newest_first.push_front(entry);
        self.newest_first.truncate(capacity);
    }
}
