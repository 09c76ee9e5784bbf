//! When snapshots start, and their steps.
//!
//! With a healthy log, a job adds a new log, the executor switches to it and freezes the keyspace
//! in one turn, and a second job writes the snapshot. No client waits.
//!
//! Without one (persistence just turned on, a failed sync, a full disk), a single job starts the
//! folder over from the frozen keyspace, and later records wait for it.
//!
//! A start that found no room to reopen the log has no log either. That needs only a little space,
//! so it is retried in place of a snapshot.
//!
//! A backup takes the folder between two snapshots, so that no file that it needs can go.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::writer::{LogWriter, refuse_writes, resume_writes};
use super::{Done, Job, NEVER, StateMachine};
use crate::base::time::MonotonicMs;
use crate::storage::{
    Folder, LoadedLogs, Log, LogPosition, NewLog, SnapshotError, Status, StorageError,
};

/// How often to check whether a long script has ended.
const SCRIPT_POLL_MS: u64 = 10;
const REOPEN_RETRY_MS: u64 = 1000;
/// The wait after a failure starts at a second, and doubles at most this often.
const DOUBLINGS_WHILE_REFUSING_WRITES: u32 = 4;
const DOUBLINGS: u32 = 10;

pub enum SnapshotStep {
    Reopened(Result<Log, StorageError>),
    BackedUp(Result<(), StorageError>),
    AddedLog(Result<NewLog, StorageError>),
    /// With the size of the logs that the snapshot replaces.
    Compacted(Result<u64, SnapshotError>, u64, LogPosition),
    StartedOver(Result<(NewLog, u64), SnapshotError>, LogPosition),
}

/// A running job holds the folder.
enum Stage {
    Idle(Folder),
    ReadyToSwitch(Folder, NewLog),
    Working,
}

pub struct Snapshots {
    stage: Stage,
    epoch: u32,
    pub last_ended_at: MonotonicMs,
    /// When one is wanted for the space that it frees.
    pub for_space_at: MonotonicMs,
    cancelled: Arc<AtomicBool>,
    /// The logs that the start loaded, until they are reopened or given up.
    to_reopen: Option<LoadedLogs>,
}

impl Snapshots {
    pub fn new(folder: Folder, epoch: u32) -> Self {
        Self {
            stage: Stage::Idle(folder),
            epoch,
            last_ended_at: 0,
            for_space_at: NEVER,
            cancelled: Arc::default(),
            to_reopen: None,
        }
    }

    pub fn reopen_later(&mut self, logs: LoadedLogs) {
        (self.epoch, self.to_reopen) = (logs.position.epoch, Some(logs));
    }

    pub fn awaits_reopening(&self) -> bool {
        self.to_reopen.is_some()
    }

    /// `None` if there is nothing to reopen, or a job is running.
    pub fn reopen(&mut self) -> Option<Job> {
        let (logs, mut folder) = (self.to_reopen.clone()?, self.take_folder()?);
        Some(Box::new(move || {
            let log = folder.reopen(&logs);
            Done::Snapshot(folder, SnapshotStep::Reopened(log))
        }))
    }

    /// Abandons a snapshot that is between steps. Returns whether none is now under way.
    pub fn reset(&mut self) -> bool {
        let Some(folder) = self.take_folder() else { return false };
        (self.stage, self.to_reopen) = (Stage::Idle(folder), None);
        true
    }

    pub(super) fn take_folder(&mut self) -> Option<Folder> {
        match std::mem::replace(&mut self.stage, Stage::Working) {
            Stage::Idle(folder) | Stage::ReadyToSwitch(folder, _) => return Some(folder),
            running => self.stage = running,
        }
        None
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn due_at(&self, writer: &LogWriter, state: &impl StateMachine) -> MonotonicMs {
        let status = state.status();
        match &self.stage {
            Stage::Working => NEVER,
            Stage::ReadyToSwitch(..) => 0,
            Stage::Idle(_) if status.snapshot_requested || self.is_backup_next(writer, state) => 0,
            Stage::Idle(_) if self.awaits_reopening() => self.last_ended_at + REOPEN_RETRY_MS,
            Stage::Idle(_) if !writer.has_log() && state.commit().failure.is_none() => 0,
            Stage::Idle(_) if !writer.has_log() => retry_at(status, self.last_ended_at, true),
            Stage::Idle(_) if !state.config().persists() => NEVER,
            Stage::Idle(_) => {
                let has_outgrown = writer.is_healthy() && has_outgrown_snapshot(state);
                let is_refusing = status.is_disk_full() || !writer.is_healthy();
                let wanted_at = if has_outgrown { 0 } else { self.for_space_at };
                retry_at(status, self.last_ended_at, is_refusing).max(wanted_at)
            }
        }
    }

    /// Takes the next step if it is due, or else returns when to ask again.
    pub(super) fn advance(
        &mut self,
        writer: &mut LogWriter,
        state: &mut impl StateMachine,
        now: MonotonicMs,
        jobs: &mut Vec<Job>,
    ) -> MonotonicMs {
        let due_at = self.due_at(writer, state);
        if now < due_at {
            return due_at;
        }
        if state.is_mid_script() {
            return now + SCRIPT_POLL_MS;
        }
        writer.write(state, now);
        if self.is_backup_next(writer, state) {
            jobs.extend(self.back_up(writer, state));
            return now;
        } else if writer.is_healthy() {
            jobs.extend(self.step_with_log(writer, state, now));
        } else if self.awaits_reopening() && !state.status().snapshot_requested {
            jobs.extend(self.reopen());
        } else if !writer.is_syncing() {
            jobs.extend(self.start_over(writer, state, now));
        }
        NEVER
    }

    /// Just after persistence is turned on, it waits for the first snapshot.
    fn is_backup_next(&self, writer: &LogWriter, state: &impl StateMachine) -> bool {
        state.status().backup_requested.is_some()
            && matches!(self.stage, Stage::Idle(_))
            && (writer.has_log() || state.commit().failure.is_some())
    }

    fn back_up(&mut self, writer: &LogWriter, state: &mut impl StateMachine) -> Option<Job> {
        let name = state.status_mut().backup_requested.take()?;
        let Some(position) = writer.position() else {
            state
                .finish_backup(Err("no backup can be made while the log cannot be written".into()));
            return None;
        };
        let folder = self.take_folder()?;
        Some(Box::new(move || {
            let outcome = folder.back_up(&name, position);
            Done::Snapshot(folder, SnapshotStep::BackedUp(outcome))
        }))
    }

    fn step_with_log(
        &mut self,
        writer: &mut LogWriter,
        state: &mut impl StateMachine,
        now: MonotonicMs,
    ) -> Option<Job> {
        match std::mem::replace(&mut self.stage, Stage::Working) {
            Stage::Idle(mut folder) => {
                mark_started(state.status_mut(), now);
                Some(Box::new(move || {
                    let added = folder.add_log();
                    Done::Snapshot(folder, SnapshotStep::AddedLog(added))
                }))
            }
            Stage::ReadyToSwitch(mut folder, new_log) => {
                let (frozen, (position, replaced)) = (state.freeze(), writer.switch_to(new_log));
                let cancelled = Arc::clone(&self.cancelled);
                Some(Box::new(move || {
                    let size = folder.compact(frozen, position, &cancelled);
                    Done::Snapshot(folder, SnapshotStep::Compacted(size, replaced, position))
                }))
            }
            Stage::Working => None,
        }
    }

    /// No sync may be running, and no script.
    pub(super) fn start_over(
        &mut self,
        writer: &mut LogWriter,
        state: &mut impl StateMachine,
        now: MonotonicMs,
    ) -> Option<Job> {
        let mut folder = self.take_folder()?;
        writer.set_paused(true);
        mark_started(state.status_mut(), now);
        // A log, if there is one, has taken the record. Either way the snapshot includes it.
        if state.take_record(|_, _| ()).is_some() {
            // Logs that are still to be reopened would lack it.
            self.to_reopen = None;
        }
        let position = LogPosition { sequence: state.commit().sealed(), epoch: self.epoch };
        let frozen = state.freeze();
        Some(Box::new(move || {
            let started = folder.start_over(frozen, position);
            Done::Snapshot(folder, SnapshotStep::StartedOver(started, position))
        }))
    }

    pub(super) fn finish_step(
        &mut self,
        writer: &mut LogWriter,
        state: &mut impl StateMachine,
        (folder, step): (Folder, SnapshotStep),
        now: MonotonicMs,
    ) {
        writer.set_paused(false);
        folder.clear_snapshot_progress();
        let outcome = match step {
            SnapshotStep::Reopened(log) => {
                (self.stage, self.last_ended_at) = (Stage::Idle(folder), now);
                return self.finish_reopening(writer, state, log);
            }
            SnapshotStep::BackedUp(outcome) => {
                self.stage = Stage::Idle(folder);
                return state.finish_backup(outcome.map_err(|error| error.to_string()));
            }
            SnapshotStep::AddedLog(Ok(log)) => {
                self.stage = Stage::ReadyToSwitch(folder, log);
                return;
            }
            SnapshotStep::AddedLog(Err(cause)) => Err(cause),
            SnapshotStep::Compacted(Ok(size), replaced, position) => {
                writer.subtract_bytes(replaced);
                Ok((size, position))
            }
            SnapshotStep::Compacted(Err(error), ..) => Err(error.cause),
            SnapshotStep::StartedOver(Ok((log, size)), position) => {
                self.to_reopen = None;
                writer.replace_log(Some(Log::new(log, position)));
                resume_writes(state);
                Ok((size, position))
            }
            SnapshotStep::StartedOver(Err(error), _) => {
                if error.may_have_committed {
                    self.to_reopen = None;
                }
                if error.may_have_committed || !writer.has_log() {
                    // The next start may not read the old log.
                    writer.replace_log(None);
                    refuse_writes(state, error.cause.to_string());
                }
                Err(error.cause)
            }
        };
        self.stage = Stage::Idle(folder);
        self.last_ended_at = now;
        mark_ended(state.status_mut(), outcome, now);
    }

    fn finish_reopening(
        &mut self,
        writer: &mut LogWriter,
        state: &mut impl StateMachine,
        outcome: Result<Log, StorageError>,
    ) {
        match outcome {
            Ok(log) => {
                writer.replace_log(Some(log));
                resume_writes(state);
            }
            Err(error) if error.lack_of_space().is_some() => return,
            // A snapshot of what is in memory takes the logs' place.
            Err(error) => refuse_writes(state, error.to_string()),
        }
        self.to_reopen = None;
    }
}

/// The earliest time for the next snapshot, if the last ones have failed.
pub(super) fn retry_at(status: &Status, last_ended_at: MonotonicMs, is_refusing: bool) -> u64 {
    let most = if is_refusing { DOUBLINGS_WHILE_REFUSING_WRITES } else { DOUBLINGS };
    let doublings = status.snapshot_failures.checked_sub(1);
    doublings.map_or(0, |doublings| last_ended_at + (1000 << doublings.min(most)))
}

/// Redis's rule, over the snapshot and the logs together.
pub(super) fn has_outgrown_snapshot(state: &impl StateMachine) -> bool {
    let (status, config) = (state.status(), state.config());
    let (snapshot, logs) = (status.snapshot_bytes, status.log_bytes);
    let percentage = config.auto_aof_rewrite_percentage;
    percentage > 0
        && snapshot + logs > config.auto_aof_rewrite_min_size
        && logs * 100 >= snapshot.saturating_mul(percentage)
        // The files' own headers must not set off one snapshot after another.
        && state.commit().sealed() > status.snapshot_sequence
}

pub(super) fn mark_started(status: &mut Status, now: MonotonicMs) {
    status.snapshot_requested = false;
    if status.snapshot_started.is_none() {
        status.snapshot_started = Some(now);
        status.snapshots += 1;
    }
}

pub(super) fn mark_ended(
    status: &mut Status,
    outcome: Result<(u64, LogPosition), StorageError>,
    now: MonotonicMs,
) {
    let took = status.snapshot_started.take().map_or(0, |started| now - started);
    status.last_snapshot_ms = Some(took);
    match outcome {
        Ok((size, position)) => {
            (status.snapshot_bytes, status.snapshot_sequence) = (size, position.sequence);
            status.snapshot_failures = 0;
            tracing::info!("Wrote a snapshot of {size} bytes in {took} ms");
        }
        Err(cause) => {
            status.snapshot_failures += 1;
            tracing::warn!("The snapshot was not finished: {cause}");
        }
    }
}
