//! The folder of a group's member: a snapshot, its segments, and a log that stays empty.
//!
//! Every method is slow, and is meant for another thread.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::recovery::Replay;
use super::{Disk, Folder, LogPosition, StorageError};
use crate::keyspace::{Frozen, Keyspace, Spill};

pub struct MemberFolder {
    folder: Folder,
    /// The snapshot's, once this process has written one.
    position: LogPosition,
}

impl Folder {
    pub(super) fn is_members(&self) -> bool {
        !self.manifest.member_note.is_empty()
    }
}

impl MemberFolder {
    pub(super) fn new(folder: Folder) -> Self {
        Self { folder, position: LogPosition::default() }
    }

    pub fn disk(&self) -> Arc<dyn Disk> {
        Arc::clone(&self.folder.disk)
    }

    /// `None` until the node belongs to a group.
    pub fn note(&self) -> Option<&[u8]> {
        self.folder.is_members().then_some(&self.folder.manifest.member_note)
    }

    /// Makes what a load needs for moving frames to this folder's segments.
    pub fn spillers(&self) -> impl Fn() -> Spill + Send + Sync + use<> {
        let segments = Arc::clone(&self.folder.segments);
        move || segments.spiller()
    }

    /// Loads the snapshot into an empty keyspace.
    pub fn load(&self, keyspace: &mut Keyspace) -> Result<(), StorageError> {
        let Folder { disk, manifest, segments, .. } = &self.folder;
        segments.offer_to(keyspace.frames());
        Replay::new(&**disk, manifest).run(&mut |payload| keyspace.replay(payload))
    }

    /// Replaces the snapshot and the note together. Returns the snapshot's size and position.
    pub fn save(
        &mut self,
        (state, sequence): (Frozen, u64),
        note: Vec<u8>,
        cancelled: &AtomicBool,
    ) -> Result<(u64, LogPosition), StorageError> {
        let position = LogPosition { sequence, epoch: 1 };
        self.folder.next_member_note = note;
        let outcome = self.folder.start_over_unless(cancelled, state, position);
        self.folder.clear_snapshot_progress();
        let (_, size) = outcome.map_err(|error| error.cause)?;
        self.position = position;
        Ok((size, position))
    }

    pub fn rewrite_note(&mut self, note: Vec<u8>) -> Result<(), StorageError> {
        self.folder.manifest.member_note = note;
        self.folder.rewrite_manifest()
    }

    /// Makes a standalone folder of the snapshot that has just been saved.
    pub fn back_up(&self, name: &str) -> Result<(), StorageError> {
        self.folder.back_up(name, self.position)
    }
}
