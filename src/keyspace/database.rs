//! One database: its keys, and two indexes of what happens to them when.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Value;
use crate::base::time::UnixMs;
use crate::collections::table::{Name, Table};

pub(super) const NEVER: UnixMs = UnixMs::MAX;

pub struct Slot {
    pub value: Value,
    /// The last millisecond in which the key exists.
    pub(super) expires_at: UnixMs,
    /// Its place in the alarm index. It may be earlier than the value needs, but never later.
    pub(super) alarm: UnixMs,
    /// Unix seconds. Atomic so that a read can set it while a snapshot shares the slot.
    touched: AtomicU32,
    /// Its place in the queue of streams to pack.
    pub(super) pack_ticket: u32,
}

impl Clone for Slot {
    fn clone(&self) -> Self {
        let touched = AtomicU32::new(self.touched.load(Relaxed));
        Self { value: self.value.clone(), touched, ..*self }
    }
}

impl Slot {
    pub(super) fn new(value: Value, now: UnixMs) -> Self {
        Self {
            value,
            expires_at: NEVER,
            alarm: NEVER,
            pack_ticket: super::packing::NOT_QUEUED,
            touched: AtomicU32::new((now / 1000) as u32),
        }
    }

    pub fn expires_at(&self) -> Option<UnixMs> {
        (self.expires_at != NEVER).then_some(self.expires_at)
    }

    #[inline]
    pub fn touch(&self, now: UnixMs) {
        self.touched.store((now / 1000) as u32, Relaxed);
    }

    pub fn idle_seconds(&self, now: UnixMs) -> u32 {
        ((now / 1000) as u32).saturating_sub(self.touched.load(Relaxed))
    }
}

/// Keys in the order of a time that each slot also holds.
#[derive(Default)]
pub(super) struct Schedule(BTreeSet<(UnixMs, Name)>);

impl Schedule {
    pub fn shift(&mut self, key: &[u8], time: &mut UnixMs, to: UnixMs) {
        if *time != NEVER {
            self.0.remove(&(*time, Name::from_slice(key)));
        }
        if to != NEVER {
            self.0.insert((to, Name::from_slice(key)));
        }
        *time = to;
    }

    pub fn first_time(&self) -> UnixMs {
        self.0.first().map_or(NEVER, |(time, _)| *time)
    }

    pub fn first_key(&self) -> Option<Name> {
        self.0.first().map(|(_, key)| key.clone())
    }
}

#[derive(Default)]
pub struct Database {
    pub(super) keys: Table<Slot>,
    pub(super) expiries: Schedule,
    pub(super) alarms: Schedule,
}

impl Database {
    /// Keys that have expired may linger here: see `Keyspace::is_live`.
    pub fn keys(&self) -> &Table<Slot> {
        &self.keys
    }

    pub fn expiring_keys(&self) -> usize {
        self.expiries.0.len()
    }

    /// Estimated from the keys at the start of the table, which hashing makes a fair sample.
    pub fn average_ttl(&self, now: UnixMs) -> u64 {
        let expiries = self.keys.iter().take(1000).filter_map(|(_, slot)| slot.expires_at());
        let (sum, count) = expiries
            .fold((0, 0), |(sum, count), at| (sum + u128::from(at.saturating_sub(now)), count + 1));
        sum.checked_div(count).unwrap_or(0) as u64
    }

    pub(super) fn next_due(&self) -> UnixMs {
        self.expiries.first_time().saturating_add(1).min(self.alarms.first_time())
    }

    pub(super) fn insert(&mut self, key: &[u8], mut slot: Slot) -> Option<Slot> {
        let (expires_at, alarm) = (slot.expires_at, slot.value.next_alarm().unwrap_or(NEVER));
        (slot.expires_at, slot.alarm) = (NEVER, NEVER);
        let (place, mut old) = match self.keys.find(key) {
            Ok(place) => (place, Some(std::mem::replace(self.keys.at_mut(place), slot))),
            Err(place) => (self.keys.insert_at(place, key, slot), None),
        };
        if let Some(old) = &mut old {
            self.unschedule(key, old);
        }
        let slot = self.keys.at_mut(place);
        self.expiries.shift(key, &mut slot.expires_at, expires_at);
        self.alarms.shift(key, &mut slot.alarm, alarm);
        old
    }

    pub(super) fn remove(&mut self, key: &[u8]) -> Option<Slot> {
        let slot = self.keys.remove(key)?;
        self.unschedule(key, &slot);
        Some(slot)
    }

    fn unschedule(&mut self, key: &[u8], slot: &Slot) {
        self.expiries.shift(key, &mut { slot.expires_at }, NEVER);
        self.alarms.shift(key, &mut { slot.alarm }, NEVER);
    }
}
