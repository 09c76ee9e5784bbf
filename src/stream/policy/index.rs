//! Which of a group's unfinished entries may go out, and when the others will.
//!
//! An entry is *offered* if it is held or failed, and is the front of its value's queue or has no
//! value. An offered entry is in exactly one of `due`, `redriven`, `ready` and `delayed`; no other
//! entry is.

use std::sync::Arc;

use super::packed::PackedSet;
use super::queue::{Unfinished, ValueQueue};
use super::{NEVER, Policy, PolicyState};
use crate::base::time::UnixMs;
use crate::collections::table::{Name, Table};
use crate::collections::tree::{Set, Tree};
use crate::stream::{Entries, Group, Owner, Pel, StreamId};

/// What an offer's time is read from.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub entries: &'a Entries,
    pub pel: &'a Pel,
}

#[derive(Clone, Default)]
pub(super) struct Index {
    /// An empty one where the group has none.
    pub policy: Arc<Policy>,
    pub queues: Table<ValueQueue>,
    /// The ordering value of each pending entry that has one.
    pub pending_values: Tree<(StreamId, Name)>,
    /// Failed entries that may go out again.
    pub due: Tree<StreamId>,
    /// Redriven entries that may go out.
    pub redriven: Tree<StreamId>,
    /// The other held entries that may go out.
    pub ready: Tree<StreamId>,
    delayed: PackedSet<(UnixMs, StreamId)>,
    /// Nothing in `delayed` is due by this time.
    pub as_of: UnixMs,
    /// Under `CONSUMERTTL`, each consumer by a time at or before it was last seen.
    pub by_seen_time: Set<(UnixMs, Owner)>,
    /// A blocked reader may now get something.
    pub wake_readers: bool,
}

impl PolicyState {
    pub(super) fn unfinished_held(&self, id: StreamId) -> Unfinished {
        match self.redriven.get(&id) {
            Some(&(_, original)) => Unfinished::Redriven { id, original },
            None => Unfinished::Passed(id),
        }
    }
}

impl Index {
    pub fn build(
        group: &Group,
        policy_state: &PolicyState,
        entries: &Entries,
        now: UnixMs,
    ) -> Self {
        let policy = policy_state.policy().cloned().unwrap_or_default();
        let mut index = Self { policy: policy.clone(), as_of: now, ..Self::default() };
        let (sources, mut finder) = (Sources { entries, pel: &group.pel }, entries.finder());
        let mut value_of =
            |id| policy.order_by.as_ref().and_then(|field| finder.find(id)?.field(field));
        for pending in group.pel.iter() {
            let deleted = policy_state.deleted_values.get(&pending.id).map(|(_, deleted)| deleted);
            let kept = deleted.filter(|deleted| policy.order_by.as_deref() == Some(&deleted.field));
            let value = kept.map(|deleted| &*deleted.value).or_else(|| value_of(pending.id));
            if let Some(value) = value {
                index.pending_values.insert((pending.id, Name::from_slice(value)));
            }
            index.add(Unfinished::Pending(pending.id), value, sources);
        }
        for &id in policy_state.held.iter() {
            index.add(policy_state.unfinished_held(id), value_of(id), sources);
        }
        if policy.consumer_ttl.is_some() {
            let consumers = group.consumers.iter();
            index.by_seen_time = consumers.map(|seen| ((seen.seen_at, seen.owner), ())).collect();
        }
        index.wake_readers = true;
        index
    }

    pub fn memory_usage(&self) -> usize {
        size_of::<Self>()
            + self.queues.len() * size_of::<(Name, ValueQueue)>()
            + self.pending_values.memory_usage()
            + self.due.memory_usage()
            + self.redriven.memory_usage()
            + self.ready.memory_usage()
            + self.delayed.memory_usage()
            + self.by_seen_time.memory_usage()
    }

    pub fn next_offer(&self) -> Option<UnixMs> {
        self.delayed.first().map(|(time, _)| time)
    }

    /// Makes the delayed offers whose time has come available.
    pub fn advance(&mut self, now: UnixMs, pel: &Pel) {
        self.as_of = now;
        while let Some(offer @ (_, id)) = self.delayed.first().filter(|&(time, _)| time <= now) {
            self.delayed.remove(offer);
            if pel.get(id).is_some() { &mut self.due } else { &mut self.ready }.insert(id);
            self.wake_readers = true;
        }
    }

    /// Whether no pending entry of the same value comes before this one.
    pub fn is_first_pending(&self, id: StreamId) -> bool {
        let queue = self.pending_values.get(&id).and_then(|(_, value)| self.queues.get(value));
        queue.is_none_or(|queue| queue.front() == Some(Unfinished::Pending(id)))
    }

    /// When the entry may go out, or `None` if it is not to be offered.
    fn time_of(&self, entry_state: Unfinished, sources: Sources) -> Option<(UnixMs, StreamId)> {
        match entry_state {
            Unfinished::Pending(id) => {
                let pending = sources.pel.get(id)?;
                (pending.owner == Owner::FAILED && pending.time != NEVER)
                    .then_some((pending.time, id))
            }
            Unfinished::Passed(id) if self.policy.not_before.is_some() => {
                Some((self.policy.start_of(sources.entries.get(id)?), id))
            }
            Unfinished::Passed(id) | Unfinished::Redriven { id, .. } => Some((0, id)),
        }
    }

    fn available(&mut self, entry_state: Unfinished) -> &mut Tree<StreamId> {
        match entry_state {
            Unfinished::Pending(_) => &mut self.due,
            Unfinished::Redriven { .. } => &mut self.redriven,
            Unfinished::Passed(_) => &mut self.ready,
        }
    }

    pub fn offer(&mut self, entry_state: Unfinished, sources: Sources) {
        match self.time_of(entry_state, sources) {
            Some((time, id)) if time <= self.as_of => {
                self.available(entry_state).insert(id);
                self.wake_readers = true;
            }
            Some(offer) => self.delayed.insert(offer),
            None => {}
        }
    }

    /// The sources must still show the entry as they did when it was offered.
    pub fn withdraw(&mut self, entry_state: Unfinished, sources: Sources) {
        if let Some((time, id)) = self.time_of(entry_state, sources)
            && self.available(entry_state).remove(&id).is_none()
        {
            self.delayed.remove((time, id));
        }
    }

    pub fn add(&mut self, entry_state: Unfinished, value: Option<&[u8]>, sources: Sources) {
        match value {
            Some(value) => self.edit_queue(value, sources, |queue| queue.add(entry_state)),
            None => self.offer(entry_state, sources),
        }
    }

    pub fn remove(&mut self, entry_state: Unfinished, value: Option<&[u8]>, sources: Sources) {
        match value {
            Some(value) => self.edit_queue(value, sources, |queue| queue.remove(entry_state)),
            None => self.withdraw(entry_state, sources),
        }
    }

    /// Changes a value's queue, and moves its offer if that gives it another front.
    fn edit_queue(&mut self, value: &[u8], sources: Sources, edit: impl FnOnce(&mut ValueQueue)) {
        let found = self.queues.find(value);
        let place =
            found.unwrap_or_else(|at| self.queues.insert_at(at, value, ValueQueue::default()));
        let queue = self.queues.at_mut(place);
        let before = queue.front();
        edit(queue);
        let after = queue.front();
        if after.is_none() {
            self.queues.remove_at(place);
        }
        if before != after {
            if let Some(front) = before {
                self.withdraw(front, sources);
            }
            if let Some(front) = after {
                self.offer(front, sources);
            }
        }
    }

    /// Frees the values of entries that are pending no more. Their offers are already withdrawn.
    #[inline]
    pub fn free_values(&mut self, ids: &[StreamId], sources: Sources) {
        let mut pending_values = std::mem::take(&mut self.pending_values);
        pending_values.remove_each(ids, |(id, value)| {
            let Ok(place) = self.queues.find(value) else { return };
            let (queue, entry_state) = (self.queues.at_mut(place), Unfinished::Pending(*id));
            let was_front = queue.front() == Some(entry_state);
            queue.remove(entry_state);
            match queue.front() {
                None => drop(self.queues.remove_at(place)),
                Some(front) if was_front => self.offer(front, sources),
                Some(_) => {}
            }
        });
        self.pending_values = pending_values;
    }
}
