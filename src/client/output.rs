//! A client's unsent replies, and which of them still wait for the log.

use std::collections::VecDeque;
use std::ops::Range;

use crate::base::time::MonotonicMs;
use crate::resp::Reply;

#[derive(Debug)]
struct Hold {
    sequence: u64,
    bytes: Range<usize>,
    /// A reply to a command, not a pushed message.
    is_answer: bool,
}

#[derive(Debug, Default)]
pub struct Output {
    /// While the client's commands run, this is in the context instead.
    pub reply: Reply,
    sent: usize,
    holds: VecDeque<Hold>,
    /// Until this record is synced, held replies wait for their sync and not only their commit.
    pub held_until_synced: u64,
    /// The record that a blocked `WAIT` or `WAITAOF` reports on.
    pub awaited_sync: u64,
    pub over_soft_limit_since: Option<MonotonicMs>,
}

impl Output {
    /// `reply` must be this client's, which is in the context while its commands run.
    #[inline]
    pub fn unsent(&self, reply: &Reply) -> usize {
        reply.bytes.len() - self.sent
    }

    /// Keeps `bytes`, and all after them, back until record `sequence` is committed. Returns whether
    /// the client has only now begun to wait.
    #[inline]
    pub fn hold(&mut self, sequence: u64, bytes: Range<usize>, is_answer: bool) -> bool {
        self.holds.push_back(Hold { sequence, bytes, is_answer });
        self.holds.len() == 1
    }

    pub fn is_held(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Returns whether any bytes were released.
    pub fn release(&mut self, watermark: u64, synced: u64) -> bool {
        let watermark =
            if synced < self.held_until_synced { synced.min(watermark) } else { watermark };
        let released = self.holds.partition_point(|hold| hold.sequence <= watermark);
        self.holds.drain(..released);
        released > 0
    }

    /// Turns each waiting answer into `error`, and releases all held output.
    pub fn fail_held(&mut self, error: &[u8]) {
        self.held_until_synced = 0;
        let Some(base) = self.holds.front().map(|hold| hold.bytes.start) else { return };
        let (mut rewritten, mut copied) = (Reply::new(self.reply.protocol), base);
        for hold in self.holds.drain(..).filter(|hold| hold.is_answer) {
            rewritten.copy(&self.reply.bytes, copied..hold.bytes.start);
            rewritten.error(error);
            copied = hold.bytes.end;
        }
        rewritten.copy(&self.reply.bytes, copied..self.reply.bytes.len());
        self.reply.bytes.truncate(base);
        self.reply.bytes.append(rewritten.bytes);
    }

    /// The next bytes that may leave. After [`Self::mark_sent`] there may be more.
    #[inline]
    pub fn sendable(&self) -> &[u8] {
        let end = self.holds.front().map_or(self.reply.bytes.len(), |hold| hold.bytes.start);
        self.reply.bytes.first_slice(self.sent..end)
    }

    /// Returns the buffer's memory once it is all sent, so that an idle client holds none.
    #[inline]
    pub fn mark_sent(&mut self, length: usize) -> Option<Vec<u8>> {
        self.sent += length;
        if self.unsent(&self.reply) == 0 {
            self.sent = 0;
            return Some(self.reply.bytes.take_spare());
        }
        self.reply.bytes.release_before(self.sent);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(output: &mut Output, text: &str, hold: Option<(u64, bool)>) {
        let start = output.reply.bytes.len();
        output.reply.simple(text);
        if let Some((sequence, is_answer)) = hold {
            output.hold(sequence, start..output.reply.bytes.len(), is_answer);
        }
    }

    #[test]
    fn replies_leave_in_order_as_the_watermark_passes_them() {
        let mut output = Output::default();
        add(&mut output, "a long first reply", None);
        add(&mut output, "b", Some((1, true)));
        add(&mut output, "c", Some((2, true)));
        assert_eq!(output.sendable(), b"+a long first reply\r\n");
        output.mark_sent(output.sendable().len());
        assert!(!output.release(0, 0));
        assert!(output.release(1, 0));
        assert_eq!(output.sendable(), b"+b\r\n");
    }

    #[test]
    fn a_failure_replaces_answers_and_spares_messages() {
        let mut output = Output::default();
        add(&mut output, "a", None);
        add(&mut output, "b", Some((1, true)));
        add(&mut output, "message", Some((1, false)));
        add(&mut output, "c", Some((2, true)));
        output.fail_held(b"NO");
        assert_eq!(output.sendable(), b"+a\r\n-NO\r\n+message\r\n-NO\r\n");
    }
}
