//! A file that only takes space, so that a full disk can be given some.
//!
//! Freeing space takes a little: a trim must be logged, and a snapshot and its manifest must be on
//! disk before the files that they replace can go.

use std::io;

use super::disk::{Access, Disk};

/// The name keeps it out of a backup made with `cp xrill*`.
pub(super) const NAME: &str = ".xrill.reserve";

/// Enough for a manifest. Every folder has this much, and `driver/reserve.rs` adds to a large one's.
pub(super) const LEAST_BYTES: u64 = 64 * 1024;

/// Makes the file at least this large, and returns whether there was room.
pub(super) fn make(disk: &dyn Disk, bytes: u64) -> bool {
    if disk.open(NAME, Access::Read).and_then(|file| file.size()).is_ok_and(|size| size >= bytes) {
        return true;
    }
    write(disk, bytes).inspect_err(|_| _ = release(disk)).is_ok()
}

fn write(disk: &dyn Disk, bytes: u64) -> io::Result<()> {
    // Zeros would take no room on a file system that compresses.
    let mut noise = vec![0; bytes as usize];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    disk.open(NAME, Access::Create)?.append_all([&noise])
}

/// Returns whether there was one.
pub(super) fn release(disk: &dyn Disk) -> bool {
    disk.remove(NAME).is_ok()
}
