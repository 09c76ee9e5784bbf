//! What a server does with its folder before it serves.

use std::sync::{Arc, Mutex};

use super::writer::refuse_writes;
use super::{Driver, StateMachine};
use crate::keyspace::Spill;
use crate::storage::member_tools::{self, Role};
use crate::storage::recovery::Recovered;
use crate::storage::{Disk, Folder, LoadedLogs, Log, LogPosition, StorageError, holds_data};
use crate::stream::FrameStore;

impl Driver {
    /// Loads the folder into `state`. If it has no data of ours, `import` loads Redis's files
    /// instead, and `salt`, which should be random, marks the folder's new files.
    pub fn open<S: StateMachine>(
        disk: Arc<dyn Disk>,
        salt: u32,
        state: &mut S,
        import: impl FnOnce(&mut S) -> Result<(), String>,
    ) -> Result<Self, String> {
        let unopened = Folder::unopened(Arc::clone(&disk), salt);
        if !state.config().persists() {
            refuse_data(&*disk)?;
            load(state, Box::new(|_| {}), import)?;
            tracing::info!(
                "Data is kept in memory only. To persist it, start with --appendonly yes --dir FOLDER"
            );
            return Ok(Self::new(unopened, None));
        }
        let describe = |error: StorageError| match member_tools::role(&*disk, |_| Some(())) {
            Ok(Role::Member(_)) => error.for_member(disk.path()),
            _ => error.to_string(),
        };
        let mut driver = match Folder::open(Arc::clone(&disk)).map_err(describe)? {
            Some(folder) if folder.is_members() && !state.config().is_replicated() => {
                let path = folder.disk.path().display();
                return Err(format!(
                    "{path} belongs to a node of a replicated group. Start it with its raft \
                     options, or run `xrill detach {path}` to make it stand alone for good"
                ));
            }
            Some(folder) => Self::recover(folder, state)?,
            None => Self::create(unopened, state, import)?,
        };
        driver.writer.publish(state);
        driver.upkeep.space.update(state, 0);
        Ok(driver)
    }

    fn recover(folder: Folder, state: &mut impl StateMachine) -> Result<Self, String> {
        let (disk, segments) = (Arc::clone(&folder.disk), Arc::clone(&folder.segments));
        segments.offer_to(state.frames());
        let started = load(state, segments.spiller(), |state| {
            let is_members = folder.is_members();
            let recovered = folder.recover(&mut |payload| state.apply_record(payload));
            let Recovered { folder, logs, snapshot_bytes } = recovered.map_err(|error| {
                if is_members { error.for_member(disk.path()) } else { error.to_string() }
            })?;
            // First, so that a start that is refused does not move the folder to a new format.
            start_recording(state, &*disk, logs.position)?;
            state.status_mut().snapshot_bytes = snapshot_bytes;
            Self::resume(folder, logs, state)
        });
        started.inspect_err(|_| segments.remove_new())
    }

    fn create<S: StateMachine>(
        folder: Folder,
        state: &mut S,
        import: impl FnOnce(&mut S) -> Result<(), String>,
    ) -> Result<Self, String> {
        // The folder is not touched unless the import has to spill.
        let (mut spill, shared) = (folder.segments.spiller(), Arc::new(Mutex::new(folder)));
        let folder = Arc::clone(&shared);
        let initialize_and_spill = move |frames: &FrameStore| {
            let mut folder = folder.lock().expect("a panic ends the load");
            if frames.memory_bytes() > 0 && folder.initialize().is_ok() {
                spill(frames);
            }
        };
        let imported = load(state, Box::new(initialize_and_spill), import);
        let folder = Arc::into_inner(shared).and_then(|folder| folder.into_inner().ok());
        let mut folder = folder.expect("the load has dropped its share");
        let position = LogPosition { sequence: 0, epoch: 1 };
        let started = imported.map_err(|error| (error, false)).and_then(|()| {
            let started = folder.start_over(state.freeze(), position);
            started.map_err(|error| (error.cause.to_string(), error.may_have_committed))
        });
        let (log, snapshot_bytes) = started.map_err(|(error, may_have_committed)| {
            if !may_have_committed {
                folder.uninitialize();
            }
            error
        })?;
        folder.clear_snapshot_progress();
        start_recording(state, &*folder.disk, position)?;
        state.status_mut().snapshot_bytes = snapshot_bytes;
        Ok(Self::new(folder, Some(Log::new(log, position))))
    }

    /// On a full disk the server starts all the same, and refuses writes until there is room.
    fn resume(
        mut folder: Folder,
        logs: LoadedLogs,
        state: &mut impl StateMachine,
    ) -> Result<Self, String> {
        if let Some(tail) = &logs.torn_tail {
            tracing::warn!("Cutting off a torn tail: {tail}");
        }
        let error = match folder.reopen(&logs) {
            Ok(log) => return Ok(Self::new(folder, Some(log))),
            Err(error) => error,
        };
        let cause = error.lack_of_space().ok_or_else(|| error.to_string())?;
        tracing::warn!("The data is loaded, but xrill {error}");
        refuse_writes(state, cause.to_string());
        // Nothing is known to be on disk yet.
        state.mark_synced(0);
        let mut driver = Self::new(folder, None);
        driver.snapshots.reopen_later(logs);
        Ok(driver)
    }
}

fn load<S: StateMachine, R>(state: &mut S, spill: Spill, work: impl FnOnce(&mut S) -> R) -> R {
    state.start_loading(spill);
    let outcome = work(state);
    state.finish_loading();
    outcome
}

fn start_recording(
    state: &mut impl StateMachine,
    disk: &dyn Disk,
    position: LogPosition,
) -> Result<(), String> {
    state.start_recording(position.sequence).map_err(|highest| {
        let (path, needed) = (disk.path().display(), highest + 1);
        format!("{path} has keys in database {highest}: set databases to {needed} or more")
    })
}

fn refuse_data(disk: &dyn Disk) -> Result<(), String> {
    match holds_data(disk) {
        // A server that keeps no files does not need a folder that it can read.
        Ok(false) | Err(StorageError::Io { .. }) => Ok(()),
        Ok(true) | Err(_) => Err(format!(
            "{} holds xrill data, which a memory-only server would ignore. Start with \
             --appendonly yes to load it, or choose another dir",
            disk.path().display()
        )),
    }
}
