//! `XREADGROUP ... >` in a governed group: what is due again, then what is held, then what is new.

use super::index::{Index, Sources};
use super::lane::{Lane, Member};
use super::{Governed, PolicyChange};
use crate::stream::change::{Batch, GroupChange};
use crate::stream::position::Odometer;
use crate::stream::{Entry, GroupEditor, Owner, Reader, StreamId};
use crate::table::Name;

/// Passed entries are recorded this many at a time, so that a long look-ahead needs no long list.
const HOLD_LIST_LENGTH: usize = 128;

/// What one read has handed out so far.
struct Handout {
    reader: Reader,
    count: usize,
    /// How many more entries `MAXPENDING` lets become pending.
    slots: u64,
    track: bool,
    /// Each with its delivery count.
    entries: Batch<(StreamId, u64)>,
    /// The ordering values that they have newly taken.
    values: Batch<(StreamId, Name)>,
}

impl Handout {
    #[inline]
    fn takes_new(&self) -> bool {
        self.entries.len() < self.count && self.slots > 0
    }

    #[inline]
    fn add_new(&mut self, id: StreamId, value: Option<&[u8]>) {
        self.entries.push((id, 1));
        if let Some(value) = value {
            self.values.push((id, Name::from_slice(value)));
        }
        self.slots -= u64::from(self.track);
    }
}

impl Governed {
    /// Whether a passed entry goes out in ID order with the failed ones, and not after them.
    fn ranks_with_failed(&self, id: StreamId) -> bool {
        id <= self.carried_through || self.policy().is_none()
    }
}

impl GroupEditor<'_, '_> {
    /// The index must be prepared. Under `ORDERBY`, `track` must be set.
    pub(in crate::stream) fn read_governed(
        &mut self,
        reader: Reader,
        count: usize,
        track: bool,
        emit: &mut impl FnMut(Entry),
    ) -> usize {
        let Some(mut index) = self.group.governed.as_mut().and_then(|state| state.index.take())
        else {
            return 0;
        };
        let limit = index.policy.max_pending.unwrap_or(u64::MAX);
        let slots = limit.saturating_sub(self.pel.len() as u64);
        let mut handout =
            Handout { reader, count, slots, track, entries: Batch::new(), values: Batch::new() };
        self.hand_out_offers(&mut index, &mut handout, emit);
        self.hand_out_unread(&mut index, &mut handout, emit);
        index.taken.insert_each(handout.values.drain(..));
        self.group.governed.get_or_insert_default().index = Some(index);
        self.settle_handout(&handout);
        self.see(reader, track && !handout.entries.is_empty());
        self.book();
        handout.entries.len()
    }

    fn settle_handout(&mut self, handout: &Handout) {
        let (Reader { owner, now, .. }, entries) = (handout.reader, &handout.entries[..]);
        if !handout.track {
            let failed =
                |id: &StreamId| self.pel.get(*id).is_some_and(|p| p.owner == Owner::FAILED);
            let done: Batch<_> = entries.iter().map(|&(id, _)| id).filter(failed).collect();
            self.acknowledge(&done);
        } else if !entries.is_empty() {
            self.commit(&GroupChange::Assign { owner, time: now, entries });
        }
    }

    fn hand_out_offers(
        &mut self,
        index: &mut Index,
        handout: &mut Handout,
        emit: &mut impl FnMut(Entry),
    ) {
        let Some(governed) = &self.group.governed else { return };
        let (mut finder, mut released) = (self.log.finder(), Batch::new());
        while handout.entries.len() < handout.count {
            let Some((id, is_held)) = index.take_offer(governed, handout.slots > 0) else { break };
            released.extend(is_held.then_some(id));
            let Some(entry) = finder.find(id) else { continue };
            if is_held {
                let value = index.policy.value_of(entry);
                if let Some(lane) = value.and_then(|value| index.lanes.get_mut(value)) {
                    lane.remove(governed.held_member(id));
                    lane.add(Member::Pending(id));
                }
                handout.add_new(id, value);
            } else {
                handout.entries.extend(self.pel.get(id).map(|failed| (id, failed.next_count())));
            }
            emit(entry);
        }
        if !released.is_empty() {
            self.commit_policy_change(PolicyChange::Release(&released));
        }
    }

    /// No offer is left, so a value that has a lane is not free.
    fn hand_out_unread(
        &mut self,
        index: &mut Index,
        handout: &mut Handout,
        emit: &mut impl FnMut(Entry),
    ) {
        let (log, policy, mut passed) = (self.log, index.policy.clone(), Batch::new());
        let (mut position, odometer) = (self.position, Odometer::of(log));
        let last_pending = self.pel.last().map_or(StreamId::MIN, |pending| pending.id);
        let mut unread = log.forward_after(position.last_delivered);
        while handout.takes_new()
            && let Some(entry) = unread.next()
        {
            odometer.advance(&mut position, entry.id);
            let is_early = policy.start_of(entry) > handout.reader.now;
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
                handout.add_new(entry.id, value);
                emit(entry);
                continue;
            }
            index.add(Member::Passed(entry.id), value, Sources { log, pel: &self.pel });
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
        let (log, mut position, odometer) = (self.log, self.position, Odometer::of(self.log));
        for entry in log.forward_after(position.last_delivered).take_while(|e| e.id <= last) {
            odometer.advance(&mut position, entry.id);
            if entry.id < last && self.pel.get(entry.id).is_none() {
                self.commit_policy_change(PolicyChange::Hold(&[entry.id]));
                self.with_index(|index, sources| {
                    index.add(Member::Passed(entry.id), index.policy.value_of(entry), sources);
                });
            }
        }
        self.commit(&GroupChange::Move(position));
    }
}

impl Index {
    /// Removes the offer that is to go out next, and gives whether it is of a held entry.
    #[inline]
    fn take_offer(&mut self, governed: &Governed, has_slot: bool) -> Option<(StreamId, bool)> {
        let due = self.due.first().copied();
        let redriven = self.redriven.first().copied().filter(|_| has_slot);
        let again = due.into_iter().chain(redriven).min();
        let goes_first =
            |&id: &StreamId| again.is_none_or(|again| id < again && governed.ranks_with_failed(id));
        let (offers, is_held) = if has_slot && self.ready.first().is_some_and(goes_first) {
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
        let Err(place) = self.lanes.find(value) else { return false };
        self.lanes.insert_at(place, value, Lane::taken_by(id));
        true
    }
}
