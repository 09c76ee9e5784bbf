//! Puts a stream together from a foreign file, checking each part.

use super::change::{GroupChange, StreamChange};
use super::{
    BlockLimits, Counters, Group, GroupPosition, MAX_DELIVERY_COUNT, NewFields, Owner, Stream,
    StreamId, Window,
};
use crate::base::codec::Damaged;
use crate::base::time::UnixMs;

/// Add the entries, then the counters, then the rest.
#[derive(Default)]
pub struct StreamBuilder {
    stream: Stream,
}

impl StreamBuilder {
    /// `opens_block` is for the first entry of each of Redis's nodes.
    pub fn entry(
        &mut self,
        id: StreamId,
        fields: NewFields,
        opens_block: bool,
    ) -> Result<(), Damaged> {
        if id <= self.stream.entries.last_id() {
            return Err(Damaged("a stream's entries are out of order"));
        }
        if fields.is_empty() || fields.len() % 2 == 1 {
            return Err(Damaged("an entry has no fields, or a field has no value"));
        }
        let limits = BlockLimits { entries: 0, bytes: opens_block.into() };
        self.stream.entries.append(id, fields, limits, |_| {});
        Ok(())
    }

    /// What has been put together so far.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// For packing it.
    pub fn stream_mut(&mut self) -> &mut Stream {
        &mut self.stream
    }

    pub fn counters(&mut self, counters: Counters) -> Result<(), Damaged> {
        self.stream.apply_checked(&StreamChange::Counters(counters))
    }

    pub fn group(
        &mut self,
        name: &[u8],
        position: GroupPosition,
    ) -> Result<GroupBuilder<'_>, Damaged> {
        self.stream.apply_checked(&StreamChange::CreateGroup(name))?;
        let group = self.stream.groups.get_mut(name).ok_or(Damaged("a group is missing"))?;
        group.position = position;
        Ok(GroupBuilder { group })
    }

    /// Call before adding any idempotence record.
    pub fn window(&mut self, window: Window) -> Result<(), Damaged> {
        self.stream.apply_checked(&StreamChange::Window(window))
    }

    /// A producer's records come oldest first.
    pub fn idempotence_record(
        &mut self,
        producer: &[u8],
        key: &[u8],
        id: StreamId,
    ) -> Result<(), Damaged> {
        let record = &self.stream.window.record(key, id, 0);
        self.stream.apply_checked(&StreamChange::Remember { producer, record })
    }

    /// Call after the last idempotence record.
    pub fn idempotence_totals(&mut self, added: u64, duplicates: u64) {
        if added > 0 || duplicates > 0 || self.stream.idempotence.is_some() {
            self.stream.apply(&StreamChange::IdempotenceTotals { added, duplicates });
        }
    }

    pub fn finish(self) -> Stream {
        self.stream
    }
}

pub struct GroupBuilder<'a> {
    group: &'a mut Group,
}

impl GroupBuilder<'_> {
    /// Adds a pending entry, for which [`Self::assign`] or [`Self::release`] must follow.
    pub fn pending(
        &mut self,
        id: StreamId,
        delivered_at: UnixMs,
        deliveries: u64,
    ) -> Result<(), Damaged> {
        if self.group.pel.get(id).is_some() {
            return Err(Damaged("a pending entry appears twice"));
        }
        let entries = &[(id, deliveries.min(MAX_DELIVERY_COUNT))];
        self.group.apply_checked(&GroupChange::Assign {
            owner: UNASSIGNED,
            time: delivered_at,
            entries,
        })
    }

    pub fn consumer(
        &mut self,
        name: &[u8],
        seen_at: UnixMs,
        active_at: Option<UnixMs>,
    ) -> Result<Owner, Damaged> {
        let owner = self.group.consumers.unused_owner();
        self.group.apply_checked(&GroupChange::AddConsumer { owner, name, at: seen_at })?;
        if let Some(consumer) = self.group.consumers.get_mut(owner) {
            consumer.active_at = active_at;
        }
        Ok(owner)
    }

    pub fn assign(&mut self, id: StreamId, owner: Owner) -> Result<(), Damaged> {
        let unassigned = self.group.pel.get(id).filter(|entry| entry.owner == UNASSIGNED);
        let mut entry = unassigned.ok_or(Damaged("an entry is not pending, or has two owners"))?;
        entry.owner = owner;
        if !owner.is_consumer() {
            (entry.time, entry.serial) = (0, self.group.next_serial);
        }
        let serial = self.group.next_serial.wrapping_add(1);
        self.group.apply_checked(&GroupChange::Restore { serial, entries: &[entry] })
    }

    /// Leaves an entry with no consumer, as `XNACK` does. They come in the order of their release.
    pub fn release(&mut self, id: StreamId) -> Result<(), Damaged> {
        self.assign(id, Owner::RELEASED)
    }

    pub fn finish(self) -> Result<(), Damaged> {
        match self.group.consumers.pending_of(UNASSIGNED) {
            0 => Ok(()),
            _ => Err(Damaged("a pending entry has no owner")),
        }
    }
}

/// No foreign file has failed entries, so their owner can mark an entry not yet assigned.
const UNASSIGNED: Owner = Owner::FAILED;
