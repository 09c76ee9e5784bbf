//! The writes that wait for the disk, and the job that makes them in order.
//!
//! The first write to find no job running starts one. It takes all that is queued, syncs once, and
//! calls back from its own thread, until the queue is empty.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, MutexGuard};

use openraft::storage::IOFlushed;
use tokio::sync::oneshot;

use super::recent::end_after;
use super::{RaftLog, State, encode};
use crate::replication::types::{Entry, LogId, Types, Vote};
use crate::storage::StorageError;
use crate::storage::raft_log::Writer;

/// Removes the files that a purge has left.
type Cleanup = Box<dyn FnOnce() + Send>;

pub enum Write {
    Append(Vec<Entry>),
    Vote(Vote),
    /// From this index on.
    Truncate(u64),
    Purge(LogId),
}

pub enum Waiter {
    Raft(IOFlushed<Types>),
    Caller(oneshot::Sender<io::Result<Vec<Cleanup>>>),
}

pub struct Queue {
    writes: Vec<Write>,
    waiters: Vec<Waiter>,
    disk: DiskState,
}

enum DiskState {
    Idle(Box<Writer>),
    /// A job has the writer.
    Busy,
    Failed(Failure),
}

#[derive(Clone)]
struct Failure(io::ErrorKind, Arc<str>);

impl Failure {
    fn error(&self) -> io::Error {
        io::Error::new(self.0, &*self.1)
    }
}

impl Queue {
    pub fn new(writer: Writer) -> Self {
        Self { writes: Vec::new(), waiters: Vec::new(), disk: DiskState::Idle(Box::new(writer)) }
    }
}

impl Waiter {
    fn finish(self, outcome: Result<(), &Failure>, cleanups: &mut Vec<Cleanup>) {
        let outcome = outcome.map_err(Failure::error);
        match self {
            Self::Raft(callback) => callback.io_completed(outcome),
            Self::Caller(caller) => drop(caller.send(outcome.map(|()| std::mem::take(cleanups)))),
        }
    }
}

impl RaftLog {
    /// Takes the guard under which the write was made in memory, so that both have one order.
    pub(super) fn submit(&self, mut state: MutexGuard<State>, write: Write, waiter: Waiter) {
        let queue = &mut state.queue;
        if let DiskState::Failed(failure) = &queue.disk {
            return waiter.finish(Err(failure), &mut Vec::new());
        }
        queue.writes.push(write);
        queue.waiters.push(waiter);
        if let DiskState::Idle(writer) = std::mem::replace(&mut queue.disk, DiskState::Busy) {
            drop(state);
            let log = self.clone();
            self.0.platform.spawn_blocking(Box::new(move || log.drain(writer)));
        }
    }

    /// Submits a write, and returns a future that ends once it is on disk.
    pub(super) fn write(
        &self,
        state: MutexGuard<State>,
        write: Write,
    ) -> impl Future<Output = io::Result<()>> + Send + use<> {
        let ((caller, outcome), platform) = (oneshot::channel(), Arc::clone(&self.0.platform));
        self.submit(state, write, Waiter::Caller(caller));
        async move {
            let cleanups =
                outcome.await.map_err(|_| io::Error::other("the node is stopping"))??;
            cleanups.into_iter().for_each(|cleanup| platform.spawn_blocking(cleanup));
            Ok(())
        }
    }

    fn drain(&self, mut writer: Box<Writer>) {
        let (mut writes, mut waiters, mut cleanups) = (Vec::new(), Vec::new(), Vec::new());
        let failure = loop {
            let mut state = self.state();
            if state.queue.writes.is_empty() {
                state.queue.disk = DiskState::Idle(writer);
                return;
            }
            std::mem::swap(&mut writes, &mut state.queue.writes);
            std::mem::swap(&mut waiters, &mut state.queue.waiters);
            let (end, removals) = (state.recent.held().end, state.removals);
            drop(state);

            if let Err(failure) = attempt(|| write_all(&mut writer, &mut writes, &mut cleanups)) {
                break failure;
            }
            waiters.drain(..).for_each(|waiter| waiter.finish(Ok(()), &mut cleanups));
            if let Err(failure) = attempt(|| writer.tidy()) {
                break failure;
            }
            let mut state = self.state();
            // After a truncation the same indexes may name entries that are still queued.
            if state.removals == removals {
                state.recent.evict(end);
            }
        };
        let mut state = self.state();
        state.queue.disk = DiskState::Failed(failure.clone());
        state.queue.writes.clear();
        waiters.append(&mut state.queue.waiters);
        drop(state);
        waiters.into_iter().for_each(|waiter| waiter.finish(Err(&failure), &mut cleanups));
    }
}

fn write_all(
    writer: &mut Writer,
    writes: &mut Vec<Write>,
    cleanups: &mut Vec<Cleanup>,
) -> Result<(), StorageError> {
    for write in writes.drain(..) {
        match write {
            Write::Append(entries) => entries.iter().try_for_each(|entry| {
                writer.append(entry.log_id.index, |buffer| {
                    postcard::to_io(entry, buffer).expect("it has only plain data");
                })
            })?,
            Write::Vote(vote) => writer.save_vote(encode(&vote))?,
            Write::Truncate(index) => writer.truncate(index)?,
            Write::Purge(last) => {
                cleanups.push(Box::new(writer.purge(end_after(Some(last)), encode(&last))?));
            }
        }
    }
    writer.sync()
}

/// Nobody awaits the job, so a panic must reach the waiters as an error.
fn attempt(work: impl FnOnce() -> Result<(), StorageError>) -> Result<(), Failure> {
    let error = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error,
        Err(_) => return Err(Failure(io::ErrorKind::Other, "the log's writer panicked".into())),
    };
    let kind = match &error {
        StorageError::Io { cause, .. } => cause.kind(),
        _ => io::ErrorKind::InvalidData,
    };
    Err(Failure(kind, error.to_string().into()))
}
