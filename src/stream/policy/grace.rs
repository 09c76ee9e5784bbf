//! Holds back `ACKWAIT` and `CONSUMERTTL` after a failover, in which no worker could be heard.

use crate::base::limits::MAX_GRACE_MS;
use crate::base::time::UnixMs;

/// When the node began to serve. The default holds nothing back.
#[derive(Debug, Clone, Copy, Default)]
pub struct Grace(UnixMs);

impl Grace {
    pub fn starting_at(time: UnixMs) -> Self {
        Self(time)
    }

    /// When a wait that began at `start` runs out. One that began after the grace did is unchanged.
    #[inline]
    pub(super) fn deadline(self, start: UnixMs, wait: u64) -> UnixMs {
        start.saturating_add(wait).max(self.0.saturating_add(wait.min(MAX_GRACE_MS)))
    }
}
