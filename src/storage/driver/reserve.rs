//! When the reserve file grows, and when it is given up because another program has filled the disk.

use std::sync::Arc;

use super::{Done, Job, StateMachine};
use crate::base::time::MonotonicMs;
use crate::storage::disk::Disk;
use crate::storage::reserve;

const BYTES: u64 = if cfg!(test) { 1024 } else { 1 << 20 };

/// The wait before the file is made again, so that the space it gave can be used.
const PAUSE_MS: u64 = 60_000;

pub(super) struct Reserve {
    disk: Arc<dyn Disk>,
    /// `None` if the folder may have one from an earlier start.
    exists: Option<bool>,
    is_creating: bool,
    create_at: MonotonicMs,
}

impl Reserve {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, exists: None, is_creating: false, create_at: 0 }
    }

    /// Returns whether it has freed space.
    pub fn release_if_needed(
        &mut self,
        state: &impl StateMachine,
        free: u64,
        now: MonotonicMs,
    ) -> bool {
        let status = state.status();
        let is_needed = state.commit().failure.is_some()
            || free < BYTES / 4
            || (status.is_disk_full() && status.snapshot_failures > 0);
        // With no snapshot loaded or written, the folder is not this server's.
        if !is_needed
            || self.exists == Some(false)
            || self.is_creating
            || status.snapshot_bytes == 0
        {
            return false;
        }
        (self.exists, self.create_at) = (Some(false), now + PAUSE_MS);
        reserve::release(&*self.disk)
    }

    /// A folder that is smaller than the full reserve has nothing to gain from it, and under a small
    /// `maxdisk` it would not fit in the room that is kept.
    pub fn create_if_due(&mut self, state: &impl StateMachine, now: MonotonicMs) -> Option<Job> {
        let status = state.status();
        let is_due = self.exists != Some(true)
            && status.folder_bytes() >= BYTES
            && !(1..8 * BYTES).contains(&state.config().maxdisk)
            && status.disk_headroom >= 2 * BYTES
            && state.commit().failure.is_none();
        if !is_due || self.is_creating || now < self.create_at {
            return None;
        }
        (self.is_creating, self.create_at) = (true, now + PAUSE_MS);
        let disk = Arc::clone(&self.disk);
        Some(Box::new(move || Done::Reserve(reserve::make(&*disk, BYTES))))
    }

    pub fn finish(&mut self, is_created: bool) {
        (self.is_creating, self.exists) = (false, is_created.then_some(true));
    }
}
