//! The layout of a file: a header, then records. Integers are little-endian; checksums are CRC-32C.
//!
//! ```text
//! file header   0 magic[8]   8 version u32   12 salt u32   16 number u64   24 checksum u32
//! record        0 length u64   8 sequence u64   16 synced u64   24 epoch u32
//!              28 payload's checksum u32   32 checksum of the above, xor salt u32   36 payload
//! ```

/// The version that is written. Every earlier one, from 1 on, is read.
pub const VERSION: u32 = 2;
pub const FILE_HEADER_BYTES: usize = 28;
pub const RECORD_HEADER_BYTES: usize = 36;
/// How the name of each file of the Raft log begins.
pub const RAFT_PREFIX: &str = "xrill-raft.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Manifest,
    Snapshot,
    Log,
    Segment,
    RaftSynced,
    RaftVote,
    RaftLog,
}

impl FileKind {
    fn magic(self) -> &'static [u8; 8] {
        match self {
            Self::Manifest => b"xrillMAN",
            Self::Snapshot => b"xrillSNP",
            Self::Log => b"xrillLOG",
            Self::Segment => b"xrillSEG",
            Self::RaftSynced => b"xrillRSY",
            Self::RaftVote => b"xrillRVT",
            Self::RaftLog => b"xrillRLG",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    pub kind: FileKind,
    pub number: u64,
}

impl FileId {
    pub const MANIFEST: Self = Self { kind: FileKind::Manifest, number: 0 };
    pub const RAFT_SYNCED: Self = Self { kind: FileKind::RaftSynced, number: 0 };
    pub const RAFT_VOTE: Self = Self { kind: FileKind::RaftVote, number: 0 };

    pub fn snapshot(number: u64) -> Self {
        Self { kind: FileKind::Snapshot, number }
    }

    pub fn log(number: u64) -> Self {
        Self { kind: FileKind::Log, number }
    }

    pub fn segment(number: u64) -> Self {
        Self { kind: FileKind::Segment, number }
    }

    pub fn raft_log(number: u64) -> Self {
        Self { kind: FileKind::RaftLog, number }
    }

    pub fn name(self) -> String {
        match self.kind {
            FileKind::Manifest => "xrill.manifest".to_owned(),
            FileKind::Snapshot => format!("xrill-{:08}.snapshot", self.number),
            FileKind::Log => format!("xrill-{:08}.log", self.number),
            FileKind::Segment => format!("xrill-{:08}.segment", self.number),
            // In this order `cp` takes each file of a running node before those that it vouches for.
            FileKind::RaftSynced => format!("{RAFT_PREFIX}synced"),
            FileKind::RaftVote => format!("{RAFT_PREFIX}vote"),
            FileKind::RaftLog => format!("{RAFT_PREFIX}wal-{:08}", self.number),
        }
    }

    /// The snapshot, log or segment that has exactly this name.
    pub fn of_data_file(name: &str) -> Option<Self> {
        let number: u32 = name.strip_prefix("xrill-")?.split_once('.')?.0.parse().ok()?;
        let candidates = [Self::snapshot, Self::log, Self::segment].map(|id| id(number.into()));
        candidates.into_iter().find(|id| id.name() == name)
    }

    pub fn header(self, salt: u32) -> [u8; FILE_HEADER_BYTES] {
        self.header_of_version(VERSION, salt)
    }

    pub fn header_of_version(self, version: u32, salt: u32) -> [u8; FILE_HEADER_BYTES] {
        let mut header = [0; FILE_HEADER_BYTES];
        header[..8].copy_from_slice(self.kind.magic());
        header[8..12].copy_from_slice(&version.to_le_bytes());
        header[12..16].copy_from_slice(&salt.to_le_bytes());
        header[16..24].copy_from_slice(&self.number.to_le_bytes());
        let checksum = checksum(&header[..24]);
        header[24..].copy_from_slice(&checksum.to_le_bytes());
        header
    }
}

/// The version and salt of a file header, if its checksum is valid. Every version keeps this layout.
pub fn version_and_salt(header: &[u8]) -> Option<(u32, u32)> {
    let is_valid =
        header.len() == FILE_HEADER_BYTES && checksum(&header[..24]) == u32_at(header, 24);
    is_valid.then(|| (u32_at(header, 8), u32_at(header, 12)))
}

/// A record's place in the log's history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RecordMeta {
    pub sequence: u64,
    /// In a log, the last record that was on disk when this one was made. In a snapshot, the last
    /// log record that the snapshot includes.
    pub synced: u64,
    /// Rises with each start of the server.
    pub epoch: u32,
}

#[derive(Debug, Clone, Copy)]
pub struct RecordHeader {
    pub length: u64,
    pub meta: RecordMeta,
    payload_checksum: u32,
}

impl RecordHeader {
    /// The folder's random `salt` keeps a client's value from passing for a record, when a reader
    /// searches past damage.
    pub fn encode(meta: RecordMeta, payload: &[u8], salt: u32) -> [u8; RECORD_HEADER_BYTES] {
        let mut header = [0; RECORD_HEADER_BYTES];
        header[..8].copy_from_slice(&(payload.len() as u64).to_le_bytes());
        header[8..16].copy_from_slice(&meta.sequence.to_le_bytes());
        header[16..24].copy_from_slice(&meta.synced.to_le_bytes());
        header[24..28].copy_from_slice(&meta.epoch.to_le_bytes());
        header[28..32].copy_from_slice(&checksum(payload).to_le_bytes());
        let checksum = checksum(&header[..32]) ^ salt;
        header[32..].copy_from_slice(&checksum.to_le_bytes());
        header
    }

    pub fn decode(header: &[u8; RECORD_HEADER_BYTES], salt: u32) -> Option<Self> {
        let (length, epoch) = (u64_at(header, 0), u32_at(header, 24));
        let meta = RecordMeta { sequence: u64_at(header, 8), synced: u64_at(header, 16), epoch };
        // These cheap checks let a search skip most checksums, and keep the counters from overflowing.
        let is_plausible = epoch != 0 && (length | meta.sequence | meta.synced) >> 56 == 0;
        (is_plausible && checksum(&header[..32]) ^ salt == u32_at(header, 32)).then(|| Self {
            length,
            meta,
            payload_checksum: u32_at(header, 28),
        })
    }

    pub fn matches(&self, payload: &[u8]) -> bool {
        checksum(payload) == self.payload_checksum
    }
}

pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}
