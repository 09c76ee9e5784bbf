//! Loads a data folder at start.
//!
//! The manifest names one snapshot and the logs that follow it. Recovery checks every file's header,
//! applies the snapshot, and then applies each log record in sequence. It stops at a *break*, the
//! first place with no valid record. Every record says how far the log was synced when it was
//! written, so the records after the break tell what it is. If one says that the missing data had
//! been synced, the folder is damaged, and is refused unchanged. Otherwise the break is a torn tail
//! left by a crash. Loading changes no file: [`Folder::reopen`] then cuts off the torn tail,
//! makes sure that the rest is on disk, and opens the log for appending.

use std::collections::VecDeque;
use std::sync::Arc;

use super::disk::{Disk, Lock};
use super::folder::Folder;
use super::format::{FILE_HEADER_BYTES, FileId};
use super::log::LogPosition;
use super::manifest::Manifest;
use super::reader::{Next, RecordReader};
use super::{StorageError, snapshot};
use crate::base::codec::Damaged;

pub struct Recovered {
    pub folder: Folder,
    pub logs: LoadedLogs,
    pub snapshot_bytes: u64,
}

/// What a replay has learned of the logs.
#[derive(Debug, Clone)]
pub struct LoadedLogs {
    /// The last record, with the epoch of this start.
    pub position: LogPosition,
    /// The last record that a later one says was synced.
    pub(super) marked_synced: u64,
    /// The log and the offset where that record ends.
    pub(super) synced_end: (u64, u64),
    pub(super) torn_tail: Option<TornTail>,
}

impl Folder {
    /// Locks the folder and reads its manifest. `None` if it holds no data. Changes no file, so
    /// it needs no free space.
    pub(super) fn open(disk: Arc<dyn Disk>) -> Result<Option<Self>, StorageError> {
        disk.lock(Lock::Read)?;
        Manifest::read(&*disk)?.map(|manifest| Self::opened(disk, manifest)).transpose()
    }

    /// Replays the snapshot and the logs through `apply`.
    pub(super) fn recover(self, apply: Apply) -> Result<Recovered, StorageError> {
        let mut replay = Replay::new(&*self.disk, &self.manifest);
        replay.check_headers()?;
        // A segment that could not be read for the moment must not be reported as damage.
        replay.run(apply).map_err(|error| self.segments.check_readable().err().unwrap_or(error))?;
        let Replay { position, marked_synced, synced_end, snapshot_bytes, torn_tail, .. } = replay;
        let position = LogPosition { epoch: position.epoch.saturating_add(1), ..position };
        let logs = LoadedLogs { position, marked_synced, synced_end, torn_tail };
        Ok(Recovered { folder: self, logs, snapshot_bytes })
    }
}

/// Loads a folder as a start does, with no engine. `None` if it holds no data.
#[cfg(any(test, fuzzing))]
pub fn recover(
    disk: Arc<dyn Disk>,
    keyspace: &mut crate::keyspace::Keyspace,
) -> Result<Option<Recovered>, StorageError> {
    let Some(folder) = Folder::open(disk)? else { return Ok(None) };
    folder.segments.offer_to(keyspace.frames());
    let recovered = folder.recover(&mut |payload| keyspace.replay(payload));
    keyspace.finish_loading();
    recovered.map(Some)
}

/// The end of the logs that was being written when the process or the machine stopped.
#[derive(Debug, Clone)]
pub struct TornTail {
    pub log: u64,
    pub offset: u64,
    what: &'static str,
    bytes: u64,
    /// Valid records after the break, which had not been synced either.
    whole_records: u64,
}

impl std::fmt::Display for TornTail {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { offset, what, bytes, whole_records, .. } = self;
        write!(
            out,
            "{bytes} bytes from offset {offset} of {}, where {what}",
            FileId::log(self.log).name()
        )?;
        if *whole_records > 0 {
            write!(out, "; {whole_records} whole records follow, none known to have been synced")?;
        }
        Ok(())
    }
}

/// One pass over a manifest's files. After an error, its fields say how far it got.
pub struct Replay<'a> {
    disk: &'a dyn Disk,
    manifest: &'a Manifest,
    pub position: LogPosition,
    marked_synced: u64,
    synced_end: (u64, u64),
    /// Each record after `marked_synced`, with the log and the offset where it ends.
    unsynced_ends: VecDeque<(u64, (u64, u64))>,
    pub snapshot_bytes: u64,
    pub torn_tail: Option<TornTail>,
}

pub type Apply<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Damaged>;

impl<'a> Replay<'a> {
    /// The manifest must name some files.
    pub fn new(disk: &'a dyn Disk, manifest: &'a Manifest) -> Self {
        let position = LogPosition::default();
        Self {
            disk,
            manifest,
            position,
            marked_synced: 0,
            synced_end: (manifest.logs[0], FILE_HEADER_BYTES as u64),
            unsynced_ends: VecDeque::new(),
            snapshot_bytes: 0,
            torn_tail: None,
        }
    }

    /// Finds a missing, foreign or newer file before any time is spent on loading.
    pub fn check_headers(&self) -> Result<(), StorageError> {
        let check = |file| RecordReader::open(self.disk, file)?.expect_salt(self.manifest.salt);
        self.manifest.files().try_for_each(check)
    }

    pub fn run(&mut self, apply: Apply) -> Result<(), StorageError> {
        let logs = &self.manifest.logs;
        let mut reader = RecordReader::open(self.disk, FileId::snapshot(logs[0]))?;
        self.position = snapshot::read(&mut reader, self.manifest.salt, apply)?;
        (self.snapshot_bytes, self.marked_synced) = (reader.size, self.position.sequence);
        for (index, &number) in logs.iter().enumerate() {
            let mut reader = RecordReader::open(self.disk, FileId::log(number))?;
            if let Some(what) = self.replay_log(number, &mut reader, apply)? {
                self.torn_tail = Some(self.classify_break(reader, what, &logs[index..])?);
                break;
            }
        }
        Ok(())
    }

    /// Returns why it stopped short of the file's end, if it did.
    fn replay_log(
        &mut self,
        number: u64,
        reader: &mut RecordReader,
        apply: Apply,
    ) -> Result<Option<&'static str>, StorageError> {
        loop {
            let (meta, payload) = match reader.next(self.manifest.salt)? {
                Next::Record(meta, payload) => (meta, payload),
                Next::Broken(what) => return Ok(Some(what)),
                Next::End => return Ok(None),
            };
            let is_sync_marker = payload.is_empty() && meta.sequence == self.position.sequence;
            let follows = is_sync_marker || meta.sequence == self.position.sequence + 1;
            if !follows || meta.epoch < self.position.epoch {
                // A power cut can take the end of one log and spare the start of the next.
                const GAP: &str = "a record is out of sequence";
                let is_first = reader.offset == FILE_HEADER_BYTES as u64;
                let is_torn = is_first && !follows && meta.synced <= self.position.sequence;
                return if is_torn { Ok(Some(GAP)) } else { Err(reader.damage(GAP)) };
            }
            apply(payload).map_err(|Damaged(what)| reader.damage(what))?;
            self.position = LogPosition { sequence: meta.sequence, epoch: meta.epoch };
            self.marked_synced = meta.synced;
            if !is_sync_marker {
                self.unsynced_ends.push_back((meta.sequence, (number, reader.next_offset())));
            }
            while let Some((_, end)) =
                self.unsynced_ends.pop_front_if(|(sequence, _)| *sequence <= meta.synced)
            {
                self.synced_end = end;
            }
        }
    }

    /// A break is damage if any later record says that what belongs there had been synced.
    /// `logs` starts with the one that `reader` has stopped in.
    fn classify_break(
        &self,
        reader: RecordReader,
        what: &'static str,
        logs: &[u64],
    ) -> Result<TornTail, StorageError> {
        let damage = reader.damage(what);
        let mut tail =
            TornTail { log: logs[0], offset: reader.offset, what, bytes: 0, whole_records: 0 };
        let later =
            logs[1..].iter().map(|&number| RecordReader::open(self.disk, FileId::log(number)));
        for reader in std::iter::once(Ok(reader)).chain(later) {
            let mut reader = reader?;
            tail.bytes += reader.size.saturating_sub(reader.offset.max(FILE_HEADER_BYTES as u64));
            loop {
                match reader.next(self.manifest.salt)? {
                    Next::Record(meta, _) if meta.synced > self.position.sequence => {
                        return Err(damage);
                    }
                    Next::Record(_, payload) => {
                        tail.whole_records += u64::from(!payload.is_empty())
                    }
                    Next::Broken(_) => {}
                    Next::End => break,
                }
            }
        }
        Ok(tail)
    }
}
