//! A snapshot: records numbered from 1 that rebuild the keyspace, then an empty one.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::StorageError;
use super::disk::{Access, Disk, RoomGuard};
use super::format::{FileId, RECORD_HEADER_BYTES, RecordHeader, RecordMeta};
use super::log::LogPosition;
use super::reader::{Next, RecordReader};
use crate::base::codec::Damaged;
use crate::keyspace::Frozen;

/// Syncing as it goes keeps the log's own syncs from queueing behind the whole snapshot.
const SYNC_BYTES: usize = 8 * 1024 * 1024;

/// Writes and syncs the state as of `position`, and returns the file's size. `progress` counts the
/// bytes so far.
pub fn write(
    disk: &dyn Disk,
    (id, salt): (FileId, u32),
    state: &Frozen,
    position: LogPosition,
    (cancelled, progress): (&AtomicBool, &AtomicU64),
) -> io::Result<u64> {
    let room = RoomGuard::new(disk)?;
    let file = disk.open(&id.name(), Access::Create)?;
    file.append_all([&id.header(salt)])?;
    let mut meta = RecordMeta { sequence: 0, synced: position.sequence, epoch: position.epoch };
    let mut unsynced = 0;
    let mut write_record = |payload: &[u8]| {
        if cancelled.load(Ordering::Relaxed) {
            return Err(io::Error::other("the server is stopping"));
        }
        meta.sequence += 1;
        let bytes = (RECORD_HEADER_BYTES + payload.len()) as u64;
        room.check(bytes)?;
        file.append_all([&RecordHeader::encode(meta, payload, salt), payload])?;
        progress.fetch_add(bytes, Ordering::Relaxed);
        unsynced += payload.len();
        if unsynced >= SYNC_BYTES || payload.is_empty() {
            unsynced = 0;
            file.sync()?;
        }
        Ok(())
    };
    state.rebuild(&mut write_record)?;
    write_record(&[])?;
    file.size()
}

/// Applies each record, and returns the position that the logs go on from.
pub fn read(
    reader: &mut RecordReader,
    salt: u32,
    apply: &mut dyn FnMut(&[u8]) -> Result<(), Damaged>,
) -> Result<LogPosition, StorageError> {
    let mut expected = 0;
    loop {
        expected += 1;
        let applied = match reader.next(salt)? {
            Next::Record(meta, _) if meta.sequence != expected => {
                Err(Damaged("a record is out of sequence"))
            }
            Next::Record(meta, []) => {
                return Ok(LogPosition { sequence: meta.synced, epoch: meta.epoch });
            }
            Next::Record(_, payload) => apply(payload),
            Next::Broken(what) => Err(Damaged(what)),
            Next::End => Err(Damaged("the snapshot ends early")),
        };
        applied.map_err(|Damaged(what)| reader.damage(what))?;
    }
}

/// Whether the file ends with the empty record, without reading the rest.
pub fn is_finished(disk: &dyn Disk, id: FileId, salt: u32) -> Result<bool, StorageError> {
    let mut reader = RecordReader::open(disk, id)?;
    reader.seek(reader.size.saturating_sub(RECORD_HEADER_BYTES as u64));
    Ok(matches!(reader.next(salt)?, Next::Record(..)))
}
