//! Which of a group's unfinished entries may go out, and when the others will.
//!
//! An entry is *offered* if it is held or failed, and is the front of its lane or has none. An
//! offered entry is in exactly one of `due`, `redriven`, `ready` and `later`; no other entry is.

use std::sync::Arc;

use super::lane::{Lane, Member};
use super::packed::PackedSet;
use super::{Governed, NEVER, Policy};
use crate::stream::tree::{Set, Tree};
use crate::stream::{Group, Log, Owner, Pel, StreamId};
use crate::table::{Name, Table};
use crate::time::UnixMs;

/// What an offer's time is read from.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub log: &'a Log,
    pub pel: &'a Pel,
}

#[derive(Clone, Default)]
pub(super) struct Index {
    /// An empty one where the group has none.
    pub policy: Arc<Policy>,
    pub lanes: Table<Lane>,
    /// The ordering value of each pending entry that has one.
    pub taken: Tree<(StreamId, Name)>,
    /// Failed entries that may go out again.
    pub due: Tree<StreamId>,
    /// Redriven entries that may go out.
    pub redriven: Tree<StreamId>,
    /// The other held entries that may go out.
    pub ready: Tree<StreamId>,
    later: PackedSet<(UnixMs, StreamId)>,
    /// Nothing in `later` is due by this time.
    pub as_of: UnixMs,
    /// Under `CONSUMERTTL`, each consumer by a time at or before its last sighting.
    pub sightings: Set<(UnixMs, Owner)>,
    /// A blocked reader may now get something.
    pub stirred: bool,
}

impl Governed {
    pub(super) fn held_member(&self, id: StreamId) -> Member {
        match self.redriven.get(&id) {
            Some(&(_, original)) => Member::Redriven { id, original },
            None => Member::Passed(id),
        }
    }
}

impl Index {
    pub fn build(group: &Group, governed: &Governed, log: &Log, now: UnixMs) -> Self {
        let policy = governed.policy().cloned().unwrap_or_default();
        let mut index = Self { policy: policy.clone(), as_of: now, ..Self::default() };
        let (sources, mut finder) = (Sources { log, pel: &group.pel }, log.finder());
        let mut value_of =
            |id| policy.order_by.as_ref().and_then(|field| finder.find(id)?.field(field));
        for pending in group.pel.iter() {
            let orphan = governed.orphans.get(&pending.id).map(|(_, orphan)| orphan);
            let kept = orphan.filter(|orphan| policy.order_by.as_deref() == Some(&orphan.field));
            let value = kept.map(|orphan| &*orphan.value).or_else(|| value_of(pending.id));
            value.map(|value| index.taken.insert((pending.id, Name::from_slice(value))));
            index.add(Member::Pending(pending.id), value, sources);
        }
        for &id in governed.held.iter() {
            index.add(governed.held_member(id), value_of(id), sources);
        }
        if policy.consumer_ttl.is_some() {
            let consumers = group.consumers.iter();
            index.sightings = consumers.map(|seen| ((seen.seen_at, seen.owner), ())).collect();
        }
        index.stirred = true;
        index
    }

    pub fn memory_usage(&self) -> usize {
        size_of::<Self>()
            + self.lanes.len() * size_of::<(Name, Lane)>()
            + self.taken.memory_usage()
            + self.due.memory_usage()
            + self.redriven.memory_usage()
            + self.ready.memory_usage()
            + self.later.memory_usage()
            + self.sightings.memory_usage()
    }

    pub fn next_offer(&self) -> Option<UnixMs> {
        self.later.first().map(|(time, _)| time)
    }

    /// Moves on the offers whose time has come.
    pub fn advance(&mut self, now: UnixMs, pel: &Pel) {
        self.as_of = now;
        while let Some(offer @ (_, id)) = self.later.first().filter(|&(time, _)| time <= now) {
            self.later.remove(offer);
            if pel.get(id).is_some() { &mut self.due } else { &mut self.ready }.insert(id);
            self.stirred = true;
        }
    }

    /// Whether no pending entry of the same value comes before this one.
    pub fn is_first_pending(&self, id: StreamId) -> bool {
        let lane = self.taken.get(&id).and_then(|(_, value)| self.lanes.get(value));
        lane.is_none_or(|lane| lane.front() == Some(Member::Pending(id)))
    }

    /// When the entry may go out, or `None` if it is not to be offered.
    fn time_of(&self, member: Member, sources: Sources) -> Option<(UnixMs, StreamId)> {
        match member {
            Member::Pending(id) => {
                let pending = sources.pel.get(id)?;
                (pending.owner == Owner::FAILED && pending.time != NEVER)
                    .then_some((pending.time, id))
            }
            Member::Passed(id) if self.policy.not_before.is_some() => {
                Some((self.policy.start_of(sources.log.get(id)?), id))
            }
            Member::Passed(id) | Member::Redriven { id, .. } => Some((0, id)),
        }
    }

    fn available(&mut self, member: Member) -> &mut Tree<StreamId> {
        match member {
            Member::Pending(_) => &mut self.due,
            Member::Redriven { .. } => &mut self.redriven,
            Member::Passed(_) => &mut self.ready,
        }
    }

    pub fn offer(&mut self, member: Member, sources: Sources) {
        match self.time_of(member, sources) {
            Some((time, id)) if time <= self.as_of => {
                self.available(member).insert(id);
                self.stirred = true;
            }
            Some(offer) => self.later.insert(offer),
            None => {}
        }
    }

    /// The sources must still show the entry as they did when it was offered.
    pub fn withdraw(&mut self, member: Member, sources: Sources) {
        if let Some((time, id)) = self.time_of(member, sources)
            && self.available(member).remove(&id).is_none()
        {
            self.later.remove((time, id));
        }
    }

    pub fn add(&mut self, member: Member, value: Option<&[u8]>, sources: Sources) {
        match value {
            Some(value) => self.edit_lane(value, sources, |lane| lane.add(member)),
            None => self.offer(member, sources),
        }
    }

    pub fn remove(&mut self, member: Member, value: Option<&[u8]>, sources: Sources) {
        match value {
            Some(value) => self.edit_lane(value, sources, |lane| lane.remove(member)),
            None => self.withdraw(member, sources),
        }
    }

    /// Changes a lane, and moves its offer if that gives it another front.
    fn edit_lane(&mut self, value: &[u8], sources: Sources, edit: impl FnOnce(&mut Lane)) {
        let found = self.lanes.find(value);
        let place = found.unwrap_or_else(|at| self.lanes.insert_at(at, value, Lane::default()));
        let lane = self.lanes.at_mut(place);
        let before = lane.front();
        edit(lane);
        let after = lane.front();
        if after.is_none() {
            self.lanes.remove_at(place);
        }
        if before != after {
            before.inspect(|&front| self.withdraw(front, sources));
            after.inspect(|&front| self.offer(front, sources));
        }
    }

    /// Frees the values of entries that are pending no more. Their offers are already withdrawn.
    #[inline]
    pub fn free_values(&mut self, ids: &[StreamId], sources: Sources) {
        let mut taken = std::mem::take(&mut self.taken);
        taken.remove_each(ids, |(id, value)| {
            let Ok(place) = self.lanes.find(value) else { return };
            let (lane, member) = (self.lanes.at_mut(place), Member::Pending(*id));
            let was_front = lane.front() == Some(member);
            lane.remove(member);
            match lane.front() {
                None => drop(self.lanes.remove_at(place)),
                Some(front) if was_front => self.offer(front, sources),
                Some(_) => {}
            }
        });
        self.taken = taken;
    }
}
