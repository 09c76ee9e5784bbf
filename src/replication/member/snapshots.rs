//! Keeps the folder: its segments, its snapshots, and the states that are loaded from them.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use openraft::LogIdOptionExt;
use tokio::sync::OwnedMutexGuard;

use super::Executor;
use crate::keyspace::{Frozen, Keyspace};
use crate::replication::applied::{Applied, MemberNote};
use crate::replication::log::RaftLog;
use crate::replication::node::{Install, Node};
use crate::replication::types::GroupId;
use crate::storage::{LogPosition, MemberDriver, MemberFolder, StateMachine, StorageError};

/// The most log that is kept from before the snapshot, for a node that is catching up.
const MAX_RETAINED_BYTES: u64 = if cfg!(test) { 64 << 10 } else { 1 << 30 };

const SCRIPT_POLL: Duration = Duration::from_millis(5);

type Folder = OwnedMutexGuard<MemberFolder>;
type Saved = Result<(u64, LogPosition), StorageError>;

pub(super) async fn run(executor: Rc<Executor>, mut driver: MemberDriver, log: RaftLog) {
    let (shared, platform) = (&executor.shared, &executor.shared.platform);
    let (mut jobs, mut snapshot) = (FuturesUnordered::new(), None::<LocalBoxFuture<Saved>>);
    let mut timer_set_for = 0;
    let mut timer = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
    loop {
        let now = platform.now().monotonic;
        measure_log(&executor, &log);
        let deadline = driver.turn(&mut *shared.engine(), now);
        jobs.extend(driver.jobs.drain(..).map(|job| platform.blocking(job)));
        if driver.begin_snapshot_if_due(&mut *shared.engine(), now) {
            snapshot = Some(Box::pin(take(&executor)));
        }
        shared.react();
        if deadline != timer_set_for || timer.is_elapsed() {
            timer_set_for = deadline;
            timer.as_mut().reset(platform.instant(deadline));
        }
        tokio::select! {
            biased;
            Some(done) = jobs.next() => {
                driver.finish(&mut *shared.engine(), done, platform.now().monotonic);
            }
            Some(saved) = OptionFuture::from(snapshot.as_mut()) => {
                snapshot = None;
                driver.end_snapshot(&mut *shared.engine(), saved, platform.now().monotonic);
            }
            () = executor.upkeep.notified() => {}
            () = &mut timer => {}
        }
    }
}

fn measure_log(executor: &Executor, log: &RaftLog) {
    let (mut engine, mut report) = (executor.shared.engine(), executor.node.report());
    let total = log.bytes();
    let after = report.snapshot.last_log_id.map_or(total, |last| log.bytes_after(last.index));
    let least = (engine.config().auto_aof_rewrite_min_size / 4).min(MAX_RETAINED_BYTES);
    let status = engine.status_mut();
    (status.log_bytes, status.retained_log_bytes) = (after, total.saturating_sub(after));
    report.retained_bytes = if status.is_disk_short { (0, 0) } else { (least, MAX_RETAINED_BYTES) };
}

/// A backup is made of a fresh snapshot, which holds only committed records.
async fn take(executor: &Executor) -> Saved {
    let (node, shared) = (&executor.node, &executor.shared);
    let backup = shared.engine().status_mut().backup_requested.take();
    let (folder, saved) = loop {
        let (applied, state) = executor.view().await;
        let folder = Arc::clone(&executor.folder).lock_owned().await;
        // A copy from the leader may have been installed meanwhile.
        if applied.log_id.next_index() >= node.report().snapshot.last_log_id.next_index() {
            break save(executor, folder, &own_note(node, applied), state).await;
        }
    };
    if let Some(name) = backup {
        let outcome = match &saved {
            Ok(_) => {
                let made = node.platform.blocking(move || folder.back_up(&name)).await;
                made.map_err(|error| error.to_string())
            }
            Err(error) => Err(error.to_string()),
        };
        shared.engine().finish_backup(outcome);
    }
    saved
}

pub(super) fn note(node: &Node, group: GroupId, applied: Applied) -> MemberNote {
    let address = node.options.address.clone();
    MemberNote { group, node: node.id, address, has_diverged: false, applied }
}

fn own_note(node: &Node, applied: Applied) -> MemberNote {
    note(node, *node.group.get().expect("the node is a member"), applied)
}

pub(super) async fn save(
    executor: &Executor,
    mut folder: Folder,
    note: &MemberNote,
    state: Frozen,
) -> (Folder, Saved) {
    let (bytes, sequence) = (note.encode(), note.applied.sequence);
    let cancelled = Arc::clone(&executor.cancels_snapshot);
    let job = move || (folder.save((state, sequence), bytes, &cancelled), folder);
    let (saved, folder) = executor.node.platform.blocking(job).await;
    if let Ok((size, _)) = saved {
        executor.node.report().snapshot = note.applied.snapshot_meta();
        let mut engine = executor.shared.engine();
        let status = engine.status_mut();
        (status.snapshot_bytes, status.snapshot_sequence) = (size, sequence);
    }
    (folder, saved)
}

/// Puts the leader's state on disk, and then in the engine.
pub(super) async fn install(executor: &Executor, install: Install) -> Result<Applied, String> {
    let Install { applied, keyspace, done } = install;
    let folder = Arc::clone(&executor.folder).lock_owned().await;
    let note = own_note(&executor.node, applied);
    let (_folder, saved) = save(executor, folder, &note, keyspace.freeze()).await;
    saved.map_err(|error| error.to_string())?;
    replace_keyspace(executor, keyspace, note.applied.sequence).await;
    tracing::info!("Installed a copy of the data, as of record {}", note.applied.sequence);
    let _ = done.send(());
    Ok(note.applied)
}

/// Goes back to the snapshot, for a leader whose state may be ahead of the log.
pub(super) async fn reload(executor: &Executor) -> Result<Applied, String> {
    let shared = &executor.shared;
    executor.node.report().is_reloading = true;
    while shared.engine().is_mid_script() {
        // A script that had not begun to run could not be ended the first time.
        shared.engine().stop_serving();
        tokio::time::sleep(SCRIPT_POLL).await;
    }
    // First, so that there is never memory for both.
    replace_keyspace(executor, executor.keyspace_to_load(), 0).await;
    let folder = Arc::clone(&executor.folder).lock_owned().await;
    let mut keyspace = executor.keyspace_to_load();
    let note =
        folder.note().and_then(MemberNote::decode).expect("this process has read or written it");
    // A newer snapshot may follow this one at once, and the log must not be purged up to it yet.
    executor.node.report().applied.clone_from(&note.applied);
    let job = move || (folder.load(&mut keyspace).map(|()| keyspace), folder);
    let (loaded, folder) = executor.node.platform.blocking(job).await;
    let keyspace = loaded.map_err(|error| error.for_member(folder.disk().path()))?;
    replace_keyspace(executor, keyspace, note.applied.sequence).await;
    executor.node.report().is_reloading = false;
    Ok(note.applied)
}

async fn replace_keyspace(executor: &Executor, keyspace: Keyspace, sequence: u64) {
    let old = executor.shared.engine().replace_keyspace(keyspace, sequence);
    executor.node.platform.blocking(move || drop(old)).await;
}
