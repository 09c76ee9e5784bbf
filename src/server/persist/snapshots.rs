//! When snapshots start, and their steps.
//!
//! With a healthy log, a job adds a new log, the executor switches to it and freezes the keyspace
//! in one turn, and a second job writes the snapshot. No client waits.
//!
//! Without one (persistence just turned on, a failed sync, a full disk), a single job starts the
//! folder over from the frozen keyspace, and later records wait for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::driver::{Done, Driver, NEVER, refuse_writes, resume_writes};
use crate::command::Context;
use crate::engine::Engine;
use crate::storage::{Folder, Log, NewLog, Position, SnapshotError, StorageError};
use crate::time::MonotonicMs;

/// How often to look whether a long script has ended.
const SCRIPT_POLL_MS: u64 = 10;
/// The wait after a failure starts at a second, and doubles at most this often.
const DOUBLINGS_WHILE_REFUSING_WRITES: u32 = 4;
const DOUBLINGS: u32 = 10;

pub enum SnapshotStep {
    AddedLog(Result<NewLog, StorageError>),
    /// With the size of the logs that the snapshot replaces.
    Compacted(Result<u64, SnapshotError>, u64, Position),
    StartedOver(Result<(NewLog, u64), SnapshotError>, Position),
}

/// A running job holds the folder.
enum Stage {
    Idle(Folder),
    ReadyToSwitch(Folder, NewLog),
    Working,
    StartingOver,
}

pub struct Snapshots {
    stage: Stage,
    epoch: u32,
    last_ended_at: MonotonicMs,
    cancelled: Arc<AtomicBool>,
}

impl Snapshots {
    pub fn new(folder: Folder, epoch: u32) -> Self {
        Self { stage: Stage::Idle(folder), epoch, last_ended_at: 0, cancelled: Arc::default() }
    }

    pub fn is_starting_over(&self) -> bool {
        matches!(self.stage, Stage::StartingOver)
    }

    /// Gives up a snapshot that is between steps. Gives whether none is now under way.
    pub fn reset(&mut self) -> bool {
        self.take_folder().map(|folder| self.stage = Stage::Idle(folder)).is_some()
    }

    fn take_folder(&mut self) -> Option<Folder> {
        match std::mem::replace(&mut self.stage, Stage::Working) {
            Stage::Idle(folder) | Stage::ReadyToSwitch(folder, _) => return Some(folder),
            running => self.stage = running,
        }
        None
    }

    fn retry_at(&self, cx: &Context, most_doublings: u32) -> MonotonicMs {
        let doublings = cx.log.snapshot_failures.checked_sub(1);
        doublings
            .map_or(0, |doublings| self.last_ended_at + (1000 << doublings.min(most_doublings)))
    }
}

/// Redis's rule, over the snapshot and the logs together.
fn has_outgrown_snapshot(cx: &Context) -> bool {
    let (snapshot, logs) = (cx.log.snapshot_bytes, cx.log.log_bytes);
    let percentage = cx.config.auto_aof_rewrite_percentage;
    percentage > 0
        && snapshot + logs > cx.config.auto_aof_rewrite_min_size
        && logs * 100 >= snapshot.saturating_mul(percentage)
        // The files' own headers must not set off one snapshot after another.
        && cx.db.commit.sealed() > cx.log.snapshot_sequence
}

impl Driver {
    /// Makes a snapshot that the log does not depend on end soon.
    pub fn cancel_snapshot(&self) {
        self.snapshots.cancelled.store(true, Ordering::Relaxed);
    }

    /// Takes the next step if it is due, or else gives when to ask again.
    pub(super) fn advance_snapshot(
        &mut self,
        engine: &mut Engine,
        now: MonotonicMs,
    ) -> MonotonicMs {
        let cx = &*engine.cx;
        let is_healthy = self.log.as_ref().is_some_and(|log| log.queued_bytes() == 0);
        let due_at = match &self.snapshots.stage {
            Stage::Working | Stage::StartingOver => NEVER,
            Stage::ReadyToSwitch(..) => now,
            Stage::Idle(_) if cx.log.snapshot_requested => now,
            Stage::Idle(_) if self.log.is_none() && cx.db.commit.failure.is_none() => now,
            Stage::Idle(_) if self.log.is_none() => {
                self.snapshots.retry_at(cx, DOUBLINGS_WHILE_REFUSING_WRITES)
            }
            Stage::Idle(_) if is_healthy && cx.config.persists() && has_outgrown_snapshot(cx) => {
                self.snapshots.retry_at(cx, DOUBLINGS)
            }
            Stage::Idle(_) => NEVER,
        };
        if now < due_at {
            return due_at;
        }
        if cx.busy.is_some() {
            // The keyspace holds half a script.
            return now + SCRIPT_POLL_MS;
        }
        self.write(engine, now);
        if self.log.as_ref().is_some_and(|log| log.queued_bytes() == 0) {
            self.step_with_log(engine, now);
        } else if !self.is_syncing {
            self.start_over(engine, now);
        }
        NEVER
    }

    fn step_with_log(&mut self, engine: &mut Engine, now: MonotonicMs) {
        let Some(log) = &mut self.log else { return };
        match std::mem::replace(&mut self.snapshots.stage, Stage::Working) {
            Stage::Idle(mut folder) => {
                mark_started(&mut engine.cx, now);
                self.jobs.push(Box::new(move || {
                    let added = folder.add_log();
                    Done::Snapshot(folder, SnapshotStep::AddedLog(added))
                }));
            }
            Stage::ReadyToSwitch(mut folder, new_log) => {
                let (state, position, replaced) =
                    (engine.cx.db.freeze(), log.position(), log.bytes);
                log.switch_to(new_log);
                let cancelled = Arc::clone(&self.snapshots.cancelled);
                self.jobs.push(Box::new(move || {
                    let size = folder.compact(state, position, &cancelled);
                    Done::Snapshot(folder, SnapshotStep::Compacted(size, replaced, position))
                }));
            }
            running => self.snapshots.stage = running,
        }
    }

    /// No sync may be running, and no script.
    pub(super) fn start_over(&mut self, engine: &mut Engine, now: MonotonicMs) {
        let Some(mut folder) = self.snapshots.take_folder() else { return };
        self.snapshots.stage = Stage::StartingOver;
        mark_started(&mut engine.cx, now);
        // A log, if there is one, has taken the record. Either way the snapshot includes it.
        engine.cx.db.take_record(|_, _| ());
        let position =
            Position { sequence: engine.cx.db.commit.sealed(), epoch: self.snapshots.epoch };
        let state = engine.cx.db.freeze();
        self.jobs.push(Box::new(move || {
            let started = folder.start_over(state, position);
            Done::Snapshot(folder, SnapshotStep::StartedOver(started, position))
        }));
    }

    pub(super) fn finish_snapshot_step(
        &mut self,
        engine: &mut Engine,
        folder: Folder,
        step: SnapshotStep,
        now: MonotonicMs,
    ) {
        let outcome = match step {
            SnapshotStep::AddedLog(Ok(log)) => {
                self.snapshots.stage = Stage::ReadyToSwitch(folder, log);
                return;
            }
            SnapshotStep::AddedLog(Err(cause)) => Err(cause),
            SnapshotStep::Compacted(Ok(size), replaced, position) => {
                self.log.iter_mut().for_each(|log| log.bytes -= replaced);
                Ok((size, position))
            }
            SnapshotStep::Compacted(Err(error), ..) => Err(error.cause),
            SnapshotStep::StartedOver(Ok((log, size)), position) => {
                self.log = Some(Log::new(log, position));
                resume_writes(engine);
                Ok((size, position))
            }
            SnapshotStep::StartedOver(Err(error), _) => {
                if error.may_have_committed || self.log.is_none() {
                    // The next start may not read the old log.
                    self.log = None;
                    refuse_writes(engine, error.cause.to_string());
                }
                Err(error.cause)
            }
        };
        self.snapshots.stage = Stage::Idle(folder);
        self.snapshots.last_ended_at = now;
        mark_ended(&mut engine.cx, outcome, now);
    }
}

fn mark_started(cx: &mut Context, now: MonotonicMs) {
    cx.log.snapshot_requested = false;
    if cx.log.snapshot_started.is_none() {
        cx.log.snapshot_started = Some(now);
        cx.log.snapshots += 1;
    }
}

fn mark_ended(cx: &mut Context, outcome: Result<(u64, Position), StorageError>, now: MonotonicMs) {
    let status = &mut cx.log;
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
