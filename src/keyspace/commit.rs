//! Cuts the journal into numbered records, and tracks how many of them are safe to answer for.

use super::Keyspace;

/// A journal that has grown past this for one large record gives the memory back.
const KEPT_JOURNAL_BYTES: usize = 1024 * 1024;

#[derive(Debug, Default)]
pub struct Commit {
    /// Where each record that the log has not yet taken ends in the journal.
    ends: Vec<usize>,
    sealed: u64,
    /// Replies leave once this reaches the record that they wait for.
    pub watermark: u64,
    /// Why the log cannot be written. While set, writes and timers stop and reads do not wait.
    pub failure: Option<String>,
}

impl Commit {
    /// The sequence number of the newest record.
    pub fn sealed(&self) -> u64 {
        self.sealed
    }

    /// Whether there are records that the log has not yet taken.
    pub fn has_records(&self) -> bool {
        !self.ends.is_empty()
    }

    /// The record that a reply made now must wait for.
    #[inline]
    pub fn awaited(&self) -> Option<u64> {
        (self.sealed > self.watermark && self.failure.is_none()).then_some(self.sealed)
    }
}

impl Keyspace {
    /// Records effects from now on. The next record is number `last_sequence + 1`.
    pub fn start_recording(&mut self, last_sequence: u64) {
        self.journal.bytes = Some(Vec::new());
        self.commit =
            Commit { sealed: last_sequence, watermark: last_sequence, ..Commit::default() };
    }

    /// Drops any records not yet taken, and lets every reply go.
    pub fn stop_recording(&mut self) {
        self.start_recording(self.commit.sealed);
        self.journal.bytes = None;
    }

    /// Ends a record, if anything has changed since the last.
    #[inline]
    pub fn seal(&mut self) {
        let Some(bytes) = &self.journal.bytes else { return };
        if bytes.len() > self.commit.ends.last().copied().unwrap_or(0) {
            self.commit.ends.push(bytes.len());
            self.commit.sealed += 1;
        }
    }

    /// Hands over each sealed record with its sequence number, once.
    pub fn take_records(&mut self, mut take: impl FnMut(u64, &[u8])) {
        let Some(bytes) = &mut self.journal.bytes else { return };
        let first = self.commit.sealed + 1 - self.commit.ends.len() as u64;
        let mut start = 0;
        for (sequence, end) in (first..).zip(self.commit.ends.drain(..)) {
            take(sequence, &bytes[start..end]);
            start = end;
        }
        bytes.drain(..start);
        bytes.shrink_to(KEPT_JOURNAL_BYTES);
    }
}
