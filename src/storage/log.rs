//! Appends records to the newest log, and tracks how far they are written and synced.

use std::io::{self, IoSlice};
use std::sync::Arc;

use super::disk::File;
use super::folder::NewLog;
use super::format::{FILE_HEADER_BYTES, RECORD_HEADER_BYTES, RecordHeader, RecordMeta};

/// A point in history: just after one record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LogPosition {
    pub sequence: u64,
    pub epoch: u32,
}

pub struct Log {
    file: Arc<dyn File>,
    /// Files before this one that have not had their last sync.
    retired: Vec<Arc<dyn File>>,
    salt: u32,
    /// The newest record, written or queued.
    position: LogPosition,
    written: u64,
    synced: u64,
    /// The highest `synced` that any record names.
    marked_synced: u64,
    /// What a failed write left over. Nothing else is written before it.
    queue: Vec<u8>,
    /// The size of all the logs that follow the snapshot.
    pub bytes: u64,
}

/// A sync that any thread can run.
pub struct PendingSync {
    files: Vec<Arc<dyn File>>,
    through: u64,
}

impl PendingSync {
    /// Returns the number for [`Log::mark_synced`]. After an error the kernel may have dropped the
    /// data and will not say so again, so the log must be given up.
    pub fn run(self) -> io::Result<u64> {
        self.files.iter().try_for_each(|file| file.sync()).map(|()| self.through)
    }
}

impl Log {
    /// Everything up to `position` must be on disk.
    pub fn new(log: NewLog, position: LogPosition) -> Self {
        Self {
            file: log.file,
            retired: Vec::new(),
            salt: log.salt,
            position,
            written: position.sequence,
            synced: position.sequence,
            marked_synced: position.sequence,
            queue: Vec::new(),
            bytes: FILE_HEADER_BYTES as u64,
        }
    }

    /// For a log that recovery has read: its size, and the last sync that its records name.
    pub(super) fn resumed(self, bytes: u64, marked_synced: u64) -> Self {
        Self { bytes, marked_synced, ..self }
    }

    pub fn position(&self) -> LogPosition {
        self.position
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn synced(&self) -> u64 {
        self.synced
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.len()
    }

    /// Writes a record with one system call and no copy. What cannot be written stays queued.
    pub fn append(&mut self, sequence: u64, payload: &[u8]) -> io::Result<()> {
        self.position.sequence = sequence;
        self.marked_synced = self.synced;
        self.bytes += (RECORD_HEADER_BYTES + payload.len()) as u64;
        let meta = RecordMeta { sequence, synced: self.synced, epoch: self.position.epoch };
        let header = RecordHeader::encode(meta, payload, self.salt);
        if !self.queue.is_empty() {
            self.queue.extend(header.iter().chain(payload));
            return self.write_queue();
        }
        let mut unwritten = &mut [IoSlice::new(&header), IoSlice::new(payload)][..];
        let outcome = self.file.append_parts(&mut unwritten);
        for part in unwritten {
            self.queue.extend_from_slice(part);
        }
        outcome.map(|()| self.written = sequence)
    }

    /// Retries what a failed write left over.
    pub fn write_queue(&mut self) -> io::Result<()> {
        let mut unwritten = &mut [IoSlice::new(&self.queue)][..];
        let outcome = self.file.append_parts(&mut unwritten);
        let left = unwritten.first().map_or(0, |part| part.len());
        self.queue.drain(..self.queue.len() - left);
        outcome?;
        self.queue = Vec::new();
        self.written = self.position.sequence;
        Ok(())
    }

    /// If no record yet names the last sync, writes an empty one that does. Damage to the synced
    /// records then cannot pass for a torn tail.
    pub fn write_sync_marker(&mut self) -> io::Result<()> {
        if self.marked_synced < self.synced && self.queue.is_empty() {
            self.append(self.position.sequence, &[])?;
        }
        Ok(())
    }

    /// Continues in another file. Nothing may be queued.
    pub fn switch_to(&mut self, log: NewLog) {
        assert!(self.queue.is_empty(), "a record must not span two files");
        self.retired.push(std::mem::replace(&mut self.file, log.file));
        self.bytes += FILE_HEADER_BYTES as u64;
    }

    pub fn has_retired_files(&self) -> bool {
        !self.retired.is_empty()
    }

    /// Only one sync may run at a time. The sync takes over the retired files, because closing a
    /// large deleted file is slow.
    pub fn begin_sync(&mut self) -> PendingSync {
        let mut files = std::mem::take(&mut self.retired);
        files.push(Arc::clone(&self.file));
        PendingSync { files, through: self.written }
    }

    pub fn mark_synced(&mut self, through: u64) {
        self.synced = self.synced.max(through);
    }
}
