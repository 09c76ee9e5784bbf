//! What each producer added lately, so that a retried `XADD` adds nothing.

use std::ops::RangeInclusive;

use xxhash_rust::xxh3::Xxh3Default;

use super::change::StreamChange;
use super::{NewFields, Stream, StreamId};
use crate::base::budget::{Budget, cost};
use crate::base::effect::Editor;
use crate::base::time::UnixMs;
use crate::collections::table::Name;
use crate::collections::tree::{Set, Tree};

/// Redis expires records once a second, so even one of an old entry is found for a moment.
const LEAST_LIFETIME_MS: u64 = 1000;

/// How long, and how many, records are kept for each producer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub seconds: u32,
    pub size: u32,
}

impl Default for Window {
    fn default() -> Self {
        Self { seconds: 100, size: 100 }
    }
}

impl Window {
    pub const SECONDS: RangeInclusive<u32> = 1..=86_400;
    pub const SIZES: RangeInclusive<u32> = 1..=10_000;

    pub(super) fn is_valid(self) -> bool {
        Self::SECONDS.contains(&self.seconds) && Self::SIZES.contains(&self.size)
    }

    pub(super) fn record(self, key: &[u8], id: StreamId, now: UnixMs) -> IdempotenceRecord {
        let by_age = id.ms.saturating_add(u64::from(self.seconds) * 1000);
        let expires_at = by_age.max(now.saturating_add(LEAST_LIFETIME_MS));
        IdempotenceRecord { key: Name::from_slice(key), id, expires_at }
    }
}

#[derive(Debug, Clone)]
pub struct IdempotenceRecord {
    /// The idempotent ID.
    pub key: Name,
    pub id: StreamId,
    pub(super) expires_at: UnixMs,
}

/// The figures of `XINFO STREAM`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct IdempotenceStats {
    pub producers: usize,
    pub records: usize,
    pub added: u64,
    pub duplicates: u64,
}

#[derive(Clone, Default)]
struct Producer {
    by_key: Tree<(Name, StreamId)>,
    by_arrival: Tree<(u64, IdempotenceRecord)>,
}

impl Producer {
    fn next_expiry(&self) -> Option<UnixMs> {
        self.by_arrival.first().map(|(_, record)| record.expires_at)
    }
}

#[derive(Clone, Default)]
pub(super) struct Idempotence {
    /// Each has at least one record.
    producers: Tree<(Name, Producer)>,
    expiries: Set<(UnixMs, Name)>,
    records: usize,
    pub added: u64,
    pub duplicates: u64,
}

impl Idempotence {
    pub fn next_expiry(&self) -> Option<UnixMs> {
        self.expiries.first().map(|((time, _), ())| *time)
    }

    pub fn clear(&mut self) {
        *self = Self { added: self.added, duplicates: self.duplicates, ..Self::default() };
    }

    pub fn remember(&mut self, name: &[u8], record: &IdempotenceRecord, window: Window) {
        if self.producers.get(name).is_none() {
            self.producers.insert((Name::from_slice(name), Producer::default()));
            self.expiries.insert(((record.expires_at, Name::from_slice(name)), ()));
        }
        let Some((_, producer)) = self.producers.get_mut(name) else { return };
        let arrival = producer.by_arrival.last().map_or(0, |(arrival, _)| arrival + 1);
        producer.by_key.insert((record.key.clone(), record.id));
        producer.by_arrival.insert((arrival, record.clone()));
        self.records += 1;
        self.added = self.added.saturating_add(1);
        if producer.by_arrival.len() > window.size as usize {
            self.forget(name, 1);
        }
    }

    pub fn forget(&mut self, name: &[u8], count: u64) {
        let Some((name, producer)) = self.producers.get_mut(name) else { return };
        let (name, before) = (name.clone(), producer.next_expiry());
        for _ in 0..count {
            let Some((_, record)) = producer.by_arrival.pop_first() else { break };
            producer.by_key.remove(&record.key);
            self.records -= 1;
        }
        let after = producer.next_expiry();
        if after.is_none() {
            self.producers.remove(&name);
        }
        if before != after {
            if let Some(time) = before {
                self.expiries.remove(&(time, name.clone()));
            }
            if let Some(time) = after {
                self.expiries.insert(((time, name), ()));
            }
        }
    }

    pub fn memory_usage(&self) -> usize {
        let record = size_of::<(Name, StreamId)>() + size_of::<(u64, IdempotenceRecord)>();
        self.producers.memory_usage() + self.expiries.memory_usage() + self.records * record
    }
}

/// The idempotent ID that `IDMPAUTO` derives from an entry, whatever the order of its fields. It is the
/// one in Redis's dumps, so a retry is still known after a move between the two servers.
pub fn derived_key(fields: NewFields) -> [u8; 16] {
    let (mut low, mut high, mut parity) = (0_u64, 0_u64, 0_u128);
    for pair in fields.chunks_exact(2) {
        let mut hasher = Xxh3Default::new();
        hasher.update(pair[0]);
        hasher.update(&(pair[0].len() as u64).to_le_bytes());
        hasher.update(pair[1]);
        let hash = hasher.digest128();
        low = low.wrapping_add(hash as u64);
        high = high.wrapping_add((hash >> 64) as u64);
        parity ^= hash;
    }
    low ^= ((parity >> 64) as u64).rotate_left(1);
    high ^= (parity as u64).rotate_left(1);
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

impl Stream {
    pub fn window(&self) -> Window {
        self.window
    }

    pub fn remembered(&self, producer: &[u8], key: &[u8]) -> Option<StreamId> {
        let (_, producer) = self.idempotence.as_ref()?.producers.get(producer)?;
        producer.by_key.get(key).map(|(_, id)| *id)
    }

    /// Each producer's name and its records, oldest first.
    pub fn producers(
        &self,
    ) -> impl Iterator<Item = (&[u8], impl Iterator<Item = &IdempotenceRecord> + Clone)> {
        let producers = self.idempotence.iter().flat_map(|state| state.producers.iter());
        producers.map(|(name, producer)| {
            (&name[..], producer.by_arrival.iter().map(|(_, record)| record))
        })
    }

    pub fn idempotence_stats(&self) -> IdempotenceStats {
        self.idempotence.as_ref().map_or_else(IdempotenceStats::default, |state| IdempotenceStats {
            producers: state.producers.len(),
            records: state.records,
            added: state.added,
            duplicates: state.duplicates,
        })
    }
}

impl Editor<'_, Stream> {
    /// A different window forgets every record.
    #[inline]
    pub fn set_window(&mut self, window: Window) {
        if window != self.window {
            self.perform(&StreamChange::Window(window));
        }
    }

    /// The key must not be remembered already.
    pub fn remember(&mut self, producer: &[u8], key: &[u8], id: StreamId, now: UnixMs) {
        let record = &self.window.record(key, id, now);
        self.perform(&StreamChange::Remember { producer, record });
    }

    pub fn count_duplicate(&mut self) {
        let IdempotenceStats { added, duplicates, .. } = self.idempotence_stats();
        self.perform(&StreamChange::IdempotenceTotals {
            added,
            duplicates: duplicates.saturating_add(1),
        });
    }

    pub fn expire_records(&mut self, now: UnixMs, budget: &mut Budget) {
        while !budget.is_spent()
            && let Some(state) = &self.idempotence
            && let Some(((_, name), ())) = state.expiries.first().filter(|(key, ())| key.0 <= now)
            && let Some((_, producer)) = state.producers.get(name)
        {
            let expired =
                producer.by_arrival.iter().take_while(|(_, record)| record.expires_at <= now);
            let (name, count) = (name.clone(), budget.take(expired, cost::INDEX).len() as u64);
            self.perform(&StreamChange::Forget { producer: &name, count });
            budget.spend(cost::INDEX);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_keys_are_those_in_dumps_from_redis() {
        for (fields, expected) in [
            ("a 1", "034b44ffc743320ce2cb07999104fc02"),
            ("a 1 a 1", "7cd8847868842eaf3c2706c3f301a55b"),
            ("a 1 bb 22", "e0b4f36743bc93004e4dcaaaa541221a"),
            ("bb 22 a 1", "e0b4f36743bc93004e4dcaaaa541221a"),
        ] {
            let fields: Vec<_> = fields.split(' ').map(str::as_bytes).collect();
            assert_eq!(hex::encode(derived_key(&fields)), expected);
        }
    }
}
