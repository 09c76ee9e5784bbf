//! Refuses commands that add data once the data folder has no room for them.

use super::{CommandError, Context, Outcome};

/// With more headroom than this, no request's size needs looking at.
const PLENTY_BYTES: u64 = 4 << 30;

impl Context {
    #[inline]
    pub fn is_near_disk_bound(&self) -> bool {
        self.log.disk_headroom < PLENTY_BYTES
    }

    /// For a request that adds data. An `EXEC` counts with all that it has queued.
    #[inline]
    pub fn check_disk_has_room(&self, argv: &[&[u8]]) -> Outcome {
        if self.is_near_disk_bound() && !self.fits_on_disk(self.request_bytes(argv)) {
            return Err(self.disk_full_error());
        }
        Ok(())
    }

    /// Whether a request that adds data had better wait: for a snapshot that may free space, or for
    /// the log to take the requests before it and so learn what is left.
    pub fn must_wait_for_disk(&self, argv: &[&[u8]]) -> bool {
        let bytes = self.request_bytes(argv);
        if self.fits_on_disk(bytes) {
            let unlogged = self.db.unlogged_bytes();
            return self.db.commit.failure.is_none() && !self.fits_on_disk(bytes + unlogged);
        }
        self.log.snapshot_started.is_some()
    }

    /// For data that the request's own size does not show. It is taken from the headroom at once,
    /// since the log will not see it either.
    pub fn claim_disk_room(&mut self, bytes: usize) -> Outcome {
        if self.is_near_disk_bound() && !self.db.is_replaying() {
            if !self.fits_on_disk(bytes) {
                return Err(self.disk_full_error());
            }
            self.log.disk_headroom -= 2 * bytes as u64;
        }
        Ok(())
    }

    #[cold]
    pub fn disk_full_error(&self) -> CommandError {
        let bound = self.log.disk_bound.to_string();
        CommandError::from_parts(&[b"DISKFULL command not allowed when ", bound.as_bytes(), b"."])
    }

    fn request_bytes(&self, argv: &[&[u8]]) -> usize {
        let queued = self.client().transaction.as_ref().map_or(0, |transaction| transaction.bytes);
        queued + argv.iter().map(|word| word.len()).sum::<usize>()
    }

    /// They go in the log, and then in the next snapshot too.
    fn fits_on_disk(&self, bytes: usize) -> bool {
        2 * (bytes as u64) < self.log.disk_headroom
    }
}
