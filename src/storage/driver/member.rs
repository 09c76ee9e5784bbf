//! The upkeep of a group member's folder, and when its snapshots are due. Raft has its log.

use super::snapshots::{has_outgrown_snapshot, mark_ended, mark_started, retry_at};
use super::upkeep::Upkeep;
use super::{Done, Driver, Job, StateMachine};
use crate::base::time::MonotonicMs;
use crate::storage::{LogPosition, MemberFolder, StorageError};

pub struct MemberDriver {
    upkeep: Upkeep,
    last_snapshot_at: MonotonicMs,
    /// Jobs for the caller to start.
    pub jobs: Vec<Job>,
}

impl Driver {
    /// Hands a folder that has just been opened over to replication.
    pub fn into_member(
        mut self,
        state: &impl StateMachine,
    ) -> Result<(MemberDriver, MemberFolder), String> {
        if let Some(cause) = &state.commit().failure {
            return Err(format!("cannot write in {}: {cause}", state.config().dir.display()));
        }
        let folder = self.snapshots.take_folder().expect("no job has started");
        let driver = MemberDriver { upkeep: self.upkeep, last_snapshot_at: 0, jobs: Vec::new() };
        Ok((driver, MemberFolder::new(folder)))
    }
}

impl MemberDriver {
    /// Does what is due, and returns when it next needs a turn. The status must have the log's size.
    pub fn turn(&mut self, state: &mut impl StateMachine, now: MonotonicMs) -> MonotonicMs {
        self.upkeep.advance(state, true, now, &mut self.jobs)
    }

    pub fn finish(&mut self, state: &mut impl StateMachine, done: Done, now: MonotonicMs) {
        match done {
            Done::Frames(step) => self.upkeep.finish_frames(state, step, now),
            Done::Reserve(is_created) => self.upkeep.reserve.finish(is_created),
            Done::Sync(_) | Done::Snapshot(..) => unreachable!("upkeep starts no such job"),
        }
    }

    /// Returns whether the caller is to take a snapshot now, and then call [`Self::end_snapshot`].
    pub fn begin_snapshot_if_due(
        &mut self,
        state: &mut impl StateMachine,
        now: MonotonicMs,
    ) -> bool {
        let for_space_at = self.upkeep.snapshot_at(state, self.last_snapshot_at, now);
        let status = state.status();
        let wanted_at = if has_outgrown_snapshot(state) { 0 } else { for_space_at };
        let due_at = retry_at(status, self.last_snapshot_at, status.is_disk_full()).max(wanted_at);
        let is_requested = status.snapshot_requested || status.backup_requested.is_some();
        let begins = status.snapshot_started.is_none() && (is_requested || due_at <= now);
        if begins {
            mark_started(state.status_mut(), now);
        }
        begins
    }

    /// Takes the snapshot's size and its last record.
    pub fn end_snapshot(
        &mut self,
        state: &mut impl StateMachine,
        outcome: Result<(u64, LogPosition), StorageError>,
        now: MonotonicMs,
    ) {
        self.last_snapshot_at = now;
        self.upkeep.after_snapshot();
        mark_ended(state.status_mut(), outcome, now);
    }
}
