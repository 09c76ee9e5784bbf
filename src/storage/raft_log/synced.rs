//! The synced file: how far the log is known to be on disk.
//!
//! It has two slots, each in a block of its own. Notes overwrite one slot until the file is synced,
//! and then the other, so a power cut can tear only one.

use std::sync::Arc;

use crate::storage::StorageError;
use crate::storage::disk::{Access, Disk, File};
use crate::storage::format::{FILE_HEADER_BYTES, FileId, RecordHeader, RecordMeta};
use crate::storage::reader::{Next, RecordReader};

const BLOCK_BYTES: u64 = 4096;
const SLOTS: [u64; 2] = [BLOCK_BYTES, 2 * BLOCK_BYTES];
pub const FILE_BYTES: u64 = 3 * BLOCK_BYTES;
const ID: FileId = FileId::RAFT_SYNCED;
/// On a quiet node the kernel writes the file back sooner.
const NOTES_PER_SYNC: u32 = if cfg!(test) { 8 } else { 1024 };

pub struct SyncedFile {
    disk: Arc<dyn Disk>,
    file: Arc<dyn File>,
    salt: u32,
    /// The last note. Its `sequence` counts the notes, and its `epoch` is the vote file's.
    note: RecordMeta,
    slot: usize,
    unsynced_notes: u32,
}

/// The latest note that is whole.
pub fn read(disk: &dyn Disk, salt: u32) -> Result<RecordMeta, StorageError> {
    let mut reader = RecordReader::open(disk, ID)?;
    reader.expect_salt(salt)?;
    let mut notes = Vec::new();
    for offset in SLOTS {
        reader.seek(offset);
        if let Next::Record(note, _) = reader.next(salt)? {
            notes.push(note);
        }
    }
    let latest = notes.into_iter().max_by_key(|note| note.sequence);
    latest.ok_or_else(|| reader.damage("neither slot passes its checksum"))
}

impl SyncedFile {
    /// Replaces the file, since a start cannot tell which of its slots is on disk.
    pub fn create(
        disk: Arc<dyn Disk>,
        salt: u32,
        synced: u64,
        epoch: u32,
    ) -> Result<Self, StorageError> {
        let note = RecordMeta { sequence: 0, synced, epoch };
        let (mut bytes, slot) =
            (vec![0; FILE_BYTES as usize], RecordHeader::encode(note, &[], salt));
        bytes[..FILE_HEADER_BYTES].copy_from_slice(&ID.header(salt));
        for offset in SLOTS {
            bytes[offset as usize..][..slot.len()].copy_from_slice(&slot);
        }
        super::replace(&*disk, ID, &bytes)?;
        let file = disk.open(&ID.name(), Access::Overwrite);
        let file = file.map_err(StorageError::on_file("open", &*disk, &ID.name()))?;
        Ok(Self { disk, file, salt, note, slot: 0, unsynced_notes: 0 })
    }

    /// The end that was last noted.
    pub fn end(&self) -> u64 {
        self.note.synced
    }

    pub fn note(&mut self, synced: u64, epoch: u32) -> Result<(), StorageError> {
        self.note = RecordMeta { sequence: self.note.sequence + 1, synced, epoch };
        self.unsynced_notes += 1;
        let slot = RecordHeader::encode(self.note, &[], self.salt);
        let written = self.file.write_all_at(&slot, SLOTS[self.slot]);
        written.map_err(|cause| StorageError::on_file("write", &*self.disk, &ID.name())(cause))
    }

    pub fn sync_if_due(&mut self) -> Result<(), StorageError> {
        if self.unsynced_notes >= NOTES_PER_SYNC { self.sync() } else { Ok(()) }
    }

    /// Call only after a note, which the slot that is left behind must hold.
    pub fn sync(&mut self) -> Result<(), StorageError> {
        self.file.sync().map_err(StorageError::on_file("sync", &*self.disk, &ID.name()))?;
        (self.slot, self.unsynced_notes) = (1 - self.slot, 0);
        Ok(())
    }
}
