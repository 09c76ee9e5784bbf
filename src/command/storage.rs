//! The commands about the log, its snapshots and backups.

use super::info::Fields;
use super::prelude::*;
use super::raft::followers;
use crate::client::blocking::Wait;
use crate::config::Fsync;
use crate::context::export::Waiter;
use crate::context::raft::FollowerWait;
use crate::keyspace::Kind;
use crate::storage::is_backup_name;

pub const COMMANDS: &[Command] = &[
    Command::new("bgrewriteaof", 1, bgrewriteaof)
        .flags(&[Admin, NoScript, NoAsyncLoading])
        .doc("", "Writes a snapshot in the background, then removes the log that it replaces."),
    Command::new("xrill.backup", 2, backup)
        .flags(&[Admin, NoScript, NoAsyncLoading, NoMulti])
        .doc("name", "Makes backups/name in the data folder, and answers once it is on disk."),
    Command::new("wait", 3, wait)
        .flags(&[Blocking])
        .categories(&[Category::Connection])
        .doc("numreplicas timeout", "Waits until this many followers have every write so far."),
    Command::new("waitaof", 4, waitaof)
        .flags(&[Blocking])
        .categories(&[Category::Connection])
        .doc("numlocal numreplicas timeout", "Waits until every write so far is synced to disk."),
];

/// What Redis reports of its child processes. Monitoring tools expect them, and xrill never forks.
const FORK_FIELDS: &[&str] = &[
    "aof_last_cow_size",
    "module_fork_in_progress",
    "module_fork_last_cow_size",
    "current_cow_peak",
    "current_cow_size",
    "current_cow_size_age",
    "current_save_keys_processed",
    "current_save_keys_total",
];

const NOTHING_TO_SYNC: CommandError = CommandError::fixed(
    "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
);

/// Follows a `CONFIG SET` that changes what is promised, and holds its reply until that is true.
pub fn follow_config(cx: &mut Context) {
    // A group syncs every write, whatever the options say.
    if cx.raft.is_some() {
        cx.db.commit.needs_attention = true;
        return;
    }
    let is_switched = cx.config.persists() != cx.db.is_recording();
    if is_switched && cx.config.persists() {
        cx.db.start_recording(cx.db.commit.sealed());
    }
    let commit = &mut cx.db.commit;
    // From now on no reply may show what is not on disk.
    let is_stricter = cx.config.appendfsync == Fsync::Always && commit.watermark > commit.synced;
    if is_switched || is_stricter {
        commit.demand_sync();
    }
    commit.needs_attention = true;
}

fn check_persists(cx: &Context) -> Outcome {
    if !cx.db.is_recording() {
        return Err(CommandError::err(
            "This server keeps its data in memory only: CONFIG SET appendonly yes starts persisting",
        ));
    }
    Ok(())
}

fn backup(cx: &mut Context, args: &mut Args) -> Outcome {
    let name = str::from_utf8(args.bytes()?).ok().filter(|name| is_backup_name(name));
    let name = name.ok_or_else(|| {
        CommandError::err("A backup's name must be one plain path part, with no dot at its start")
    })?;
    check_persists(cx)?;
    if cx.backup_waiter.is_some() {
        return Err(CommandError::err("A backup is already in progress"));
    }
    cx.log.backup_requested = Some(name.to_owned());
    cx.backup_waiter = Some(Waiter::caller(cx));
    cx.db.commit.needs_attention = true;
    Ok(())
}

fn bgrewriteaof(cx: &mut Context, _: &mut Args) -> Outcome {
    check_persists(cx)?;
    if cx.is_snapshotting() {
        return Err(CommandError::err("Background append only file rewriting already in progress"));
    }
    cx.log.snapshot_requested = true;
    cx.db.commit.needs_attention = true;
    cx.reply.simple(if cx.in_transaction {
        "Background append only file rewriting scheduled"
    } else {
        "Background append only file rewriting started"
    });
    Ok(())
}

fn wait(cx: &mut Context, args: &mut Args) -> Outcome {
    let (replicas, timeout) = (args.integer()?, parse_timeout(cx, args)?);
    let (wanted, count) = (replicas.max(0) as u64, followers::count_up_to_date(cx));
    if count < wanted && cx.may_block() {
        cx.client_mut().output.awaited_sync = cx.db.commit.sealed();
        followers::add_waiter(cx, FollowerWait { followers: wanted, needs_local_sync: false });
        block(cx, timeout, b"WAIT");
    } else {
        cx.reply.integer(count);
    }
    Ok(())
}

fn waitaof(cx: &mut Context, args: &mut Args) -> Outcome {
    let local = args.integer()?;
    if !(0..=1).contains(&local) {
        return Err(CommandError::err("value is out of range, value must between 0 and 1"));
    }
    let replicas = args.integer().ok().and_then(|replicas| u64::try_from(replicas).ok());
    let replicas =
        replicas.ok_or_else(|| CommandError::err("value is out of range, must be positive"))?;
    let timeout = parse_timeout(cx, args)?;
    if local == 1 && !cx.db.is_recording() {
        return Err(NOTHING_TO_SYNC);
    }
    let mut sequence = cx.db.commit.sealed();
    // Inside a transaction or a script, the effects so far are not yet in any record.
    let is_synced = cx.db.is_recording() && cx.may_block() && cx.db.commit.synced == sequence;
    let needs_sync = local == 1 && !is_synced && !cx.in_script;
    if needs_sync {
        cx.check_log_is_writable()?;
        if cx.in_transaction {
            cx.transaction_awaits_sync = true;
        } else {
            sequence = cx.db.commit.request_sync(false);
        }
    }
    let count = followers::count_up_to_date(cx);
    if cx.may_block() && (needs_sync || count < replicas) {
        cx.client_mut().output.awaited_sync = sequence;
        if replicas == 0 {
            cx.sync_waiters.insert(cx.caller());
        } else {
            // On a server that stands alone, only the timeout ends this.
            let wait = FollowerWait { followers: replicas, needs_local_sync: needs_sync };
            followers::add_waiter(cx, wait);
        }
        block(cx, timeout, b"WAITAOF");
        return Ok(());
    }
    reply_counts(cx, is_synced || needs_sync, count);
    Ok(())
}

/// A transaction with a `WAITAOF` cannot block, so its reply waits instead. Only at its end is its
/// record known, since the log goes on while a script in it is suspended.
pub(super) fn hold_until_synced(cx: &mut Context) -> Outcome {
    if !cx.db.is_recording() {
        return Err(NOTHING_TO_SYNC);
    }
    cx.check_log_is_writable()?;
    cx.client_mut().output.held_until_synced = cx.db.commit.request_sync(true);
    Ok(())
}

fn reply_counts(cx: &mut Context, is_synced: bool, followers: u64) {
    cx.reply.array(2);
    cx.reply.integer(u8::from(is_synced));
    cx.reply.integer(followers);
}

/// Answers the caller's blocked command, whose wait is over. `WAIT` and `WAITAOF` report how far
/// they have come, and all others have nothing.
pub fn reply_to_timeout(cx: &mut Context, wait: &Wait) {
    let sequence = cx.client().output.awaited_sync;
    match wait.request.argv()[..] {
        [b"WAIT"] => cx.reply.integer(followers::count_with(cx, sequence)),
        [b"WAITAOF"] => {
            let is_synced = cx.db.commit.synced >= sequence && cx.db.is_recording();
            reply_counts(cx, is_synced, followers::count_with(cx, sequence));
        }
        _ => cx.reply.null_array(),
    }
}

/// `None` is for ever.
fn parse_timeout(cx: &Context, args: &mut Args) -> Result<Option<u64>, CommandError> {
    let timeout =
        args.integer_or(CommandError::fixed("ERR timeout is not an integer or out of range"))?;
    let timeout = u64::try_from(timeout).map_err(|_| CommandError::err("timeout is negative"))?;
    if timeout.saturating_add(cx.db.now()) > i64::MAX as u64 {
        return Err(CommandError::err("timeout is out of range"));
    }
    Ok((timeout > 0).then_some(timeout))
}

/// Blocks on no key, so the command never runs again: [`reply_to_timeout`] answers it.
fn block(cx: &mut Context, timeout_ms: Option<u64>, name: &[u8]) {
    cx.block(Wait {
        keys: Default::default(),
        kind: Kind::Stream,
        wakes_when_gone: false,
        class: None,
        member: None,
        timeout_ms,
        retry_at: None,
        request: [name].into_iter().collect(),
    });
}

/// The log's fields of `INFO persistence`.
pub fn info(cx: &mut Context, out: &mut Fields) {
    let status = &cx.log;
    let seconds = |milliseconds: Option<u64>| milliseconds.map_or(-1, |ms| (ms / 1000) as i64);
    let running = status.snapshot_started.map(|at| cx.clock.monotonic().saturating_sub(at));
    let health = |is_good| if is_good { "ok" } else { "err" };
    out.add("aof_enabled", u8::from(cx.db.is_recording()));
    out.add("aof_rewrite_in_progress", u8::from(cx.is_snapshotting() || status.is_reclaiming));
    out.add("aof_rewrite_scheduled", 0);
    out.add("aof_last_rewrite_time_sec", seconds(status.last_snapshot_ms));
    out.add("aof_current_rewrite_time_sec", seconds(running));
    out.add("aof_last_bgrewrite_status", health(status.snapshot_failures == 0));
    out.add("aof_rewrites", status.snapshots);
    out.add("aof_rewrites_consecutive_failures", status.snapshot_failures);
    out.add("aof_last_write_status", health(cx.db.commit.failure.is_none()));
    for name in FORK_FIELDS {
        out.add(name, 0);
    }
    out.add("current_fork_perc", "0.00");
    if cx.db.is_recording() {
        out.add("aof_current_size", status.snapshot_bytes + status.log_bytes);
        out.add("aof_base_size", status.snapshot_bytes);
        out.add("aof_pending_rewrite", 0);
        out.add("aof_buffer_length", status.queued_bytes);
        out.add("aof_pending_bio_fsync", u8::from(status.is_syncing));
        out.add("aof_delayed_fsync", 0);
        out.add("disk_used_bytes", status.folder_bytes());
        out.add("disk_segment_bytes", status.segment_bytes);
        out.add("disk_full", u8::from(status.is_disk_full()));
        out.add("maxdisk", cx.config.maxdisk);
    }
}
