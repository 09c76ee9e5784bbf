//! The vote file: the node's vote, the purge point and the list of log files.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::storage::StorageError;
use crate::storage::disk::Disk;
use crate::storage::format::{FileId, RecordHeader, RecordMeta};
use crate::storage::reader::{Next, RecordReader};

/// The order of the fields is part of the format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct VoteFile {
    #[serde(skip)]
    pub salt: u32,
    /// Rises each time that the file is written. The other files repeat it, to show up an old copy.
    #[serde(skip)]
    pub epoch: u32,
    pub node: u64,
    pub first_log: u64,
    pub last_log: u64,
    /// The entries below this index are purged, though the first log file may still hold some.
    pub purged_end: u64,
    /// The ID of the last purged entry. Empty if there is none.
    pub purged: Vec<u8>,
    /// Empty until the node first votes.
    pub vote: Vec<u8>,
}

impl VoteFile {
    pub fn read(disk: &dyn Disk) -> Result<Self, StorageError> {
        let mut reader = RecordReader::open(disk, FileId::RAFT_VOTE)?;
        let salt = reader.salt()?;
        let read = match reader.next(salt)? {
            Next::Record(meta, payload) => postcard::from_bytes(payload)
                .ok()
                .filter(|file: &Self| !file.logs().is_empty())
                .map(|file| Self { salt, epoch: meta.epoch, ..file })
                .ok_or("the vote cannot be decoded"),
            Next::Broken(what) => Err(what),
            Next::End => Err("the vote is gone"),
        };
        read.map_err(|what| reader.damage(what))
    }

    pub fn logs(&self) -> RangeInclusive<u64> {
        self.first_log..=self.last_log
    }

    pub fn write(&mut self, disk: &dyn Disk) -> Result<(), StorageError> {
        self.epoch = self.epoch.saturating_add(1);
        let payload = postcard::to_stdvec(self).expect("it has only plain data");
        let meta = RecordMeta { sequence: 1, synced: 0, epoch: self.epoch };
        let record = RecordHeader::encode(meta, &payload, self.salt);
        let bytes = [&FileId::RAFT_VOTE.header(self.salt)[..], &record, &payload].concat();
        super::replace(disk, FileId::RAFT_VOTE, &bytes)
    }
}
