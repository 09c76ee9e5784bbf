//! The list of the live files. Replacing it is what commits a snapshot or a new log.

use std::io;

use super::StorageError;
use super::disk::{Access, Disk};
use super::format::{FileId, FileKind, RecordHeader, RecordMeta};
use super::reader::{Next, RecordReader};
use crate::base::codec::{Damaged, Decoder, Encode};

const TEMPORARY: &str = "xrill.manifest.new";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Manifest {
    pub salt: u32,
    /// The logs' numbers, oldest first. The snapshot has the first of them. With none, the first
    /// snapshot is still being written, and the folder counts as empty.
    pub logs: Vec<u64>,
    /// The snapshot names no segment above this number.
    pub last_segment: u64,
    /// What replication keeps with the snapshot. Empty unless the folder is a group member's.
    pub member_note: Vec<u8>,
}

/// Whether a server that does not load the folder would be ignoring data.
pub fn holds_data(disk: &dyn Disk) -> Result<bool, StorageError> {
    Ok(Manifest::read(disk)?.is_some())
}

/// Every snapshot and log in the folder, named by the manifest or not, oldest first.
pub fn data_files(disk: &dyn Disk) -> Result<Vec<FileId>, StorageError> {
    Ok(numbered_files(disk)?.into_iter().filter(|file| file.kind != FileKind::Segment).collect())
}

pub fn segment_files(disk: &dyn Disk) -> Result<Vec<FileId>, StorageError> {
    Ok(numbered_files(disk)?.into_iter().filter(|file| file.kind == FileKind::Segment).collect())
}

fn numbered_files(disk: &dyn Disk) -> Result<Vec<FileId>, StorageError> {
    let names = disk.list().map_err(StorageError::on_folder("list", disk))?;
    let mut files: Vec<_> = names.iter().filter_map(|name| FileId::of_data_file(name)).collect();
    files.sort_by_key(|file| (file.number, file.kind as u8));
    Ok(files)
}

impl Manifest {
    /// `None` if the folder holds no data.
    pub fn read(disk: &dyn Disk) -> Result<Option<Self>, StorageError> {
        let mut reader = match RecordReader::open(disk, FileId::MANIFEST) {
            Err(StorageError::Missing(_)) if numbered_files(disk)?.is_empty() => return Ok(None),
            reader => reader?,
        };
        let salt = reader.salt()?;
        let mut has_note = false;
        let logs = match reader.next(salt)? {
            Next::Record(meta, payload) => {
                has_note = meta.synced > 0;
                decode_numbers(payload)
            }
            Next::Broken(what) => Err(Damaged(what)),
            Next::End => Err(Damaged("the list of files is gone")),
        };
        let logs = logs.map_err(|Damaged(what)| reader.damage(what))?;
        let last_segment = match reader.next(salt)? {
            Next::Record(_, payload) => Decoder::new(payload).uint(),
            Next::Broken(what) => Err(Damaged(what)),
            Next::End => Ok(0),
        };
        let last_segment = last_segment.map_err(|Damaged(what)| reader.damage(what))?;
        let member_note = match reader.next(salt)? {
            Next::Record(_, payload) => payload.to_vec(),
            Next::Broken(what) => return Err(reader.damage(what)),
            Next::End if has_note => return Err(reader.damage("the member's note is gone")),
            Next::End => Vec::new(),
        };
        Ok((!logs.is_empty()).then_some(Self { salt, logs, last_segment, member_note }))
    }

    pub fn files(&self) -> impl Iterator<Item = FileId> {
        let snapshot = self.logs.first().copied().map(FileId::snapshot);
        snapshot.into_iter().chain(self.logs.iter().copied().map(FileId::log))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = FileId::MANIFEST.header(self.salt).to_vec();
        // So that a member's manifest that is cut between records does not pass for another kind.
        let synced = u64::from(!self.member_note.is_empty());
        let mut add_record = |sequence, payload: &[u8]| {
            let meta = RecordMeta { sequence, synced, epoch: 1 };
            bytes.extend(RecordHeader::encode(meta, payload, self.salt).iter().chain(payload));
        };
        add_record(1, &encode_numbers(&self.logs));
        if self.last_segment > 0 || !self.member_note.is_empty() {
            add_record(2, &encode_numbers(&[self.last_segment]));
        }
        if !self.member_note.is_empty() {
            add_record(3, &self.member_note);
        }
        bytes
    }

    /// Writes this manifest under a temporary name. An error leaves the current manifest as it is.
    pub fn write_temporary(&self, disk: &dyn Disk) -> Result<(), StorageError> {
        let write = || -> io::Result<()> {
            let file = disk.open(TEMPORARY, Access::Create)?;
            file.append_all([&self.encode()])?;
            file.sync()
        };
        write().map_err(StorageError::on_file("write", disk, TEMPORARY))?;
        // The names of the files that it lists must reach the disk before it does.
        disk.sync().map_err(StorageError::on_folder("sync", disk))
    }

    /// Makes the temporary manifest the current one. After an error, a start may find either.
    pub fn rename_temporary(disk: &dyn Disk) -> Result<(), StorageError> {
        let name = FileId::MANIFEST.name();
        disk.rename(TEMPORARY, &name).map_err(StorageError::on_file("replace", disk, &name))?;
        disk.sync().map_err(StorageError::on_folder("sync", disk))
    }
}

fn encode_numbers(numbers: &[u64]) -> Vec<u8> {
    let mut payload = Vec::new();
    numbers.iter().for_each(|&number| payload.put_uint(number));
    payload
}

fn decode_numbers(payload: &[u8]) -> Result<Vec<u64>, Damaged> {
    let (mut input, mut numbers) = (Decoder::new(payload), Vec::new());
    while !input.is_empty() {
        numbers.push(input.uint()?);
    }
    Ok(numbers)
}
