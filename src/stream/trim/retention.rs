//! Retention: an exact trim that the server applies by itself.

use std::cell::Cell;
use std::fmt;

use super::acked::Idle;
use crate::base::codec::{Damaged, Decoder, Encode};
use crate::base::effect::Editor;
use crate::base::time::UnixMs;
use crate::stream::change::StreamChange;
use crate::stream::{Entries, References, Stream, StreamId, Threshold, Trim};

/// The blocks that one alarm scans for acknowledged entries. It fires again for the rest.
const BLOCKS_PER_ALARM: usize = if cfg!(test) { 2 } else { 64 };

/// In the order of their stored numbers.
const MODES: [References; 3] = [References::Keep, References::Delete, References::Acked];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Retention {
    /// Milliseconds.
    pub max_age: Option<u64>,
    pub max_len: Option<u64>,
    pub max_bytes: Option<u64>,
    pub references: References,
}

impl Retention {
    /// Each limit under the name of its option.
    pub fn limits(&self) -> [(&'static str, Option<u64>); 3] {
        [("maxage", self.max_age), ("maxlen", self.max_len), ("maxbytes", self.max_bytes)]
    }

    pub fn mode(&self) -> &'static str {
        match self.references {
            References::Keep => "KEEPREF",
            References::Delete => "DELREF",
            References::Acked => "ACKED",
        }
    }

    #[inline]
    fn is_over(&self, len: u64, bytes: u64) -> bool {
        self.max_len.is_some_and(|max| len > max) || self.max_bytes.is_some_and(|max| bytes > max)
    }

    /// The first time at which the entry is older than the limit.
    #[inline]
    fn expiry_of(&self, id: StreamId) -> Option<UnixMs> {
        id.ms.checked_add(self.max_age?)?.checked_add(1)
    }

    fn is_in_excess(&self, len: u64, bytes: u64, id: StreamId, now: UnixMs) -> bool {
        self.is_over(len, bytes) || self.expiry_of(id).is_some_and(|expiry| expiry <= now)
    }

    /// How many of the newest entries are within every limit.
    fn length_to_keep(&self, entries: &Entries, now: UnixMs) -> u64 {
        let (mut len, mut bytes) = (entries.len(), entries.payload_bytes());
        for block in entries.blocks.iter() {
            let rest = (len - u64::from(block.live), bytes - block.payload);
            if self.is_in_excess(rest.0, rest.1, block.last, now) {
                (len, bytes) = rest;
                continue;
            }
            for entry in block.entries() {
                if !self.is_in_excess(len, bytes, entry.id, now) {
                    return len;
                }
                (len, bytes) = (len - 1, bytes - entry.payload().unwrap_or(0));
            }
        }
        len
    }

    pub(in crate::stream) fn encode(&self, out: &mut Vec<u8>) {
        for (_, limit) in self.limits() {
            out.push(limit.is_some().into());
            if let Some(limit) = limit {
                out.put_uint(limit);
            }
        }
        out.push(MODES.iter().take_while(|&&mode| mode != self.references).count() as u8);
    }

    pub(in crate::stream) fn decode(input: &mut Decoder) -> Result<Self, Damaged> {
        let mut limit = || crate::stream::replay::flag(input)?.then(|| input.uint()).transpose();
        let (max_age, max_len, max_bytes) = (limit()?, limit()?, limit()?);
        let mode = MODES.get(usize::from(input.byte()?));
        let references = *mode.ok_or(Damaged("a retention has an unknown mode"))?;
        Ok(Self { max_age, max_len, max_bytes, references })
    }
}

/// As the options of `XRILL.RETENTION SET`.
impl fmt::Display for Retention {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (name, limit) in self.limits() {
            if let Some(limit) = limit {
                write!(out, "{} {limit} ", name.to_ascii_uppercase())?;
            }
        }
        out.write_str(self.mode())
    }
}

impl Stream {
    /// The retention in force, whether a command or a rule gave it.
    #[inline]
    pub fn retention(&self) -> Option<Retention> {
        let background = self.background.as_ref()?;
        let retention = background.retention.or(background.rules.retention)?;
        retention.limits().iter().any(|(_, limit)| limit.is_some()).then_some(retention)
    }

    pub fn retention_from_command(&self) -> Option<Retention> {
        self.background.as_ref()?.retention
    }

    /// When the retention may next remove something.
    #[inline]
    pub(in crate::stream) fn next_retention(&self) -> Option<UnixMs> {
        let retention = self.retention().filter(|_| !self.entries.is_empty())?;
        if retention.references == References::Acked {
            match self.acked_scan.as_ref().and_then(|acked_scan| acked_scan.idle) {
                _ if self.groups.is_empty() => return None,
                Some(Idle::AtUnread) => return None,
                Some(Idle::WithinLimits { last_id, until })
                    if last_id == self.entries.last_id() =>
                {
                    return until;
                }
                _ => {}
            }
        }
        if retention.is_over(self.entries.len(), self.entries.payload_bytes()) {
            return Some(0);
        }
        retention.max_age.and_then(|_| retention.expiry_of(self.entries.first_id()))
    }
}

impl Editor<'_, Stream> {
    /// `None` removes what a command set, after which a rule may apply.
    pub fn set_retention(&mut self, retention: Option<Retention>) {
        if retention != self.retention_from_command() {
            self.perform(&StreamChange::Retention(retention));
        }
    }

    /// Removes what is due, or a bounded part of it, and returns the number of entries.
    pub fn enforce_retention(&mut self, now: UnixMs) -> u64 {
        let is_due = self.next_retention().is_some_and(|time| time <= now);
        let Some(retention) = self.retention().filter(|_| is_due) else { return 0 };
        if retention.references == References::Acked {
            let before = self.entries.len();
            let idle = self.remove_acked(&retention, now);
            self.parts().0.acked_scan.get_or_insert_default().idle = idle;
            return before - self.entries.len();
        }
        self.trim(&Trim {
            threshold: Threshold::MaxLen(retention.length_to_keep(&self.entries, now)),
            approximate: false,
            limit: u64::MAX,
            references: retention.references,
        })
    }

    /// Returns why nothing more can go for now, or `None` if there is more to do.
    fn remove_acked(&mut self, retention: &Retention, now: UnixMs) -> Option<Idle> {
        let (before, first_kept) = (self.entries.len(), Cell::new(None));
        let (mut start, mut scanned) = (Some(StreamId::MIN), 0);
        while first_kept.get().is_none()
            && let Some(base) = start.and_then(|start| self.next_block_to_scan(start))
        {
            if scanned >= BLOCKS_PER_ALARM && self.entries.len() < before {
                return None;
            }
            start = self.entries.blocks.get(&base).and_then(|block| block.last.next());
            let reached_unread = self.remove_acked_in_block(base, |len, bytes, id| {
                let is_in_excess = retention.is_in_excess(len, bytes, id, now);
                first_kept.set((!is_in_excess).then_some(id));
                is_in_excess
            });
            self.drop_block_if_empty(base);
            if reached_unread {
                return Some(Idle::AtUnread);
            }
            scanned += 1;
        }
        let until = first_kept.get().and_then(|id| retention.expiry_of(id));
        Some(Idle::WithinLimits { last_id: self.entries.last_id(), until })
    }
}
