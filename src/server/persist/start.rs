//! What a server does with its folder before it serves.

use std::sync::Arc;

use super::driver::Driver;
use crate::engine::Engine;
use crate::storage::{Disk, Folder, Log, Position, StorageError, holds_data, recover};

/// `import` fills the engine from Redis's files, if the folder has any and no data of ours.
pub fn open(
    disk: Arc<dyn Disk>,
    engine: &mut Engine,
    import: impl FnOnce(&mut Engine) -> Result<bool, String>,
) -> Result<Driver, String> {
    let unclaimed = Folder::unclaimed(Arc::clone(&disk), engine.cx.rng.u32(..));
    let path = disk.path().display();
    if !engine.cx.config.persists() {
        refuse_data(&*disk)?;
        import(engine)?;
        tracing::info!(
            "Data is kept in memory only. To persist it, start with --appendonly yes --dir FOLDER"
        );
        return Ok(Driver::new(unclaimed, None));
    }
    let recovered = recover(Arc::clone(&disk), &mut engine.cx.db);
    let (folder, mut log, snapshot_bytes) = match recovered.map_err(|error| error.to_string())? {
        Some(recovered) => (recovered.folder, recovered.log, recovered.snapshot_bytes),
        None => {
            import(engine)?;
            let (mut folder, position) = (unclaimed, Position { sequence: 0, epoch: 1 });
            let started = folder.start_over(engine.cx.db.freeze(), position);
            let (log, snapshot_bytes) = started.map_err(|error| error.cause.to_string())?;
            (folder, Log::new(log, position), snapshot_bytes)
        }
    };
    let cx = &mut *engine.cx;
    cx.db.fit_databases(cx.config.databases).map_err(|highest| {
        format!("{path} has keys in database {highest}: set databases to {} or more", highest + 1)
    })?;
    // Recovery has synced what a kill left. If the disk is full, the driver finds this queued.
    let _ = log.vouch();
    cx.db.start_recording(log.position().sequence);
    (cx.log.snapshot_bytes, cx.log.log_bytes) = (snapshot_bytes, log.bytes);
    tracing::info!("Persisting in {path}. Keys loaded: {}", cx.db.key_count());
    Ok(Driver::new(folder, Some(log)))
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
