//! Decides when the log is written and synced, and moves the commit watermark. It is told the
//! time and hands slow work out as jobs, so the crash simulation runs it as the server does.

use std::io;
use std::time::Instant;

use super::snapshots::{SnapshotStep, Snapshots};
use crate::config::Fsync;
use crate::engine::Engine;
use crate::storage::{Folder, Log};
use crate::time::MonotonicMs;

const WRITE_RETRY_MS: u64 = 100;
/// About when the kernel would write the pages out anyway. Without any sync, no damage could be
/// told from a torn tail.
const LAZY_SYNC_MS: u64 = 30_000;
pub(super) const NEVER: MonotonicMs = MonotonicMs::MAX;

/// Work for another thread, whose result goes to [`Driver::finish`].
pub type Job = Box<dyn FnOnce() -> Done + Send>;

pub enum Done {
    Sync(io::Result<u64>),
    Snapshot(Folder, SnapshotStep),
}

pub struct Driver {
    /// `None` while nothing persists, and when only a fresh snapshot can make the folder good.
    pub(super) log: Option<Log>,
    pub(super) snapshots: Snapshots,
    pub(super) is_syncing: bool,
    last_sync_at: Option<MonotonicMs>,
    retry_write_at: MonotonicMs,
    /// For the caller to start.
    pub jobs: Vec<Job>,
}

impl Driver {
    pub fn new(folder: Folder, log: Option<Log>) -> Self {
        let snapshots = Snapshots::new(folder, log.as_ref().map_or(1, |log| log.position().epoch));
        Self {
            log,
            snapshots,
            is_syncing: false,
            last_sync_at: None,
            retry_write_at: 0,
            jobs: Vec::new(),
        }
    }

    /// Does what is due, and gives when it next needs a turn if nothing else happens.
    pub fn turn(&mut self, engine: &mut Engine, now: MonotonicMs) -> MonotonicMs {
        engine.cx.db.commit.needs_attention = false;
        if !engine.cx.db.is_recording() || self.stop_if_asked(engine) {
            return NEVER;
        }
        // Replies that wait for the next sync gain nothing from an early write.
        if !(self.is_syncing && replies_wait_for_sync(engine)) {
            self.write(engine, now);
        }
        let snapshot_at = self.advance_snapshot(engine, now);
        let sync_at = self.sync_if_due(engine, now);
        self.publish(engine);
        let is_stuck = engine.cx.log.queued_bytes > 0 && !self.snapshots.is_starting_over();
        let retry_at = if is_stuck && !self.is_syncing { self.retry_write_at } else { NEVER };
        snapshot_at.min(sync_at).min(retry_at)
    }

    /// A turn must follow.
    pub fn finish(&mut self, engine: &mut Engine, done: Done, now: MonotonicMs) {
        match done {
            Done::Sync(outcome) => self.finish_sync(engine, outcome, now),
            Done::Snapshot(folder, step) => self.finish_snapshot_step(engine, folder, step, now),
        }
        self.publish(engine);
    }

    /// Puts everything on disk, on this thread. No job may be running.
    pub fn close(&mut self, engine: &mut Engine, now: MonotonicMs) -> Result<(), String> {
        if !engine.cx.db.is_recording() {
            return Ok(());
        }
        self.retry_write_at = now;
        self.write(engine, now);
        // The second sync is for the record that vouches for the first.
        for _ in 0..2 {
            self.begin_sync(engine, now);
            self.run_jobs_here(engine, now);
        }
        if self.log.is_none() && engine.cx.busy.is_none() {
            self.start_over(engine, now);
            self.run_jobs_here(engine, now);
        }
        match &engine.cx.db.commit.failure {
            Some(cause) => Err(format!("stopped while the log could not be written: {cause}")),
            None => Ok(()),
        }
    }

    fn run_jobs_here(&mut self, engine: &mut Engine, now: MonotonicMs) {
        while let Some(job) = self.jobs.pop() {
            self.finish(engine, job(), now);
        }
    }

    /// After `CONFIG SET` has turned persistence off, and what came before it is on disk.
    fn stop_if_asked(&mut self, engine: &mut Engine) -> bool {
        let commit = &engine.cx.db.commit;
        let is_settled = commit.synced >= commit.sync_demanded || commit.failure.is_some();
        if engine.cx.config.persists() || !is_settled || self.is_syncing || !self.snapshots.reset()
        {
            return false;
        }
        self.log = None;
        engine.cx.db.stop_recording();
        engine.commit_through(engine.cx.db.commit.sealed());
        let status = &mut engine.cx.log;
        (status.snapshot_requested, status.snapshot_started, status.queued_bytes) =
            (false, None, 0);
        tracing::warn!("Persistence is off: the data folder keeps the state as of now");
        true
    }

    /// Gives the log the next record, or else tries again what a failed write left.
    pub(super) fn write(&mut self, engine: &mut Engine, now: MonotonicMs) {
        let Some(log) = self.log.as_mut().filter(|_| !self.snapshots.is_starting_over()) else {
            return;
        };
        let outcome = match engine.cx.db.take_record(|sequence, bytes| log.append(sequence, bytes))
        {
            Some(outcome) => outcome,
            None if log.queued_bytes() > 0 && now >= self.retry_write_at => log.write_queue(),
            None => return,
        };
        match outcome {
            Ok(()) => resume_writes(engine),
            Err(error) => self.fail_write(engine, &error, now),
        }
    }

    fn fail_write(&mut self, engine: &mut Engine, error: &io::Error, now: MonotonicMs) {
        self.retry_write_at = now + WRITE_RETRY_MS;
        self.publish(engine);
        refuse_writes(engine, error.to_string());
    }

    /// Gives when the next sync is due.
    fn sync_if_due(&mut self, engine: &mut Engine, now: MonotonicMs) -> MonotonicMs {
        let Some(log) = &self.log else { return NEVER };
        let is_clean = log.written() == log.synced() && !log.has_retired_files();
        if is_clean || self.is_syncing || self.snapshots.is_starting_over() {
            return NEVER;
        }
        let interval = match engine.cx.config.appendfsync {
            _ if replies_wait_for_sync(engine) || log.has_retired_files() => 0,
            Fsync::No => LAZY_SYNC_MS,
            Fsync::Always | Fsync::EverySec => 1000,
        };
        let due_at = self.last_sync_at.map_or(now, |last| last + interval);
        if now < due_at {
            return due_at;
        }
        self.begin_sync(engine, now);
        NEVER
    }

    fn begin_sync(&mut self, engine: &Engine, now: MonotonicMs) {
        let Some(log) = &mut self.log else { return };
        (self.is_syncing, self.last_sync_at) = (true, Some(now));
        let (sync, times) = (log.begin_sync(), engine.cx.log.fsync_seconds.clone());
        self.jobs.push(Box::new(move || {
            let started = Instant::now();
            let outcome = sync.run();
            times.observe(started.elapsed().as_secs_f64());
            Done::Sync(outcome)
        }));
    }

    fn finish_sync(&mut self, engine: &mut Engine, outcome: io::Result<u64>, now: MonotonicMs) {
        self.is_syncing = false;
        let Some(log) = &mut self.log else { return };
        match outcome {
            Ok(through) => {
                log.mark_synced(through);
                // A record that is ready to be written will vouch for this sync.
                if !engine.cx.db.commit.has_record()
                    && let Err(error) = log.vouch()
                {
                    self.fail_write(engine, &error, now);
                }
            }
            Err(error) => {
                self.log = None;
                refuse_writes(engine, format!("fsync failed: {error}"));
            }
        }
    }

    /// Lets go the replies that are now safe, and brings the status up to date.
    fn publish(&self, engine: &mut Engine) {
        engine.cx.log.is_syncing = self.is_syncing;
        engine.cx.log.queued_bytes = self.log.as_ref().map_or(0, Log::queued_bytes);
        let Some(log) = &self.log else { return };
        engine.cx.log.log_bytes = log.bytes;
        engine.cx.db.commit.synced = log.synced();
        let safe = if replies_wait_for_sync(engine) { log.synced() } else { log.written() };
        if safe > engine.cx.db.commit.watermark {
            engine.commit_through(safe);
        }
    }
}

fn replies_wait_for_sync(engine: &Engine) -> bool {
    let commit = &engine.cx.db.commit;
    engine.cx.config.appendfsync == Fsync::Always || commit.synced < commit.sync_demanded
}

pub(super) fn refuse_writes(engine: &mut Engine, cause: String) {
    if engine.cx.db.commit.failure.as_ref() != Some(&cause) {
        tracing::error!("Refusing writes until the log can be written: {cause}");
    }
    engine.fail_commits(cause);
}

pub(super) fn resume_writes(engine: &mut Engine) {
    if engine.cx.db.commit.failure.take().is_some() {
        tracing::warn!("The log can be written again, and writes are accepted");
    }
}
