//! Makes a loaded folder safe to append to, and moves it to the current format.
//!
//! What a start has read may be only in the page cache. After a failed sync, Linux can even keep
//! the pages readable and mark them clean, so that the next process's sync succeeds and writes
//! nothing. So whatever is not known to be on disk is written again, and then synced: the records
//! that no sync marker covers, the logs' sizes, and the manifest.
//!
//! A folder of an older format gets a new log and a new manifest. Its other files stay as they are
//! until a snapshot replaces them. The manifest's rename is the move: before it an older release
//! reads the folder whole, and after it that release finds a newer manifest.

use std::io;

use super::disk::{Access, Disk, Lock};
use super::folder::{Folder, NewLog};
use super::format::{FILE_HEADER_BYTES, FileId, FileKind, VERSION};
use super::log::Log;
use super::reader::{Next, RecordReader};
use super::recovery::LoadedLogs;
use super::{StorageError, reserve, snapshot};

const HEADER_END: u64 = FILE_HEADER_BYTES as u64;
const REWRITE_BYTES: u64 = 1024 * 1024;

impl Folder {
    /// Returns the log to append to. After an error or a crash the folder loads as before, and
    /// this can be called again.
    pub fn reopen(&mut self, logs: &LoadedLogs) -> Result<Log, StorageError> {
        self.disk.lock(Lock::Write)?;
        let has_unlisted_files = self.remove_unfinished_snapshots()?;
        if has_unlisted_files {
            // Old files may go only once the manifest has been written again, which takes room.
            reserve::release(&*self.disk);
        }
        let mut bytes = 0;
        // Newest first, so that a crash on the way still leaves a torn tail.
        for &number in self.manifest.logs.iter().rev() {
            bytes += self.secure_log(number, logs)?;
        }
        let last = FileId::log(*self.manifest.logs.last().expect("a loaded manifest names a log"));
        let mut reader = RecordReader::open(&*self.disk, last)?;
        let version = reader.version()?;
        let log = if version < VERSION {
            let log = self.add_log()?;
            bytes += HEADER_END;
            tracing::warn!(
                "Moved {} from data format {version} to {VERSION}, which older releases cannot open",
                self.disk.path().display()
            );
            log
        } else {
            // A log gets records, and old files are removed, only after the manifest is synced.
            // Without both of those signs, a power cut may still bring back an older manifest.
            if reader.size == HEADER_END || has_unlisted_files {
                self.rewrite_manifest()?;
            }
            let file = self.disk.open(&last.name(), Access::Append);
            let file = file.map_err(StorageError::on_file("open", &*self.disk, &last.name()))?;
            NewLog { file, salt: self.manifest.salt }
        };
        if has_unlisted_files {
            self.remove_unlisted();
            reserve::make(&*self.disk, reserve::LEAST_BYTES);
        }
        self.segments.remove_unused();
        let mut log = Log::new(log, logs.position).resumed(bytes, logs.marked_synced);
        // If the disk is full, the marker stays queued for the log's writer.
        let _ = log.write_sync_marker();
        Ok(log)
    }

    /// No manifest ever named one, so it can go first, and free a full disk for the other steps.
    /// Returns whether other unlisted files remain.
    fn remove_unfinished_snapshots(&self) -> Result<bool, StorageError> {
        let mut has_others = false;
        for file in self.unlisted_files()? {
            let is_finished = || snapshot::is_finished(&*self.disk, file, self.manifest.salt);
            if file.kind == FileKind::Snapshot && !is_finished().unwrap_or(true) {
                self.remove(file);
            } else {
                has_others = true;
            }
        }
        Ok(has_others)
    }

    /// Puts all that was loaded from a log on disk, and nothing more. Returns its size.
    fn secure_log(&self, number: u64, logs: &LoadedLogs) -> Result<u64, StorageError> {
        let (disk, id) = (&*self.disk, FileId::log(number));
        let size = match &logs.torn_tail {
            Some(tail) if number == tail.log => tail.offset,
            Some(tail) if number > tail.log => HEADER_END,
            _ => RecordReader::open(disk, id)?.size,
        };
        let from = match logs.synced_end {
            (log, _) if number < log => size,
            (log, offset) if number == log => offset,
            _ => HEADER_END,
        };
        secure(disk, (id, self.manifest.salt), from, size).map(|()| size)
    }
}

/// Cuts a file at `size`, and makes sure that its records from the offset `from` on are on disk.
pub(super) fn secure(
    disk: &dyn Disk,
    (id, salt): (FileId, u32),
    from: u64,
    size: u64,
) -> Result<(), StorageError> {
    rewrite(disk, id, from, size).map_err(StorageError::on_file("write", disk, &id.name()))?;

    // The cache may have dropped an unwritten page since the load, and the copy is then wrong.
    let mut reader = RecordReader::open(disk, id)?;
    reader.seek(from);
    loop {
        match reader.next(salt)? {
            Next::Record(..) => {}
            Next::End => return Ok(()),
            Next::Broken(_) => {
                let cause = io::Error::other("records changed after they were loaded");
                return Err(StorageError::on_file("rewrite", disk, &id.name())(cause));
            }
        }
    }
}

/// Cuts a file at `size`, writes the bytes from `from` over themselves, and syncs it.
fn rewrite(disk: &dyn Disk, id: FileId, from: u64, size: u64) -> io::Result<()> {
    let file = disk.open(&id.name(), Access::Overwrite)?;
    // Even at the same size, since an earlier start may have failed to sync its truncation.
    file.truncate(size)?;
    let mut buffer = Vec::new();
    for offset in (from..size).step_by(REWRITE_BYTES as usize) {
        buffer.resize((size - offset).min(REWRITE_BYTES) as usize, 0);
        file.read_exact_at(&mut buffer, offset)?;
        file.write_all_at(&buffer, offset)?;
    }
    file.sync()
}
