//! Failed deliveries: by timeout, by `XNACK`, or with their consumer, and what claims may do.

use super::{FinalFailure, NEVER, PolicyChange};
use crate::base::time::UnixMs;
use crate::collections::table::Name;
use crate::stream::{ActiveConsumer, Group, GroupEditor, NackMode, Owner, Pending, StreamId};

/// The deliveries that one alarm times out. It fires again for the rest.
const TIMEOUTS_PER_ALARM: usize = if cfg!(test) { 3 } else { 256 };

impl Group {
    /// Whether a claim that chooses its own entries may take this one. The index must be prepared.
    #[inline]
    pub(in crate::stream) fn is_claimable(&self, pending: &Pending) -> bool {
        let Some(index) = self.policy_state.as_ref().and_then(|state| state.index.as_ref()) else {
            return true;
        };
        match pending.owner {
            Owner::FAILED => index.due.contains(&pending.id),
            _ => index.is_first_pending(pending.id),
        }
    }

    /// Whether `MAXDELIVERIES` forbids the delivery with this number.
    #[inline]
    pub(in crate::stream) fn forbids_delivery(&self, number: u64) -> bool {
        self.policy().is_some_and(|policy| policy.is_exhausted(number.saturating_sub(1)))
    }

    /// Whether the entry was deleted, but still keeps its ordering value.
    pub(in crate::stream) fn keeps_deleted_value(&self, id: StreamId) -> bool {
        self.is_ordered()
            && self.policy_state.as_ref().is_some_and(|state| state.deleted_values.contains(&id))
    }
}

impl GroupEditor<'_, '_> {
    /// Takes an entry from its consumer, to be handed out again at `due` if it may be.
    fn fail(&mut self, pending: &Pending, deliveries: u64, due: UnixMs) {
        if self.entries.get(pending.id).is_none() {
            self.acknowledge(&[pending.id]);
        } else if self.policy().is_some_and(|policy| policy.is_exhausted(deliveries)) {
            self.give_up(&Pending { deliveries, ..*pending }, deliveries, false);
        } else {
            self.assign(Owner::FAILED, due, &[(pending.id, deliveries)]);
        }
    }

    /// Leaves an entry pending with `count` deliveries and never due, ready to be dead-lettered.
    pub(super) fn give_up(&mut self, pending: &Pending, count: u64, fatal: bool) {
        let earlier = self
            .policy_state
            .as_ref()
            .and_then(|state| state.awaiting_dead_letter.get(&pending.id));
        let failure = match earlier {
            Some((_, earlier)) => FinalFailure { fatal: fatal || earlier.fatal, ..earlier.clone() },
            None => {
                let consumer = Name::from_slice(self.owner_name(pending));
                FinalFailure { consumer, deliveries: pending.deliveries, fatal }
            }
        };
        self.assign(Owner::FAILED, NEVER, &[(pending.id, count)]);
        self.commit_policy_change(PolicyChange::GiveUp(pending.id, failure));
        self.schedule();
    }

    /// For entries that a history read or a claim would have delivered once too often.
    #[inline]
    pub(in crate::stream) fn give_up_exhausted(&mut self, exhausted: &[Pending]) {
        exhausted.iter().for_each(|pending| self.give_up(pending, pending.deliveries, false));
    }

    /// `XNACK` under a policy, which leaves the entry with `deliveries`.
    pub(in crate::stream) fn nack_under_policy(
        &mut self,
        pending: &Pending,
        mode: NackMode,
        deliveries: u64,
        now: UnixMs,
    ) {
        match mode {
            NackMode::Fatal if self.entries.get(pending.id).is_some() => {
                self.give_up(pending, deliveries, true);
            }
            NackMode::Fail => {
                let due = self.policy().map_or(0, |policy| policy.due_after(deliveries, now));
                self.fail(pending, deliveries, due);
            }
            NackMode::Silent | NackMode::Fatal => self.fail(pending, deliveries, 0),
        }
    }

    /// For the entries of a consumer that is to be removed.
    pub(in crate::stream) fn fail_at_once(&mut self, entries: &[Pending]) {
        entries.iter().for_each(|pending| self.fail(pending, pending.deliveries, 0));
    }

    /// Does a bounded part of what is due, and returns how many consumers that removed.
    /// `is_blocked` tells whether a consumer is waiting in a read.
    pub fn on_timer(&mut self, now: UnixMs, is_blocked: impl Fn(&[u8]) -> bool) -> usize {
        self.prepare(now);
        let is_done = self.time_out_deliveries(now, &is_blocked);
        let removed = if is_done { self.remove_absent_consumers(now, is_blocked) } else { 0 };
        self.reschedule();
        removed
    }

    /// Sets the group's alarm anew, even to a later time.
    pub(super) fn reschedule(&mut self) {
        self.background.get_or_insert_default().timers.cancel(self.group);
        self.schedule();
    }

    /// Returns whether none is left to time out.
    fn time_out_deliveries(&mut self, now: UnixMs, is_blocked: impl Fn(&[u8]) -> bool) -> bool {
        let policy =
            self.policy_state.as_ref().and_then(|policy_state| policy_state.policy().cloned());
        let Some((wait, policy)) = policy.and_then(|policy| Some((policy.ack_wait?, policy)))
        else {
            return true;
        };
        let late = self.pel.by_time(true).take_while(|late| late.time.saturating_add(wait) <= now);
        let late: Vec<_> = late.take(TIMEOUTS_PER_ALARM).collect();
        for pending in &late {
            // After a restart or a step of the clock, `CONSUMERTTL` may have come first.
            let failed_at = pending.time + wait;
            let consumer = policy.consumer_ttl.zip(self.consumers.get(pending.owner));
            let was_abandoned = consumer.is_some_and(|(ttl, consumer)| {
                consumer.seen_at.saturating_add(ttl) < failed_at && !is_blocked(&consumer.name)
            });
            let due =
                if was_abandoned { 0 } else { policy.due_after(pending.deliveries, failed_at) };
            self.fail(pending, pending.deliveries, due);
        }
        late.len() < TIMEOUTS_PER_ALARM
    }

    fn remove_absent_consumers(
        &mut self,
        now: UnixMs,
        is_blocked: impl Fn(&[u8]) -> bool,
    ) -> usize {
        let Some(ttl) = self.policy().and_then(|policy| policy.consumer_ttl) else { return 0 };
        let is_stale = |seen_at: UnixMs| seen_at.saturating_add(ttl) <= now;
        let (mut candidates, mut removed) = (Vec::new(), 0);
        self.with_index(|index, _| {
            let by_seen_time = index.by_seen_time.iter().map(|(seen, ())| *seen);
            candidates.extend(by_seen_time.take_while(|seen| is_stale(seen.0)));
            index.by_seen_time.remove_each(&candidates, |_| {});
        });
        for (_, owner) in candidates {
            let Some(consumer) = self.consumers.get(owner) else { continue };
            let (name, mut seen_at) = (consumer.name.clone(), consumer.seen_at);
            if is_stale(seen_at) && is_blocked(&name) {
                self.mark_seen(ActiveConsumer { owner, now, is_new: false }, false);
                seen_at = now;
            } else if is_stale(seen_at) {
                self.remove_consumer(&name);
                removed += 1;
                continue;
            }
            self.with_index(|index, _| {
                index.by_seen_time.insert(((seen_at, owner), ()));
            });
        }
        removed
    }
}
