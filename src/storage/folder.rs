//! The slow changes to a folder: adding a log, and replacing old files with a snapshot. A crash
//! at any step leaves a folder that loads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::disk::{Access, Disk, File, Lock};
use super::format::FileId;
use super::log::LogPosition;
use super::manifest::{Manifest, data_files, holds_data};
use super::segments::Segments;
use super::{StorageError, snapshot};
use crate::keyspace::Frozen;

pub struct Folder {
    pub(super) disk: Arc<dyn Disk>,
    /// The last manifest that was loaded or is known to be on disk. Its files are never removed.
    pub(super) manifest: Manifest,
    pub(super) segments: Arc<Segments>,
    /// The bytes of the snapshot that is being written.
    pub(super) snapshot_progress: Arc<AtomicU64>,
    /// What the next snapshot's manifest is to say. See [`Manifest::member_note`].
    pub(super) next_member_note: Vec<u8>,
    /// Whether this process owns what is in the folder.
    is_ours: bool,
    /// No number is used twice, because a manifest whose commit failed may still name it.
    last_number: u64,
}

/// An empty log, on disk.
pub struct NewLog {
    pub(super) file: Arc<dyn File>,
    pub(super) salt: u32,
}

#[derive(Debug)]
pub struct SnapshotError {
    pub cause: StorageError,
    /// The new manifest may have replaced the old.
    pub may_have_committed: bool,
}

impl From<StorageError> for SnapshotError {
    fn from(cause: StorageError) -> Self {
        Self { cause, may_have_committed: false }
    }
}

impl Folder {
    /// A folder that is not touched until [`Self::start_over`]. `salt` should be random.
    pub fn unopened(disk: Arc<dyn Disk>, salt: u32) -> Self {
        Self {
            manifest: Manifest { salt, logs: Vec::new(), last_segment: 0, member_note: Vec::new() },
            segments: Segments::new(Arc::clone(&disk), salt),
            disk,
            snapshot_progress: Arc::default(),
            next_member_note: Vec::new(),
            is_ours: false,
            last_number: 0,
        }
    }

    /// A locked folder whose manifest has been read.
    pub(super) fn opened(disk: Arc<dyn Disk>, manifest: Manifest) -> Result<Self, StorageError> {
        let (last_number, unopened) =
            (highest_number(&*disk)?, Self::unopened(disk, manifest.salt));
        unopened.segments.scan(manifest.last_segment)?;
        Ok(Self { manifest, is_ours: true, last_number, ..unopened })
    }

    /// Adds an empty log after the others. Records may still go to the one before it.
    pub fn add_log(&mut self) -> Result<NewLog, StorageError> {
        self.last_number += 1;
        let mut manifest = self.manifest.clone();
        manifest.logs.push(self.last_number);
        let prepared =
            self.create_log().and_then(|log| manifest.write_temporary(&*self.disk).map(|()| log));
        let log = prepared.inspect_err(|_| self.remove(FileId::log(self.last_number)))?;
        Manifest::rename_temporary(&*self.disk)?;
        self.manifest = manifest;
        Ok(log)
    }

    /// Replaces all that precedes the log last added with `state`, which must be the state at that
    /// log's start. Returns the snapshot's size.
    pub fn compact(
        &mut self,
        state: Frozen,
        position: LogPosition,
        cancelled: &AtomicBool,
    ) -> Result<u64, SnapshotError> {
        let (disk, salt) = (&*self.disk, self.manifest.salt);
        let id = FileId::snapshot(self.last_number);
        let (hold, progress) = (self.segments.hold(), &*self.snapshot_progress);
        let written = snapshot::write(disk, (id, salt), &state, position, (cancelled, progress));
        drop(state);
        let last_segment = self.segments.last_number();
        let member_note = self.next_member_note.clone();
        let manifest = Manifest { salt, logs: vec![id.number], last_segment, member_note };
        let size = written
            .map_err(StorageError::on_file("write", disk, &id.name()))
            .and_then(|size| manifest.write_temporary(disk).map(|()| size))
            .inspect_err(|_| self.remove(id))?;
        hold.pin_new();
        Manifest::rename_temporary(disk)
            .map_err(|cause| SnapshotError { cause, may_have_committed: true })?;
        hold.unpin_old();
        self.manifest = manifest;
        self.remove_unlisted();
        self.segments.remove_unused();
        Ok(size)
    }

    /// Replaces everything with `state` and an empty log, without relying on any log before it.
    /// Returns that log and the snapshot's size.
    pub fn start_over(
        &mut self,
        state: Frozen,
        position: LogPosition,
    ) -> Result<(NewLog, u64), SnapshotError> {
        self.start_over_unless(&AtomicBool::new(false), state, position)
    }

    pub(super) fn start_over_unless(
        &mut self,
        cancelled: &AtomicBool,
        state: Frozen,
        position: LogPosition,
    ) -> Result<(NewLog, u64), SnapshotError> {
        self.initialize()?;
        self.last_number += 1;
        let outcome = self
            .create_log()
            .map_err(SnapshotError::from)
            .and_then(|log| Ok((log, self.compact(state, position, cancelled)?)));
        if outcome.as_ref().is_err_and(|error| !error.may_have_committed) {
            self.remove(FileId::log(self.last_number));
        }
        outcome
    }

    /// Locks a new folder and writes an empty manifest before any other file, so that data files
    /// without a manifest always mean that it was lost.
    pub(super) fn initialize(&mut self) -> Result<(), StorageError> {
        let disk = &*self.disk;
        disk.lock(Lock::Write)?;
        if self.is_ours {
            return Ok(());
        }
        if holds_data(disk)? {
            return Err(StorageError::Occupied(disk.path().to_owned()));
        }
        // Whoever made the folder may not have synced its name.
        disk.sync_parent().map_err(StorageError::on_folder("sync the parent of", disk))?;
        self.rewrite_manifest()?;
        self.remove_unlisted();
        self.segments.scan(0)?;
        self.segments.remove_unused();
        self.last_number = highest_number(disk)?;
        self.is_ours = true;
        Ok(())
    }

    /// For an import that is refused: undoes [`Self::initialize`], and removes what was spilled.
    pub(super) fn uninitialize(&self) {
        if !self.is_ours {
            return;
        }
        self.segments.remove_new();
        let is_empty =
            self.segments.is_empty() && data_files(&*self.disk).is_ok_and(|files| files.is_empty());
        if is_empty && self.disk.sync().is_ok() {
            self.remove(FileId::MANIFEST);
        }
    }

    /// Call once the snapshot's size is counted elsewhere, or its file is gone.
    pub(super) fn clear_snapshot_progress(&self) {
        self.snapshot_progress.store(0, Ordering::Relaxed);
    }

    pub(super) fn rewrite_manifest(&self) -> Result<(), StorageError> {
        self.manifest.write_temporary(&*self.disk)?;
        Manifest::rename_temporary(&*self.disk)
    }

    fn create_log(&self) -> Result<NewLog, StorageError> {
        let (id, salt) = (FileId::log(self.last_number), self.manifest.salt);
        let created = self.disk.open(&id.name(), Access::Create).and_then(|file| {
            file.append_all([&id.header(salt)])?;
            file.sync()?;
            Ok(NewLog { file, salt })
        });
        created.map_err(StorageError::on_file("write", &*self.disk, &id.name()))
    }

    /// The snapshots and logs that the manifest does not name.
    pub(super) fn unlisted_files(&self) -> Result<Vec<FileId>, StorageError> {
        let mut files = data_files(&*self.disk)?;
        files.retain(|file| !self.manifest.files().any(|listed| listed == *file));
        Ok(files)
    }

    /// Call only once the manifest is synced.
    pub(super) fn remove_unlisted(&self) {
        for file in self.unlisted_files().unwrap_or_default() {
            self.remove(file);
        }
    }

    /// A file that cannot be removed does no harm, and the next snapshot or start tries again.
    pub(super) fn remove(&self, file: FileId) {
        if let Err(error) = self.disk.remove(&file.name()) {
            tracing::debug!("Cannot remove {}: {error}", file.name());
        }
    }
}

fn highest_number(disk: &dyn Disk) -> Result<u64, StorageError> {
    Ok(data_files(disk)?.last().map_or(0, |file| file.number))
}
