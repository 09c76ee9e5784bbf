//! Keeps a group's policy index and timer up to date as the group changes.

use std::sync::Arc;

use super::index::{Index, Sources};
use super::queue::Unfinished;
use super::{NEVER, Policy, PolicyChange};
use crate::base::time::UnixMs;
use crate::stream::change::{Batch, GroupChange};
use crate::stream::{GroupEditor, MAX_DELIVERY_COUNT, Owner, Pending, StreamId};

impl GroupEditor<'_, '_> {
    /// `None` removes what a command set, after which a rule may apply.
    pub fn set_policy(&mut self, policy: Option<Policy>, now: UnixMs) {
        if self.policy_from_command() == policy.as_ref() {
            return;
        }
        let before = self.policy().cloned();
        self.commit_policy_change(PolicyChange::Set(policy.map(Arc::new)));
        if self.policy() != before.as_ref() {
            let policy_state = self.group.policy_state.get_or_insert_default();
            (policy_state.index, policy_state.letters_wait_until) = (None, None);
            if let Some(&last_held) = policy_state.held.last() {
                self.commit_policy_change(PolicyChange::Inherit(last_held));
            }
            self.shorten_backoffs(now);
        }
        self.prepare(now);
    }

    /// No failed entry waits longer than the new policy would have it wait from now.
    fn shorten_backoffs(&mut self, now: UnixMs) {
        let policy = self.policy().cloned().unwrap_or_default();
        for pending in self.pel.released() {
            let due = policy.due_after(pending.deliveries, now);
            if pending.owner == Owner::FAILED && pending.time != NEVER && due < pending.time {
                self.assign(Owner::FAILED, due, &[(pending.id, pending.deliveries)]);
            }
        }
    }

    /// Brings the index up to `now`, building it if need be.
    #[inline]
    pub(in crate::stream) fn prepare(&mut self, now: UnixMs) {
        let Some(policy_state) = &mut self.group.policy_state else { return };
        match &mut policy_state.index {
            Some(index) if index.as_of <= now => index.advance(now, &self.group.pel),
            // After the clock steps back, what was available may be early again.
            _ => self.build_index(now),
        }
        self.schedule();
    }

    #[cold]
    fn build_index(&mut self, now: UnixMs) {
        self.group.drop_index();
        if self.ownerless() > 0 {
            let ownerless = self.pel.released();
            ownerless.iter().for_each(|pending| self.apply_policy_to_ownerless(pending));
        }
        let index =
            self.policy_state.as_ref().map(|state| Index::build(self, state, self.entries, now));
        if let Some(policy_state) = &mut self.group.policy_state {
            policy_state.index = index.map(Box::new);
        }
    }

    /// Makes an entry that lost its consumer under another policy, or none, fit the present one.
    fn apply_policy_to_ownerless(&mut self, pending: &Pending) {
        let failure = self
            .policy_state
            .as_ref()
            .and_then(|state| state.awaiting_dead_letter.get(&pending.id));
        let was_released = pending.owner == Owner::RELEASED;
        let is_fatal = match failure {
            Some((_, failure)) => failure.fatal,
            None => was_released && pending.deliveries == MAX_DELIVERY_COUNT,
        };
        let (was_given_up, entries) = (failure.is_some(), [(pending.id, pending.deliveries)]);
        match self.policy() {
            None if was_released => {}
            None if is_fatal => self.assign(Owner::RELEASED, 0, &entries),
            _ if self.entries.get(pending.id).is_none() => drop(self.acknowledge(&[pending.id])),
            None if pending.time > 0 => self.assign(Owner::FAILED, 0, &entries),
            Some(policy)
                if was_given_up && (is_fatal || policy.is_exhausted(pending.deliveries)) => {}
            Some(policy) if is_fatal || policy.is_exhausted(pending.deliveries) => {
                self.give_up(pending, pending.deliveries, is_fatal);
            }
            Some(_) if was_released || was_given_up => self.assign(Owner::FAILED, 0, &entries),
            _ => {}
        }
    }

    /// Sets the group's alarm or, once nothing of a policy is left, makes it a plain group again.
    #[inline]
    pub(super) fn schedule(&mut self) {
        let Some(policy_state) = &self.group.policy_state else { return };
        let is_finished = policy_state.from_command.is_none()
            && policy_state.from_config.is_none()
            && policy_state.held.is_empty()
            && policy_state.deleted_values.is_empty()
            && !self.group.has_failed_entries();
        // The mark is stored, so it must not vanish with the state that holds it.
        if is_finished && policy_state.inherited_through != StreamId::MIN {
            self.commit_policy_change(PolicyChange::ReleaseAll);
        }
        let timers = &mut self.background.get_or_insert_default().timers;
        if is_finished {
            timers.cancel(self.group);
            timers.wake_readers = true;
            self.group.policy_state = None;
        } else {
            timers.schedule(self.group);
        }
    }

    /// Applies and records a change. The caller sees to the index and the alarm.
    pub(super) fn commit_policy_change(&mut self, change: PolicyChange) {
        self.commit(&GroupChange::Policy(change));
    }

    /// Runs `work` on the index, if there is one.
    #[inline]
    pub(super) fn with_index(&mut self, work: impl FnOnce(&mut Index, Sources)) {
        if let Some(index) = self.group.policy_state.as_mut().and_then(|state| state.index.as_mut())
        {
            work(index, Sources { entries: self.entries, pel: &self.group.pel });
        }
    }

    /// What `perform` does in a group with policy state. Under `ORDERBY`, it makes no entry newly pending.
    pub(in crate::stream) fn perform_under_policy(&mut self, change: &GroupChange) {
        match *change {
            GroupChange::Assign { owner, entries, .. } => {
                let ids = || entries.iter().map(|&(id, _)| id);
                self.release(&ids().filter(|&id| self.holds(id)).collect::<Batch<_>>());
                self.withdraw_failed(ids());
                self.commit(change);
                if owner == Owner::FAILED {
                    self.offer_failed(ids());
                }
            }
            GroupChange::Acknowledge(ids) => {
                self.withdraw_failed(ids.iter().copied());
                self.commit(change);
                self.with_index(|index, sources| {
                    index.free_values(ids, sources);
                    index.wake_readers |= index.policy.max_pending.is_some();
                });
            }
            // A consumer's seen time goes down only after the clock has stepped back.
            GroupChange::AddConsumer { owner, at, .. } | GroupChange::Seen { owner, at, .. }
                if self.consumers.get(owner).is_none_or(|consumer| at < consumer.seen_at) =>
            {
                self.commit(change);
                self.with_index(|index, _| {
                    if index.policy.consumer_ttl.is_some() {
                        index.by_seen_time.insert(((at, owner), ()));
                    }
                });
            }
            _ => self.commit(change),
        }
        self.schedule();
    }

    #[inline]
    pub(super) fn withdraw_failed(&mut self, ids: impl Iterator<Item = StreamId>) {
        if self.has_failed_entries() {
            self.with_index(|index, sources| {
                ids.for_each(|id| index.withdraw(Unfinished::Pending(id), sources));
            });
        }
    }

    fn offer_failed(&mut self, ids: impl Iterator<Item = StreamId>) {
        self.with_index(|index, sources| {
            for id in ids {
                if index.is_first_pending(id) {
                    index.offer(Unfinished::Pending(id), sources);
                }
            }
        });
    }

    /// Releases held entries, which must still be in the stream.
    pub(super) fn release(&mut self, ids: &[StreamId]) {
        let Some(policy_state) = self.group.policy_state.as_mut().filter(|_| !ids.is_empty())
        else {
            return;
        };
        if let Some(mut index) = policy_state.index.take() {
            let mut finder = self.entries.finder();
            let sources = Sources { entries: self.entries, pel: &self.group.pel };
            for &id in ids {
                let value = finder.find(id).and_then(|entry| index.policy.value_of(entry));
                index.remove(policy_state.unfinished_held(id), value, sources);
            }
            policy_state.index = Some(index);
        }
        self.commit_policy_change(PolicyChange::Release(ids));
    }

    /// For `XGROUP SETID`.
    pub(in crate::stream) fn forget_held(&mut self) {
        let Some(policy_state) = &self.policy_state else { return };
        if !policy_state.held.is_empty() || policy_state.inherited_through != StreamId::MIN {
            self.commit_policy_change(PolicyChange::ReleaseAll);
            self.group.drop_index();
        }
        self.with_index(|index, _| index.wake_readers = true);
    }
}
