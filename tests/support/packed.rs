//! For running a test a second time on entries that are packed at once, lie on disk, and are read
//! through a cache of one frame. It needs only the standard library, because the simulation inside
//! the crate shares it.

use std::time::{Duration, Instant};

/// Only closed blocks are packed, so a test needs a small `stream-node-max-entries` too.
pub const FLAGS: &[&str] = &["--stream-pack-delay", "0", "--stream-cache-size", "0"];

/// What a test has seen of `INFO history`, over any number of flushes and restarts.
#[derive(Debug, Default)]
pub struct FrameWatch {
    has_been_on_disk: bool,
    has_been_read: bool,
}

impl FrameWatch {
    /// Waits until every closed block is on disk. `info` gives the text of `INFO history`.
    #[track_caller]
    pub fn wait(&mut self, mut info: impl FnMut() -> String) {
        let start = Instant::now();
        loop {
            let text = info();
            let number = |name: &str| {
                let value =
                    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
                value.unwrap().parse::<u64>().unwrap()
            };
            assert_eq!(number("history_read_errors"), 0);
            if number("history_packing_in_progress") == 0 && number("history_memory_bytes") == 0 {
                self.has_been_on_disk |= number("history_disk_bytes") > 0;
                self.has_been_read |= number("history_cache_misses") > 0;
                return;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "packing does not end:\n{text}");
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    #[track_caller]
    pub fn assert_frames_were_stored(&self) {
        assert!(self.has_been_on_disk, "no frame reached the disk");
    }

    #[track_caller]
    pub fn assert_frames_were_read(&self) {
        self.assert_frames_were_stored();
        assert!(self.has_been_read, "no frame was read");
    }
}
