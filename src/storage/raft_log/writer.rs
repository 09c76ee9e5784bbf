//! Changes the log. A crash at any step leaves one that loads.

use std::io;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::load::Loaded;
use super::reader::Reader;
use super::synced::SyncedFile;
use super::vote::VoteFile;
use super::{HEADER_END, log_numbers, remove_all, remove_logs};
use crate::storage::disk::{Access, Disk, File};
use crate::storage::format::{FileId, RECORD_HEADER_BYTES, RecordHeader, RecordMeta};
use crate::storage::{StorageError, reopen};

const FILE_BYTES: u64 = if cfg!(test) { 1024 } else { 16 << 20 };
/// A larger batch takes several writes, and still one sync.
const BUFFER_BYTES: usize = if cfg!(test) { 512 } else { 4 << 20 };

/// Must not be used after an error: what is on disk is then unknown.
pub struct Writer {
    disk: Arc<dyn Disk>,
    reader: Arc<Reader>,
    head: VoteFile,
    synced: SyncedFile,
    /// The last log file, and its size once `buffer` is written.
    file: Arc<dyn File>,
    size: u64,
    buffer: Vec<u8>,
}

impl Writer {
    /// Replaces any log that is there with an empty one. `salt` should be random.
    pub fn create(disk: Arc<dyn Disk>, node: u64, salt: u32) -> Result<Self, StorageError> {
        // The old log's last purge may still be removing files.
        let number = log_numbers(&*disk)?.last().map_or(1, |last| last + 1);
        remove_all(&*disk)?;
        create_log(&*disk, number, salt)?;
        let head =
            VoteFile { salt, node, first_log: number, last_log: number, ..VoteFile::default() };
        Self::start(disk, Loaded::new(head, 0))
    }

    /// Cuts off a torn tail, and writes again whatever is not known to be on disk.
    pub fn reopen(disk: Arc<dyn Disk>, loaded: Loaded) -> Result<Self, StorageError> {
        let last = FileId::raft_log(loaded.head.last_log);
        reopen::secure(&*disk, (last, loaded.head.salt), loaded.synced_offset, loaded.size)?;
        if loaded.torn_bytes > 0 {
            tracing::warn!("Cut a torn tail of {} bytes off {}", loaded.torn_bytes, last.name());
        }
        let writer = Self::start(disk, loaded)?;
        let numbers = log_numbers(&*writer.disk)?.into_iter();
        remove_logs(&*writer.disk, numbers.filter(|number| !writer.head.logs().contains(number)));
        Ok(writer)
    }

    fn start(disk: Arc<dyn Disk>, loaded: Loaded) -> Result<Self, StorageError> {
        let (end, Loaded { mut head, layout, size, .. }) = (loaded.end(), loaded);
        head.write(&*disk)?;
        let synced = SyncedFile::create(Arc::clone(&disk), head.salt, end, head.epoch)?;
        let file = open_log(&*disk, head.last_log)?;
        let reader = Arc::new(Reader {
            disk: Arc::clone(&disk),
            salt: head.salt,
            layout: Mutex::new(layout),
            truncation: RwLock::default(),
        });
        Ok(Self { disk, reader, head, synced, file, size, buffer: Vec::new() })
    }

    pub fn reader(&self) -> Arc<Reader> {
        Arc::clone(&self.reader)
    }

    /// Adds the entry that `encode` appends to a buffer. It is on disk after [`Self::sync`].
    pub fn append(
        &mut self,
        index: u64,
        encode: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), StorageError> {
        let end = self.reader.layout().end();
        if end.map_or(index < self.head.purged_end, |end| index != end) || index >> 55 != 0 {
            let cause = io::Error::other(format!("entry {index} is out of sequence"));
            return Err(self.failure("write", cause));
        }
        if self.size >= FILE_BYTES {
            self.sync()?;
            self.add_log()?;
            self.write_head()?;
        } else if self.buffer.len() >= BUFFER_BYTES {
            self.write_buffer()?;
        }
        let start = self.buffer.len();
        self.buffer.extend([0; RECORD_HEADER_BYTES]);
        encode(&mut self.buffer);
        let (header, payload) = self.buffer[start..].split_at_mut(RECORD_HEADER_BYTES);
        let meta =
            RecordMeta { sequence: index, synced: self.synced.end(), epoch: self.head.epoch };
        header.copy_from_slice(&RecordHeader::encode(meta, payload, self.head.salt));
        let bytes = (self.buffer.len() - start) as u64;
        self.reader.layout().add(index, self.head.last_log, self.size, bytes);
        self.size += bytes;
        Ok(())
    }

    pub fn sync(&mut self) -> Result<(), StorageError> {
        // The buffer is written only just before an entry is added to it.
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.write_buffer()?;
        self.file.sync().map_err(|cause| self.failure("sync", cause))?;
        self.synced.note(self.end(), self.head.epoch)
    }

    /// Work that no acknowledgement has to wait for.
    pub fn tidy(&mut self) -> Result<(), StorageError> {
        self.buffer.shrink_to(2 * BUFFER_BYTES);
        self.synced.sync_if_due()
    }

    pub fn save_vote(&mut self, vote: Vec<u8>) -> Result<(), StorageError> {
        self.sync()?;
        self.head.vote = vote;
        self.write_head()
    }

    /// Removes the entry at `index` and those after it.
    pub fn truncate(&mut self, index: u64) -> Result<(), StorageError> {
        self.sync()?;
        let Some(first) = self.reader.layout().first() else { return Ok(()) };
        let index = index.max(first.index).max(self.head.purged_end);
        if index >= self.end() {
            return Ok(());
        }
        let (mark, offset) = self.reader.seek(index).map(|(at, file)| (at, file.next_offset()))?;
        let end = if index == first.index { self.head.purged_end } else { index };
        self.synced.note(end, self.head.epoch)?;
        self.synced.sync()?;

        let reader = self.reader();
        let _alone = reader.truncation.write().unwrap_or_else(PoisonError::into_inner);
        reader.layout().truncate(index, mark, offset);
        let last_log = std::mem::replace(&mut self.head.last_log, mark.log);
        if mark.log < last_log {
            self.write_head()?;
            self.file = open_log(&*self.disk, mark.log)?;
            remove_logs(&*self.disk, mark.log + 1..=last_log);
        }
        self.size = offset;
        let cut = self.file.truncate(offset).and_then(|()| self.file.sync());
        cut.map_err(|cause| self.failure("truncate", cause))
    }

    /// Drops the entries below `end`, the last of which has the ID `purged`. The job that it
    /// returns removes their files, which is slow, and may run beside later writes.
    pub fn purge(
        &mut self,
        end: u64,
        purged: Vec<u8>,
    ) -> Result<impl FnOnce() + Send + use<>, StorageError> {
        self.sync()?;
        let first_kept = self.reader.layout().find(end).map(|mark| mark.log);
        let first_log = if end < self.end() {
            first_kept.unwrap_or(self.head.first_log)
        } else {
            if self.size > HEADER_END {
                self.add_log()?;
            }
            self.head.last_log
        };
        let unlisted = std::mem::replace(&mut self.head.first_log, first_log)..first_log;
        (self.head.purged_end, self.head.purged) = (end, purged);
        self.reader.layout().drop_logs_before(first_log);
        self.write_head()?;
        let disk = Arc::clone(&self.disk);
        Ok(move || remove_logs(&*disk, unlisted))
    }

    fn end(&self) -> u64 {
        self.reader.layout().end().unwrap_or(self.head.purged_end)
    }

    /// The new file counts once the vote file is written.
    fn add_log(&mut self) -> Result<(), StorageError> {
        self.head.last_log += 1;
        self.file = create_log(&*self.disk, self.head.last_log, self.head.salt)?;
        self.size = HEADER_END;
        Ok(())
    }

    /// Every entry must have been synced.
    fn write_head(&mut self) -> Result<(), StorageError> {
        self.head.write(&*self.disk)?;
        self.synced.note(self.end(), self.head.epoch)
    }

    fn write_buffer(&mut self) -> Result<(), StorageError> {
        self.file.append_all([&self.buffer]).map_err(|cause| self.failure("write", cause))?;
        self.buffer.clear();
        Ok(())
    }

    fn failure(&self, doing: &'static str, cause: io::Error) -> StorageError {
        let name = FileId::raft_log(self.head.last_log).name();
        StorageError::on_file(doing, &*self.disk, &name)(cause)
    }
}

/// Its name is synced too, so that the vote file can list it.
fn create_log(disk: &dyn Disk, number: u64, salt: u32) -> Result<Arc<dyn File>, StorageError> {
    let id = FileId::raft_log(number);
    let created = disk.open(&id.name(), Access::Create).and_then(|file| {
        file.append_all([&id.header(salt)])?;
        file.sync()?;
        disk.sync().map(|()| file)
    });
    created.map_err(StorageError::on_file("write", disk, &id.name()))
}

fn open_log(disk: &dyn Disk, number: u64) -> Result<Arc<dyn File>, StorageError> {
    let name = FileId::raft_log(number).name();
    disk.open(&name, Access::Append).map_err(StorageError::on_file("open", disk, &name))
}
