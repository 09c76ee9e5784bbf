//! The list of the live files. Replacing it is what commits a snapshot or a new log.

use std::io;

use super::StorageError;
use super::disk::{Access, Disk};
use super::format::{FileId, RecordHeader, RecordMeta};
use super::reader::{Next, RecordReader};
use crate::base::codec::{Damaged, Decoder, Encode};

const TEMPORARY: &str = "xrill.manifest.new";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Manifest {
    pub salt: u32,
    /// The logs' numbers, oldest first. The snapshot has the first of them. With none, the first
    /// snapshot is still being written, and the folder counts as empty.
    pub logs: Vec<u64>,
}

/// Whether a server that does not load the folder would be ignoring data.
pub fn holds_data(disk: &dyn Disk) -> Result<bool, StorageError> {
    Ok(Manifest::read(disk)?.is_some())
}

/// Every snapshot and log in the folder, named by the manifest or not, oldest first.
pub fn data_files(disk: &dyn Disk) -> Result<Vec<FileId>, StorageError> {
    let names = disk.list().map_err(StorageError::on_folder("list", disk))?;
    let mut files: Vec<_> = names.iter().filter_map(|name| FileId::of_data_file(name)).collect();
    files.sort_by_key(|file| (file.number, file.kind as u8));
    Ok(files)
}

impl Manifest {
    /// `None` if the folder holds no data.
    pub fn read(disk: &dyn Disk) -> Result<Option<Self>, StorageError> {
        let mut reader = match RecordReader::open(disk, FileId::MANIFEST) {
            Err(StorageError::Missing(_)) if data_files(disk)?.is_empty() => return Ok(None),
            reader => reader?,
        };
        let salt = reader.salt()?;
        let logs = match reader.next(salt)? {
            Next::Record(_, payload) => decode_numbers(payload),
            Next::Broken(what) => Err(Damaged(what)),
            Next::End => Err(Damaged("the list of files is gone")),
        };
        let logs = logs.map_err(|Damaged(what)| reader.damage(what))?;
        Ok((!logs.is_empty()).then_some(Self { salt, logs }))
    }

    pub fn files(&self) -> impl Iterator<Item = FileId> {
        let snapshot = self.logs.first().copied().map(FileId::snapshot);
        snapshot.into_iter().chain(self.logs.iter().copied().map(FileId::log))
    }

    /// Writes this manifest under a temporary name. An error leaves the current manifest as it is.
    pub fn write_temporary(&self, disk: &dyn Disk) -> Result<(), StorageError> {
        let mut payload = Vec::new();
        self.logs.iter().for_each(|&number| payload.put_uint(number));
        let meta = RecordMeta { sequence: 1, synced: 0, epoch: 1 };
        let record = RecordHeader::encode(meta, &payload, self.salt);
        let write = || -> io::Result<()> {
            let file = disk.open(TEMPORARY, Access::Create)?;
            file.append_all([&FileId::MANIFEST.header(self.salt), &record, &payload])?;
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

fn decode_numbers(payload: &[u8]) -> Result<Vec<u64>, Damaged> {
    let (mut input, mut numbers) = (Decoder::new(payload), Vec::new());
    while !input.is_empty() {
        numbers.push(input.uint()?);
    }
    Ok(numbers)
}
