//! `XRILL.BACKUP`: a whole data folder as of one record, under `backups/`.
//!
//! The snapshot and the sealed segments are never written again, so they are hard-linked. The logs
//! and any segment that still grows are copied. The folder gets its name only once it is whole.

use std::io::{self, ErrorKind};

use super::StorageError;
use super::disk::{Access, File, RoomGuard};
use super::folder::Folder;
use super::format::{FileId, RecordHeader, RecordMeta};
use super::log::LogPosition;
use super::manifest::Manifest;
use super::reader::{Next, RecordReader};

const BACKUPS: &str = "backups";

/// No backup's name starts with a dot.
const UNFINISHED: &str = "backups/.unfinished";

const COPY_BYTES: usize = 1024 * 1024;

pub fn is_backup_name(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|letter: char| letter == '/' || letter.is_control())
}

impl Folder {
    /// The logs must have been written as far as `position`.
    pub(super) fn back_up(&self, name: &str, position: LogPosition) -> Result<(), StorageError> {
        let (disk, target) = (&*self.disk, format!("{BACKUPS}/{name}"));
        let failure = || StorageError::on_file("make", disk, &target);
        if disk.open(&format!("{target}/{}", FileId::MANIFEST.name()), Access::Read).is_ok() {
            return Err(failure()(io::Error::new(ErrorKind::AlreadyExists, "it exists already")));
        }
        let made = disk
            .remove_folder(UNFINISHED)
            .and_then(|()| disk.create_folder(UNFINISHED))
            .map_err(failure())
            .and_then(|()| self.fill_backup(position))
            .and_then(|()| {
                let synced = disk.sync_folder(UNFINISHED);
                synced.and_then(|()| disk.rename(UNFINISHED, &target)).map_err(failure())
            });
        made.inspect_err(|_| drop(disk.remove_folder(UNFINISHED)))?;
        disk.sync_folder(BACKUPS).and_then(|()| disk.sync()).map_err(failure())
    }

    fn fill_backup(&self, position: LogPosition) -> Result<(), StorageError> {
        let disk = &*self.disk;
        let room = RoomGuard::new(disk).map_err(StorageError::on_folder("measure", disk))?;
        let snapshot = (FileId::snapshot(self.manifest.logs[0]), None);
        for (id, growing_size) in self.segments.pinned().into_iter().chain([snapshot]) {
            let (name, copy) = (id.name(), in_backup(id));
            let done = match growing_size {
                Some(size) => room.check(size).and_then(|()| disk.copy(&name, &copy, size)),
                None => disk.link(&name, &copy),
            };
            done.map_err(StorageError::on_file("back up", disk, &name))?;
        }
        self.copy_logs(position, &room)?;
        // A member's backup stands alone.
        let bytes = Manifest { member_note: Vec::new(), ..self.manifest.clone() }.encode();
        let manifest = disk.open(&in_backup(FileId::MANIFEST), Access::Create);
        manifest
            .and_then(|file| file.append_all([&bytes]).and_then(|()| file.sync()))
            .map_err(StorageError::on_file("back up", disk, &FileId::MANIFEST.name()))
    }

    /// Copies record by record, to stop at `position` while the log grows. A last sync marker keeps
    /// damage to the copy from passing for a torn tail.
    fn copy_logs(&self, position: LogPosition, room: &RoomGuard) -> Result<(), StorageError> {
        let (disk, salt, logs) = (&*self.disk, self.manifest.salt, &self.manifest.logs);
        let mut reached = self.snapshot_sequence()?;
        for &number in logs {
            let id = FileId::log(number);
            let name = id.name();
            let failure = || StorageError::on_file("back up", disk, &name);
            let mut reader = RecordReader::open(disk, id)?;
            let copy = disk.open(&in_backup(id), Access::Create).map_err(failure())?;
            let mut buffer = id.header(salt).to_vec();
            while reached < position.sequence {
                match reader.next(salt)? {
                    Next::Record(meta, payload) => {
                        buffer.extend(RecordHeader::encode(meta, payload, salt));
                        buffer.extend_from_slice(payload);
                        reached = meta.sequence;
                    }
                    Next::End if Some(&number) != logs.last() => break,
                    Next::End => return Err(reader.damage("the log ends early")),
                    Next::Broken(what) => return Err(reader.damage(what)),
                }
                if buffer.len() >= COPY_BYTES {
                    flush(&mut buffer, &*copy, room).map_err(failure())?;
                }
            }
            if Some(&number) == logs.last() {
                let LogPosition { sequence, epoch } = position;
                let marker = RecordMeta { sequence, synced: sequence, epoch };
                buffer.extend(RecordHeader::encode(marker, &[], salt));
            }
            flush(&mut buffer, &*copy, room).and_then(|()| copy.sync()).map_err(failure())?;
        }
        Ok(())
    }

    /// The last log record that the snapshot includes.
    fn snapshot_sequence(&self) -> Result<u64, StorageError> {
        let mut reader = RecordReader::open(&*self.disk, FileId::snapshot(self.manifest.logs[0]))?;
        match reader.next(self.manifest.salt)? {
            Next::Record(meta, _) => Ok(meta.synced),
            Next::Broken(what) => Err(reader.damage(what)),
            Next::End => Err(reader.damage("the snapshot ends early")),
        }
    }
}

fn in_backup(file: FileId) -> String {
    format!("{UNFINISHED}/{}", file.name())
}

fn flush(buffer: &mut Vec<u8>, file: &(dyn File + 'static), room: &RoomGuard) -> io::Result<()> {
    room.check(buffer.len() as u64)?;
    file.append_all([buffer])?;
    buffer.clear();
    Ok(())
}
