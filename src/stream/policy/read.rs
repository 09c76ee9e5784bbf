//! `XREADGROUP ... >` under a policy: retries first, then held entries, then unread ones.

use super::index::{Index, Sources};
use super::queue::{Unfinished, ValueQueue};
use super::{PolicyChange, PolicyState};
use crate::collections::table::Name;
use crate::stream::change::{Batch, GroupChange};
use crate::stream::group::position::ReadCounter;
use crate::stream::{ActiveConsumer, Entry, GroupEditor, Owner, StreamId};

/// Passed entries are recorded this many at a time, so that a long look-ahead needs no long list.
const HOLD_LIST_LENGTH: usize = 128;

/// What one read has handed out so far.
struct ReadBatch {
    consumer: ActiveConsumer,
    count: usize,
    /// How many more entries `MAXPENDING` lets become pending.
    pending_room: u64,
    track: bool,
    /// Each with its delivery count.
    entries: Batch<(StreamId, u64)>,
    /// The ordering values that they have newly taken.
    values: Batch<(StreamId, Name)>,
}

impl ReadBatch {
    #[inline]
    fn takes_new(&self) -> bool {
        self.entries.len() < self.count && self.pending_room > 0
    }

    #[inline]
    fn add_new(&mut self, id: StreamId, value: Option<&[u8]>) {
        self.entries.push((id, 1));
        if let Some(value) = value {
            self.values.push((id, Name::from_slice(value)));
        }
        self.pending_room -= u64::from(self.track);
    }
}

impl PolicyState {
    /// Whether a passed entry goes out in ID order with the failed ones, and not after them.
    fn ranks_with_failed(&self, id: StreamId) -> bool {
        id <= self.inherited_through || self.policy().is_none()
    }
}

impl GroupEditor<'_, '_> {
    /// The index must be prepared. Under `ORDERBY`, `track` must be set.
    pub(in crate::stream) fn read_under_policy(
        &mut self,
        consumer: ActiveConsumer,
        count: usize,
        track: bool,
        emit: &mut impl FnMut(Entry),
    ) -> usize {
        let Some(mut index) = self.group.policy_state.as_mut().and_then(|state| state.index.take())
        else {
            return 0;
        };
        let limit = index.policy.max_pending.unwrap_or(u64::MAX);
        let pending_room = limit.saturating_sub(self.pel.len() as u64);
        let mut batch = ReadBatch {
            consumer,
            count,
            pending_room,
            track,
            entries: Batch::new(),
            values: Batch::new(),
        };
        self.deliver_offers(&mut index, &mut batch, emit);
        self.deliver_unread(&mut index, &mut batch, emit);
        index.pending_values.insert_each(batch.values.drain(..));
        self.group.policy_state.get_or_insert_default().index = Some(index);
        self.record_batch(&batch);
        self.mark_seen(consumer, track && !batch.entries.is_empty());
        self.schedule();
        batch.entries.len()
    }

    fn record_batch(&mut self, batch: &ReadBatch) {
        let (ActiveConsumer { owner, now, .. }, entries) = (batch.consumer, &batch.entries[..]);
        if !batch.track {
            let failed =
                |id: &StreamId| self.pel.get(*id).is_some_and(|p| p.owner == Owner::FAILED);
            let done: Batch<_> = entries.iter().map(|&(id, _)| id).filter(failed).collect();
            self.acknowledge(&done);
        } else if !entries.is_empty() {
            self.commit(&GroupChange::Assign { owner, time: now, entries });
        }
    }

    fn deliver_offers(
        &mut self,
        index: &mut Index,
        batch: &mut ReadBatch,
        emit: &mut impl FnMut(Entry),
    ) {
        let Some(policy_state) = &self.group.policy_state else { return };
        let (mut finder, mut released) = (self.entries.finder(), Batch::new());
        while batch.entries.len() < batch.count {
            let Some((id, is_held)) = index.take_offer(policy_state, batch.pending_room > 0) else {
                break;
            };
            released.extend(is_held.then_some(id));
            let Some(entry) = finder.find(id) else { continue };
            if is_held {
                let value = index.policy.value_of(entry);
                if let Some(queue) = value.and_then(|value| index.queues.get_mut(value)) {
                    queue.remove(policy_state.unfinished_held(id));
                    queue.add(Unfinished::Pending(id));
                }
                batch.add_new(id, value);
            } else {
                batch.entries.extend(self.pel.get(id).map(|failed| (id, failed.next_count())));
            }
            emit(entry);
        }
        if !released.is_empty() {
            self.commit_policy_change(PolicyChange::Release(&released));
        }
    }

    /// No offer is left, so a value that has a queue is not free.
    fn deliver_unread(
        &mut self,
        index: &mut Index,
        batch: &mut ReadBatch,
        emit: &mut impl FnMut(Entry),
    ) {
        let (entries, policy, mut passed) = (self.entries, index.policy.clone(), Batch::new());
        let (mut position, counter) = (self.position, ReadCounter::of(entries));
        let last_pending = self.pel.last().map_or(StreamId::MIN, |pending| pending.id);
        let mut unread = entries.forward_after(position.last_delivered);
        while batch.takes_new()
            && let Some(entry) = unread.next()
        {
            counter.advance(&mut position, entry.id);
            let is_early = policy.start_of(entry) > batch.consumer.now;
            // After `XGROUP SETID`, Redis hands a pending entry out afresh. That would give one
            // value to two workers, or cut a backoff short.
            if entry.id <= last_pending
                && let Some(pending) = self.pel.get(entry.id)
                && (policy.order_by.is_some() || is_early || pending.owner == Owner::FAILED)
            {
                continue;
            }
            let value = policy.value_of(entry);
            if !is_early && value.is_none_or(|value| index.take_if_free(value, entry.id)) {
                batch.add_new(entry.id, value);
                emit(entry);
                continue;
            }
            index.add(Unfinished::Passed(entry.id), value, Sources { entries, pel: &self.pel });
            passed.push(entry.id);
            if passed.len() == HOLD_LIST_LENGTH {
                self.commit_policy_change(PolicyChange::Hold(&std::mem::take(&mut passed)));
            }
        }
        if !passed.is_empty() {
            self.commit_policy_change(PolicyChange::Hold(&passed));
        }
        if position != self.position {
            self.commit(&GroupChange::Move(position));
        }
    }

    /// Moves the group on to just past `last`, holding every entry before that one.
    pub(super) fn pass_over_to(&mut self, last: StreamId) {
        let (entries, mut position, counter) =
            (self.entries, self.position, ReadCounter::of(self.entries));
        for entry in entries.forward_after(position.last_delivered).take_while(|e| e.id <= last) {
            counter.advance(&mut position, entry.id);
            if entry.id < last && self.pel.get(entry.id).is_none() {
                self.commit_policy_change(PolicyChange::Hold(&[entry.id]));
                self.with_index(|index, sources| {
                    index.add(Unfinished::Passed(entry.id), index.policy.value_of(entry), sources);
                });
            }
        }
        self.commit(&GroupChange::Move(position));
    }
}

impl Index {
    /// Removes the offer that is to go out next, and returns whether it is of a held entry.
    #[inline]
    fn take_offer(
        &mut self,
        policy_state: &PolicyState,
        has_room: bool,
    ) -> Option<(StreamId, bool)> {
        let due = self.due.first().copied();
        let redriven = self.redriven.first().copied().filter(|_| has_room);
        let again = due.into_iter().chain(redriven).min();
        let goes_first = |&id: &StreamId| {
            again.is_none_or(|again| id < again && policy_state.ranks_with_failed(id))
        };
        let (offers, is_held) = if has_room && self.ready.first().is_some_and(goes_first) {
            (&mut self.ready, true)
        } else if again == due {
            (&mut self.due, false)
        } else {
            (&mut self.redriven, true)
        };
        Some((offers.pop_first()?, is_held))
    }

    #[inline]
    fn take_if_free(&mut self, value: &[u8], id: StreamId) -> bool {
        let Err(place) = self.queues.find(value) else { return false };
        self.queues.insert_at(place, value, ValueQueue::taken_by(id));
        true
    }
}
