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
    pub log_bytes: u64,
    /// Bytes that a failed write has left to be written.
    pub queued_bytes: usize,
    pub is_syncing: bool,
    pub fsync_seconds: Histogram,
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
            log_bytes: 0,
            queued_bytes: 0,
            is_syncing: false,
            // From 125 microseconds to 4 seconds.
            fsync_seconds: Histogram::new(exponential_buckets(0.000_125, 2.0, 16)),
        }
    }
}
