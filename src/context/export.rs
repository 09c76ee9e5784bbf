//! The RDB files that commands have asked for, and the clients that wait for them.

use std::collections::VecDeque;

use super::{CommandError, Context, Outcome};
use crate::base::time::{MonotonicMs, UnixMs};
use crate::client::{Client, ClientId, Closing, ReplyMode};
use crate::keyspace::Frozen;
use crate::rdb::Loaded;

const IN_PROGRESS: CommandError = CommandError::fixed("ERR Background save already in progress");

pub enum ExportJob {
    Save(ExportData, Waiter),
    /// `None` inside a transaction: the data is taken after it, so that the file has all of it or
    /// none.
    BackgroundSave(Option<ExportData>),
    /// `force` stops the server even if the save fails.
    SaveAndStop {
        waiter: Waiter,
        force: bool,
    },
    Send(ExportData, Waiter),
}

/// The data at one instant.
pub struct ExportData {
    pub data: Frozen,
    pub taken_at: UnixMs,
    pub changes: u64,
    /// The newest record that it may hold.
    pub sequence: u64,
    /// On a node of a group, its [`Raft::epoch`](super::raft::Raft::epoch) then.
    pub epoch: u64,
}

impl ExportData {
    pub fn of(cx: &Context) -> Self {
        Self {
            data: cx.freeze(),
            taken_at: cx.db.now(),
            changes: cx.db.changes(),
            sequence: cx.db.commit.sealed(),
            epoch: cx.raft.as_ref().map_or(0, |raft| raft.epoch),
        }
    }
}

/// A client whose commands wait for a job. It may have disconnected by the time the job ends.
pub struct Waiter {
    pub id: ClientId,
    serial: u64,
    wants_reply: bool,
}

impl Waiter {
    pub fn caller(cx: &mut Context) -> Self {
        cx.client_mut().export.is_waiting = true;
        let wants_reply = cx.client().reply_mode == ReplyMode::On;
        Self { id: cx.caller(), serial: cx.client().serial, wants_reply }
    }

    pub fn client<'a>(&self, cx: &'a mut Context) -> Option<&'a mut Client> {
        let client = cx.clients.get_mut(self.id)?;
        (client.serial == self.serial && client.closing == Closing::No).then_some(client)
    }

    pub fn answer(self, cx: &mut Context, outcome: Outcome) {
        let Some(client) = self.client(cx) else { return };
        client.export.is_waiting = false;
        match outcome {
            _ if !self.wants_reply => {}
            Ok(()) => client.output.reply.ok(),
            Err(error) => client.output.reply.error(error.line()),
        }
        cx.clients.wake(self.id);
    }
}

#[derive(Default)]
pub struct Exports {
    /// The jobs that the I/O layer has not yet taken.
    pub jobs: VecDeque<ExportJob>,
    pub transfers: usize,
    /// What the import at start found.
    pub loaded: Loaded,
    /// How many changes the last file holds.
    pub saved_changes: u64,
    pub next_dump_warning_at: MonotonicMs,
    pub saved_at: UnixMs,
    pub started: u64,
    pub failures_in_a_row: u64,
    pub background_since: Option<MonotonicMs>,
    pub last_background_seconds: Option<u64>,
}

impl Exports {
    pub fn new(now: UnixMs) -> Self {
        Self { saved_at: now, ..Self::default() }
    }

    /// Records the end of a save. `changes` is the export's change count, or `None` if it failed.
    pub fn note_end(&mut self, changes: Option<u64>, now: UnixMs) {
        match changes {
            Some(changes) => {
                (self.saved_changes, self.saved_at, self.failures_in_a_row) = (changes, now, 0);
            }
            None => self.failures_in_a_row += 1,
        }
    }

    pub fn note_background_end(&mut self, now: MonotonicMs) {
        self.last_background_seconds = self.background_seconds(now);
        self.background_since = None;
    }

    pub fn background_seconds(&self, now: MonotonicMs) -> Option<u64> {
        self.background_since.map(|since| now.saturating_sub(since) / 1000)
    }

    pub fn admit(&mut self) -> Outcome {
        if self.background_since.is_some() {
            return Err(IN_PROGRESS);
        }
        self.started += 1;
        Ok(())
    }
}
