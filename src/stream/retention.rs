//! A standing, exact trim.

use std::cell::Cell;
use std::fmt;

use super::change::StreamChange;
use super::sweep::Rest;
use super::{Log, References, Stream, StreamId, Threshold, Trim};
use crate::codec::{Damaged, Decoder, Encode};
use crate::effect::Editor;
use crate::time::UnixMs;

/// The blocks that one alarm sweeps for acknowledged entries. It rings again for the rest.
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
    fn length_to_keep(&self, log: &Log, now: UnixMs) -> u64 {
        let (mut len, mut bytes) = (log.len(), log.payload_bytes());
        for block in log.blocks.iter() {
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

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        for (_, limit) in self.limits() {
            out.push(limit.is_some().into());
            limit.iter().for_each(|&limit| out.put_uint(limit));
        }
        out.push(MODES.iter().take_while(|&&mode| mode != self.references).count() as u8);
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Damaged> {
        let mut limit = || super::replay::flag(input)?.then(|| input.uint()).transpose();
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
            limit.map_or(Ok(()), |limit| write!(out, "{} {limit} ", name.to_ascii_uppercase()))?;
        }
        out.write_str(self.mode())
    }
}

impl Stream {
    /// The retention in force, whether a command or a rule gave it.
    #[inline]
    pub fn retention(&self) -> Option<Retention> {
        let standing = self.standing.as_ref()?;
        let retention = standing.retention.or(standing.rules.retention)?;
        retention.limits().iter().any(|(_, limit)| limit.is_some()).then_some(retention)
    }

    pub fn commanded_retention(&self) -> Option<Retention> {
        self.standing.as_ref()?.retention
    }

    /// When the retention may next remove something.
    #[inline]
    pub(super) fn next_retention(&self) -> Option<UnixMs> {
        let retention = self.retention().filter(|_| !self.log.is_empty())?;
        if retention.references == References::Acked {
            match self.sweep.as_ref().and_then(|sweep| sweep.rest) {
                _ if self.groups.is_empty() => return None,
                Some(Rest::AtUnread) => return None,
                Some(Rest::WithinLimits { last_id, until }) if last_id == self.log.last_id() => {
                    return until;
                }
                _ => {}
            }
        }
        if retention.is_over(self.log.len(), self.log.payload_bytes()) {
            return Some(0);
        }
        retention.max_age.and_then(|_| retention.expiry_of(self.log.first_id()))
    }
}

impl Editor<'_, Stream> {
    /// `None` removes what a command set, after which a rule may apply.
    pub fn set_retention(&mut self, retention: Option<Retention>) {
        if retention != self.commanded_retention() {
            self.perform(&StreamChange::Retention(retention));
        }
    }

    /// Removes what is due, or a bounded part of it, and gives the number of entries.
    pub fn enforce_retention(&mut self, now: UnixMs) -> u64 {
        let is_due = self.next_retention().is_some_and(|time| time <= now);
        let Some(retention) = self.retention().filter(|_| is_due) else { return 0 };
        if retention.references == References::Acked {
            let before = self.log.len();
            let rest = self.sweep_acknowledged(&retention, now);
            self.parts().0.sweep.get_or_insert_default().rest = rest;
            return before - self.log.len();
        }
        self.trim(&Trim {
            threshold: Threshold::MaxLen(retention.length_to_keep(&self.log, now)),
            approximate: false,
            limit: u64::MAX,
            references: retention.references,
        })
    }

    /// Gives why nothing more can go for now, or `None` if there is more to do.
    fn sweep_acknowledged(&mut self, retention: &Retention, now: UnixMs) -> Option<Rest> {
        let (before, first_kept) = (self.log.len(), Cell::new(None));
        let (mut start, mut swept) = (Some(StreamId::MIN), 0);
        while first_kept.get().is_none()
            && let Some(base) = start.and_then(|start| self.next_block_to_sweep(start))
        {
            if swept >= BLOCKS_PER_ALARM && self.log.len() < before {
                return None;
            }
            start = self.log.blocks.get(&base).and_then(|block| block.last.next());
            let reached_unread = self.sweep_block(base, |len, bytes, id| {
                let is_in_excess = retention.is_in_excess(len, bytes, id, now);
                first_kept.set((!is_in_excess).then_some(id));
                is_in_excess
            });
            self.drop_block_if_empty(base);
            if reached_unread {
                return Some(Rest::AtUnread);
            }
            swept += 1;
        }
        let until = first_kept.get().and_then(|id| retention.expiry_of(id));
        Some(Rest::WithinLimits { last_id: self.log.last_id(), until })
    }
}
