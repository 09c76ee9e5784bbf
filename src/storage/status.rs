//! What commands and metrics can see of the log, and ask of it.

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::base::time::MonotonicMs;

#[derive(Debug)]
pub struct Status {
    /// A client has asked for a snapshot that has not yet begun.
    pub snapshot_requested: bool,
    /// When the running snapshot began.
    pub snapshot_started: Option<MonotonicMs>,
    pub last_snapshot_ms: Option<u64>,
    /// Snapshots begun since the start.
    pub snapshots: u64,
    /// Snapshots that have failed since one last succeeded.
    pub snapshot_failures: u32,
    pub snapshot_bytes: u64,
    /// The last record that a snapshot made since the start includes.
    pub snapshot_sequence: u64,
    /// How much had been copied when the snapshot in force began.
    pub copied_in_snapshot: u64,
    pub log_bytes: u64,
    /// What a member's log keeps from before its snapshot, for the nodes that are behind.
    pub retained_log_bytes: u64,
    /// Bytes that a failed write has left to be written.
    pub queued_bytes: usize,
    pub is_syncing: bool,
    pub fsync_seconds: Histogram,
    /// The name of a backup that has not yet begun.
    pub backup_requested: Option<String>,
    pub segment_bytes: u64,
    /// Segments are being compacted or removed.
    pub is_reclaiming: bool,
    /// How much more commands that add data may take of the disk.
    pub disk_headroom: u64,
    /// Which of the two bounds is the nearer.
    pub disk_bound: DiskBound,
    /// The bound is so near that packing and compaction should not wait.
    pub is_disk_short: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiskBound {
    Maxdisk,
    FreeSpace,
}

impl std::fmt::Display for DiskBound {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Maxdisk => "the data folder and its next snapshot would pass 'maxdisk'",
            Self::FreeSpace => "the disk would have no room for the next snapshot",
        })
    }
}

impl Status {
    /// The snapshot, the logs and the segments.
    pub fn folder_bytes(&self) -> u64 {
        self.snapshot_bytes + self.log_bytes + self.retained_log_bytes + self.segment_bytes
    }

    /// Whether every command that adds data is refused.
    pub fn is_disk_full(&self) -> bool {
        self.disk_headroom == 0
    }
}

impl Default for Status {
    fn default() -> Self {
        Self {
            snapshot_requested: false,
            snapshot_started: None,
            last_snapshot_ms: None,
            snapshots: 0,
            snapshot_failures: 0,
            snapshot_bytes: 0,
            snapshot_sequence: 0,
            copied_in_snapshot: 0,
            log_bytes: 0,
            retained_log_bytes: 0,
            queued_bytes: 0,
            is_syncing: false,
            backup_requested: None,
            segment_bytes: 0,
            is_reclaiming: false,
            disk_headroom: u64::MAX,
            disk_bound: DiskBound::FreeSpace,
            is_disk_short: false,
            // From 125 microseconds to 4 seconds.
            fsync_seconds: Histogram::new(exponential_buckets(0.000_125, 2.0, 16)),
        }
    }
}
