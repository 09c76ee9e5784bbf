//! When each consumer was last seen.
//!
//! A read that changes nothing must not cost a write to the log, so its sighting stays in memory.
//! The log holds a *lease* instead: a time that no unrecorded sighting comes after. A sighting past
//! the lease records a new one, and no reply waits for that. After a restart, `CONSUMERTTL` counts
//! from the end of the lease, or from the restart if that is later, since a crash may have lost the
//! newest lease. So it can fire late, by at most its own length, but never early.

use crate::stream::change::{Change, GroupChange};
use crate::stream::{ActiveConsumer, GroupEditor};

/// A lease lasts this long, or for `CONSUMERTTL` if that is less.
const MAX_LEASE_MS: u64 = 60_000;

impl GroupEditor<'_, '_> {
    /// Notes that a consumer was here and, if `active`, that it got something.
    #[inline]
    pub(in crate::stream) fn mark_seen(&mut self, consumer: ActiveConsumer, active: bool) {
        let (owner, at) = (consumer.owner, consumer.now);
        let Some(known) = self.consumers.get(owner) else { return };
        if known.seen_at == at
            && known.seen_by == Some(at)
            && (!active || known.active_at == Some(at))
        {
            return;
        }
        if active || self.recorder.has_recorded() || at < known.seen_at {
            self.perform(&GroupChange::Seen { owner, at, active });
        } else {
            self.mark_polled(consumer);
        }
    }

    fn mark_polled(&mut self, consumer: ActiveConsumer) {
        let (owner, at) = (consumer.owner, consumer.now);
        self.index_sighting(owner, at);
        let ttl = self.policy().and_then(|policy| policy.consumer_ttl);
        let Some(known) = self.group.consumers.get_mut(owner) else { return };
        if at <= known.lease {
            known.see(at);
        } else {
            let until = at.saturating_add(ttl.map_or(MAX_LEASE_MS, |ttl| ttl.min(MAX_LEASE_MS)));
            let change = GroupChange::Lease { owner, at, until };
            self.group.apply(&change, |_| {});
            self.recorder.record_unawaited(&Change::Group(&self.group.name, &change));
        }
        self.schedule();
    }
}
