//! The commands that write Redis's RDB files. Each leaves a [`Job`] for the I/O layer.

use std::collections::VecDeque;

use super::info::Fields;
use super::prelude::*;
use crate::client::{Client, ClientId, Closing, ReplyMode};
use crate::keyspace::Frozen;
use crate::limits::MAX_RDB_TRANSFERS;
use crate::rdb::Loaded;
use crate::time::{MonotonicMs, UnixMs};

pub const COMMANDS: &[Command] = &[
    Command::new("save", 1, save)
        .flags(&[Admin, NoScript, NoAsyncLoading, NoMulti])
        .doc("", "Writes an RDB file that Redis can load, and answers once it is on disk."),
    Command::new("bgsave", -1, bgsave)
        .flags(&[Admin, NoScript, NoAsyncLoading])
        .doc("[SCHEDULE]", "Starts writing an RDB file that Redis can load."),
    Command::new("lastsave", 1, lastsave)
        .flags(&[Loading, Stale, Fast])
        .categories(&[Category::Admin, Category::Dangerous])
        .doc("", "Gives the time of the last RDB file, or else of the start, in seconds."),
    Command::new("sync", 1, sync)
        .flags(&[Admin, NoScript, NoAsyncLoading, NoMulti])
        .doc("", "Sends an RDB file to redis-cli --rdb, and closes the connection."),
    Command::new("replconf", -1, replconf)
        .flags(&[Admin, NoScript, Loading, Stale, AllowBusy])
        .doc("[option value [option value ...]]", "Says what SYNC is to send."),
];

const IN_PROGRESS: CommandError = CommandError::fixed("ERR Background save already in progress");

pub enum Job {
    Save(Image, Waiter),
    /// Inside a transaction there is no image yet: it must hold all of that or none.
    BackgroundSave(Option<Image>),
    /// `force` stops the server even if the save fails.
    SaveAndStop {
        waiter: Waiter,
        force: bool,
    },
    Transfer(Image, Waiter),
}

/// The data at one instant.
pub struct Image {
    pub data: Frozen,
    pub taken_at: UnixMs,
    pub changes: u64,
}

impl Image {
    pub fn of(cx: &Context) -> Self {
        Self { data: cx.db.freeze(), taken_at: cx.db.now(), changes: cx.db.changes() }
    }
}

/// A client whose commands wait for a job. It may have gone by the time that ends.
pub struct Waiter {
    pub id: ClientId,
    serial: u64,
    wants_reply: bool,
}

impl Waiter {
    fn caller(cx: &mut Context) -> Self {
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
pub struct Saves {
    /// Those that the I/O layer has not yet taken.
    pub jobs: VecDeque<Job>,
    pub transfers: usize,
    /// What the import at start found.
    pub loaded: Loaded,
    /// How many changes the last file holds.
    pub saved_changes: u64,
    pub dump_is_quiet_until: MonotonicMs,
    saved_at: UnixMs,
    started: u64,
    failures_in_a_row: u64,
    background_since: Option<MonotonicMs>,
    last_background_seconds: Option<u64>,
}

impl Saves {
    pub fn new(now: UnixMs) -> Self {
        Self { saved_at: now, ..Self::default() }
    }

    /// `changes` is that of the image, if it is now on disk.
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

    fn background_seconds(&self, now: MonotonicMs) -> Option<u64> {
        self.background_since.map(|since| now.saturating_sub(since) / 1000)
    }

    fn admit(&mut self) -> Outcome {
        if self.background_since.is_some() {
            return Err(IN_PROGRESS);
        }
        self.started += 1;
        Ok(())
    }
}

fn save(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.saves.admit()?;
    let job = Job::Save(Image::of(cx), Waiter::caller(cx));
    cx.saves.jobs.push_back(job);
    Ok(())
}

fn bgsave(cx: &mut Context, args: &mut Args) -> Outcome {
    args.accept("SCHEDULE");
    args.finish()?;
    cx.saves.admit()?;
    cx.saves.background_since = Some(cx.clock.monotonic());
    let image = (!cx.in_transaction).then(|| Image::of(cx));
    cx.reply.simple(match image {
        Some(_) => "Background saving started",
        None => "Background saving scheduled",
    });
    cx.saves.jobs.push_back(Job::BackgroundSave(image));
    Ok(())
}

/// `SHUTDOWN SAVE`.
pub(super) fn save_and_stop(cx: &mut Context, force: bool) {
    let waiter = Waiter::caller(cx);
    cx.saves.jobs.push_back(Job::SaveAndStop { waiter, force });
}

fn lastsave(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.integer(cx.saves.saved_at / 1000);
    Ok(())
}

fn sync(cx: &mut Context, _: &mut Args) -> Outcome {
    let export = cx.client().export;
    // A replica would take the file for a live copy, and never get another write.
    if !export.wants_file_only || !export.reads_end_mark {
        return Err(CommandError::err(
            "xrill has no replication: SYNC needs REPLCONF rdb-only 1 and capa eof, as redis-cli \
             --rdb sends them since 6.2",
        ));
    }
    if cx.saves.transfers >= MAX_RDB_TRANSFERS {
        return Err(CommandError::err("Too many RDB transfers are in progress"));
    }
    let mut image = Image::of(cx);
    if export.omits_keys {
        image.data.databases.clear();
    }
    if export.omits_libraries {
        image.data.libraries = Default::default();
    }
    cx.leave_registries(cx.caller());
    // Readers skip an empty line. The file queues behind it until the log has all that it holds.
    cx.reply.raw(b"\n");
    let job = Job::Transfer(image, Waiter::caller(cx));
    cx.saves.jobs.push_back(job);
    cx.saves.transfers += 1;
    Ok(())
}

fn replconf(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.len() % 2 == 1 {
        return Err(CommandError::SYNTAX);
    }
    let export = &mut cx.client_mut().export;
    while let Some((option, value)) = args.next().zip(args.next()) {
        match &*keyword(option) {
            b"CAPA" => export.reads_end_mark |= value.eq_ignore_ascii_case(b"eof"),
            b"LISTENING-PORT" => drop(integer(value)?),
            b"RDB-ONLY" => export.wants_file_only = switch(value)?,
            b"RDB-FILTER-ONLY" => {
                export.omits_libraries = !asks_for_libraries(value)?;
                export.omits_keys = true;
            }
            _ => {
                return Err(CommandError::from_parts(&[
                    b"ERR Unrecognized REPLCONF option: ",
                    option,
                ]));
            }
        }
    }
    cx.reply.ok();
    Ok(())
}

fn switch(value: &[u8]) -> Result<bool, CommandError> {
    match integer(value)? {
        number @ (0 | 1) => Ok(number == 1),
        _ => Err(CommandError::err("value is out of range, value must between 0 and 1")),
    }
}

fn asks_for_libraries(filter: &[u8]) -> Result<bool, CommandError> {
    if filter.is_empty() || filter.eq_ignore_ascii_case(b"functions") {
        return Ok(!filter.is_empty());
    }
    Err(CommandError::from_parts(&[b"ERR Unsupported rdb-filter-only option: ", filter]))
}

/// The `rdb_*` fields of `INFO persistence`.
pub fn info(cx: &mut Context, out: &mut Fields) {
    let saves = &cx.saves;
    let seconds = |seconds: Option<u64>| seconds.map_or(-1, |seconds| seconds as i64);
    out.add("rdb_changes_since_last_save", cx.db.changes().saturating_sub(saves.saved_changes));
    out.add("rdb_bgsave_in_progress", u8::from(saves.background_since.is_some()));
    out.add("rdb_last_save_time", saves.saved_at / 1000);
    out.add("rdb_last_bgsave_status", if saves.failures_in_a_row == 0 { "ok" } else { "err" });
    out.add("rdb_last_bgsave_time_sec", seconds(saves.last_background_seconds));
    out.add("rdb_current_bgsave_time_sec", seconds(saves.background_seconds(cx.clock.monotonic())));
    out.add("rdb_saves", saves.started);
    out.add("rdb_saves_consecutive_failures", saves.failures_in_a_row);
    out.add("rdb_last_cow_size", 0);
    out.add("rdb_last_load_keys_expired", saves.loaded.expired);
    out.add("rdb_last_load_keys_loaded", saves.loaded.keys);
}
