//! Decides when the log is written and synced, and moves the commit watermark.

use std::io;

use super::{Done, Job, NEVER, StateMachine};
use crate::base::time::MonotonicMs;
use crate::config::Fsync;
use crate::storage::{Log, LogPosition, NewLog};

const WRITE_RETRY_MS: u64 = 100;

/// About when the kernel would write the pages out anyway. Without any sync, no damage could be
/// told from a torn tail.
const LAZY_SYNC_MS: u64 = 30_000;

#[derive(Default)]
pub(super) struct LogWriter {
    /// `None` while nothing persists, and when only a fresh snapshot can make the folder good.
    log: Option<Log>,
    /// The folder is starting over from a snapshot, and later records wait for its new log.
    is_paused: bool,
    is_syncing: bool,
    last_sync_at: Option<MonotonicMs>,
    retry_write_at: MonotonicMs,
}

impl LogWriter {
    pub fn new(log: Option<Log>) -> Self {
        Self { log, ..Self::default() }
    }

    pub fn has_log(&self) -> bool {
        self.log.is_some()
    }

    /// Whether there is a log, and it has written every record that it was given.
    pub fn is_healthy(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.queued_bytes() == 0)
    }

    /// Where the log ends, if it is healthy.
    pub fn position(&self) -> Option<LogPosition> {
        self.log.as_ref().filter(|_| self.is_healthy()).map(Log::position)
    }

    pub fn log_bytes(&self) -> Option<u64> {
        self.log.as_ref().map(|log| log.bytes)
    }

    pub fn is_syncing(&self) -> bool {
        self.is_syncing
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    pub fn replace_log(&mut self, log: Option<Log>) {
        self.log = log;
    }

    /// Continues in a new file. Returns where the old ones end, and their size. The log must be healthy.
    pub fn switch_to(&mut self, new_log: NewLog) -> (LogPosition, u64) {
        let log = self.log.as_mut().expect("a healthy log exists");
        let end = (log.position(), log.bytes);
        log.switch_to(new_log);
        end
    }

    /// A snapshot has replaced this many bytes of old files.
    pub fn subtract_bytes(&mut self, replaced: u64) {
        if let Some(log) = &mut self.log {
            log.bytes -= replaced;
        }
    }

    /// Replies that wait for the next sync gain nothing from an early write.
    pub fn write_unless_awaiting_sync(&mut self, state: &mut impl StateMachine, now: MonotonicMs) {
        if !(self.is_syncing && replies_wait_for_sync(state)) {
            self.write(state, now);
        }
    }

    /// As [`Self::write`], without waiting out the delay after a failure.
    pub fn flush(&mut self, state: &mut impl StateMachine, now: MonotonicMs) {
        self.retry_write_at = now;
        self.write(state, now);
    }

    /// Appends the next record, or else retries what a failed write left.
    pub fn write(&mut self, state: &mut impl StateMachine, now: MonotonicMs) {
        let Some(log) = self.log.as_mut().filter(|_| !self.is_paused) else { return };
        let outcome = match state.take_record(|sequence, bytes| log.append(sequence, bytes)) {
            Some(outcome) => outcome,
            None if log.queued_bytes() > 0 && now >= self.retry_write_at => log.write_queue(),
            None => return,
        };
        match outcome {
            Ok(()) => resume_writes(state),
            Err(error) => self.fail_write(state, &error, now),
        }
    }

    fn fail_write(&mut self, state: &mut impl StateMachine, error: &io::Error, now: MonotonicMs) {
        self.retry_write_at = now + WRITE_RETRY_MS;
        self.publish(state);
        refuse_writes(state, error.to_string());
    }

    /// When a failed write is to be tried again.
    pub fn retry_at(&self) -> MonotonicMs {
        let is_stuck = self.has_log() && !self.is_healthy();
        if is_stuck && !self.is_paused && !self.is_syncing { self.retry_write_at } else { NEVER }
    }

    /// When the next sync is due.
    pub fn sync_at(&self, state: &impl StateMachine) -> MonotonicMs {
        let Some(log) = &self.log else { return NEVER };
        let is_clean = log.written() == log.synced() && !log.has_retired_files();
        if is_clean || self.is_syncing || self.is_paused {
            return NEVER;
        }
        let interval = match state.config().appendfsync {
            _ if state.commit().is_sync_awaited() || log.has_retired_files() => 0,
            Fsync::Always => 0,
            Fsync::No => LAZY_SYNC_MS,
            Fsync::EverySec => 1000,
        };
        self.last_sync_at.map_or(0, |last| last + interval)
    }

    pub fn begin_sync(&mut self, state: &impl StateMachine, now: MonotonicMs) -> Option<Job> {
        let (sync, times) = (self.log.as_mut()?.begin_sync(), state.status().fsync_seconds.clone());
        let stopwatch = state.stopwatch();
        (self.is_syncing, self.last_sync_at) = (true, Some(now));
        Some(Box::new(move || {
            let started = stopwatch();
            let outcome = sync.run();
            times.observe(stopwatch().saturating_sub(started) as f64 / 1e9);
            Done::Sync(outcome)
        }))
    }

    pub fn finish_sync(
        &mut self,
        state: &mut impl StateMachine,
        outcome: io::Result<u64>,
        now: MonotonicMs,
    ) {
        self.is_syncing = false;
        let Some(log) = &mut self.log else { return };
        match outcome {
            Ok(through) => {
                log.mark_synced(through);
                // A record that is ready to be written will itself name this sync.
                if !state.commit().has_record()
                    && let Err(error) = log.write_sync_marker()
                {
                    self.fail_write(state, &error, now);
                }
            }
            Err(error) => {
                self.log = None;
                refuse_writes(state, format!("fsync failed: {error}"));
            }
        }
    }

    /// Releases the replies that are now safe, and brings the status up to date.
    pub fn publish(&self, state: &mut impl StateMachine) {
        let status = state.status_mut();
        status.is_syncing = self.is_syncing;
        status.queued_bytes = self.log.as_ref().map_or(0, Log::queued_bytes);
        let Some(log) = &self.log else { return };
        status.log_bytes = log.bytes;
        state.mark_synced(log.synced());
        let safe = if replies_wait_for_sync(state) { log.synced() } else { log.written() };
        if safe > state.commit().watermark {
            state.commit_through(safe);
        }
    }
}

fn replies_wait_for_sync(state: &impl StateMachine) -> bool {
    let commit = state.commit();
    state.config().appendfsync == Fsync::Always || commit.synced < commit.sync_demanded
}

pub(super) fn refuse_writes(state: &mut impl StateMachine, cause: String) {
    if state.commit().failure.as_ref() != Some(&cause) {
        tracing::error!("Refusing writes until the log can be written: {cause}");
    }
    state.fail_commits(cause);
}

pub(super) fn resume_writes(state: &mut impl StateMachine) {
    if state.commit().failure.is_some() {
        state.resume_commits();
        tracing::warn!("The log can be written again, and writes are accepted");
    }
}
