//! What a server does with its folder before it serves.

use std::sync::Arc;

use super::{Driver, StateMachine};
use crate::storage::{Disk, Folder, Log, LogPosition, StorageError, holds_data, recover};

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
        let path = disk.path().display();
        if !state.config().persists() {
            refuse_data(&*disk)?;
            import(state)?;
            tracing::info!(
                "Data is kept in memory only. To persist it, start with --appendonly yes --dir FOLDER"
            );
            return Ok(Self::new(unopened, None));
        }
        let recovered = recover(Arc::clone(&disk), &mut |payload| state.apply_record(payload));
        let (folder, mut log, snapshot_bytes) =
            match recovered.map_err(|error| error.to_string())? {
                Some(recovered) => (recovered.folder, recovered.log, recovered.snapshot_bytes),
                None => {
                    import(state)?;
                    let (mut folder, position) = (unopened, LogPosition { sequence: 0, epoch: 1 });
                    let started = folder.start_over(state.freeze(), position);
                    let (log, snapshot_bytes) = started.map_err(|error| error.cause.to_string())?;
                    (folder, Log::new(log, position), snapshot_bytes)
                }
            };
        state.start_recording(log.position().sequence).map_err(|highest| {
            format!(
                "{path} has keys in database {highest}: set databases to {} or more",
                highest + 1
            )
        })?;
        // Recovery has synced what a kill left. If the disk is full, the writer finds this queued.
        let _ = log.write_sync_marker();
        let status = state.status_mut();
        (status.snapshot_bytes, status.log_bytes) = (snapshot_bytes, log.bytes);
        Ok(Self::new(folder, Some(log)))
    }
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
