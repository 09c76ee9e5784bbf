//! Reads and verifies the whole log, and changes nothing.

use super::layout::Layout;
use super::vote::VoteFile;
use super::{HEADER_END, damage, log_numbers, synced};
use crate::base::codec::Damaged;
use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::format::{FileId, RECORD_HEADER_BYTES};
use crate::storage::reader::{Next, RecordReader};

const OLD_VOTE: &str = "the file is older than the log";

/// Takes an entry's index and its bytes.
pub type Visit<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<(), Damaged>;

pub struct Loaded {
    pub(super) head: VoteFile,
    pub(super) layout: Layout,
    /// The end that the synced file gives.
    synced_end: u64,
    /// The offsets in the last file where that end lies, and where its last whole record ends.
    pub(super) synced_offset: u64,
    pub(super) size: u64,
    /// What follows that record.
    pub torn_bytes: u64,
}

/// Visits each entry that has not been purged.
pub fn load(disk: &dyn Disk, node: u64, visit: Visit) -> Result<Loaded, StorageError> {
    let head = VoteFile::read(disk)?;
    if head.node != node {
        return Err(damage(disk, FileId::RAFT_VOTE, "the file is from another node"));
    }
    let note = synced::read(disk, head.salt)?;
    if note.epoch > head.epoch {
        return Err(damage(disk, FileId::RAFT_VOTE, OLD_VOTE));
    }
    let mut loaded = Loaded::new(head, note.synced);
    loaded.head.logs().try_for_each(|number| loaded.read_log(disk, number, visit))?;
    Ok(loaded)
}

/// Visits every whole record of a damaged log, in the files' order, unless it is another node's.
/// Returns the end that had been synced, if that can be read.
pub fn salvage(
    disk: &dyn Disk,
    node: u64,
    visit: &mut dyn FnMut(u64, &[u8]),
) -> Result<Option<u64>, StorageError> {
    let head = unless_damaged(VoteFile::read(disk))?;
    if head.as_ref().is_some_and(|head| head.node != node) {
        return Ok(None);
    }
    let salt_of =
        |id| unless_damaged(RecordReader::open(disk, id).and_then(|mut file| file.salt()));
    let logs: Vec<_> = log_numbers(disk)?.into_iter().map(FileId::raft_log).collect();
    let mut salt = head.map(|head| head.salt);
    for &id in [FileId::RAFT_SYNCED].iter().chain(&logs) {
        salt = if salt.is_none() { salt_of(id)? } else { salt };
    }
    let Some(salt) = salt else { return Ok(None) };
    for id in logs {
        let mut reader = RecordReader::open(disk, id)?;
        loop {
            match reader.next(salt)? {
                Next::Record(meta, payload) => visit(meta.sequence, payload),
                Next::Broken(_) => {}
                Next::End => break,
            }
        }
    }
    Ok(unless_damaged(synced::read(disk, salt))?.map(|note| note.synced))
}

fn unless_damaged<T>(read: Result<T, StorageError>) -> Result<Option<T>, StorageError> {
    match read {
        Err(error) if error.data_loss().is_some() => Ok(None),
        read => read.map(Some),
    }
}

impl Loaded {
    pub(super) fn new(head: VoteFile, synced_end: u64) -> Self {
        let (layout, size) = (Layout::default(), HEADER_END);
        Self { head, layout, synced_end, synced_offset: size, size, torn_bytes: 0 }
    }

    /// Gives `decode` the vote, the ID of the last purged entry, and the index after that entry.
    pub fn decode_vote<T>(
        &self,
        disk: &dyn Disk,
        decode: impl FnOnce(&[u8], &[u8], u64) -> Option<T>,
    ) -> Result<T, StorageError> {
        decode(&self.head.vote, &self.head.purged, self.head.purged_end)
            .ok_or_else(|| damage(disk, FileId::RAFT_VOTE, "the vote cannot be decoded"))
    }

    /// A log that is purged past the snapshot does not belong with it.
    pub fn expect_purged_at_most(
        &self,
        disk: &dyn Disk,
        end: u64,
        what: &'static str,
    ) -> Result<(), StorageError> {
        if self.head.purged_end <= end {
            Ok(())
        } else {
            Err(damage(disk, FileId::RAFT_VOTE, what))
        }
    }

    pub fn end(&self) -> u64 {
        self.layout.end().unwrap_or(self.head.purged_end)
    }

    fn read_log(&mut self, disk: &dyn Disk, number: u64, visit: Visit) -> Result<(), StorageError> {
        let mut reader = RecordReader::open(disk, FileId::raft_log(number))?;
        reader.expect_salt(self.head.salt)?;
        let previous_size = std::mem::replace(&mut self.size, HEADER_END);
        self.synced_offset = HEADER_END;
        let broken = loop {
            let (meta, payload) = match reader.next(self.head.salt)? {
                Next::Record(meta, payload) => (meta, payload),
                Next::Broken(what) => break Some(what),
                Next::End => break None,
            };
            let (index, bytes) = (meta.sequence, (RECORD_HEADER_BYTES + payload.len()) as u64);
            if meta.epoch > self.head.epoch {
                return Err(damage(disk, FileId::RAFT_VOTE, OLD_VOTE));
            }
            if self.layout.end().is_some_and(|end| index != end) {
                if self.size > HEADER_END {
                    return Err(reader.damage("a record is out of sequence"));
                }
                let path = disk.path().join(FileId::raft_log(number - 1).name());
                let what = "the file does not end where the next begins";
                return Err(StorageError::Damaged { path, offset: previous_size, what });
            }
            if index >= self.head.purged_end {
                visit(index, payload).map_err(|Damaged(what)| reader.damage(what))?;
            }
            self.layout.add(index, number, self.size, bytes);
            self.size += bytes;
            if index < self.synced_end {
                self.synced_offset = self.size;
            }
        };
        let fault = reader.damage(broken.unwrap_or("the log ends before entries that were synced"));
        let is_whole = if number < self.head.last_log {
            broken.is_none() && self.size > HEADER_END
        } else {
            self.torn_bytes = reader.size - self.size;
            self.end() >= self.synced_end.max(self.head.purged_end)
                && !self.is_break_synced(&mut reader)?
        };
        if is_whole { Ok(()) } else { Err(fault) }
    }

    /// Whether a record after the break says that what belongs there had been synced.
    fn is_break_synced(&self, reader: &mut RecordReader) -> Result<bool, StorageError> {
        loop {
            match reader.next(self.head.salt)? {
                Next::Record(meta, _) if meta.synced > self.end() => return Ok(true),
                Next::Record(..) | Next::Broken(_) => {}
                Next::End => return Ok(false),
            }
        }
    }
}
