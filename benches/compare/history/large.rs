//! 10 GB of JSON orders under `maxmemory 128mb`, in one stream and in many.
//!
//! Loading takes minutes, so each layout is loaded once and its rows are single runs, in turn.

use std::cell::LazyCell;
use std::path::Path;
use std::time::{Duration, Instant};

use super::entries::{self, Kind, Producer};
use super::{reads, show, show_beside_redis};
use crate::folder;
use crate::report::{self, figure, ratio, shrunk};
use crate::subject::{Subject, peak_resident_bytes};
use crate::support::{Process, wait_until};
use crate::wire::pipeline;

/// Of fields and values.
const BYTES: usize = 10_000_000_000;
const STREAMS: usize = 10_000;
/// At a very small size there are fewer streams, so that each still closes some blocks.
const LEAST_STREAM_BYTES: usize = 50_000;
/// The entries that a group catches up on, and all that Redis holds.
const SAMPLE: usize = 1_000_000;
const RANDOM_PAGES: usize = 2000;
const RECLAIM_LIMIT: Duration = Duration::from_secs(60);

const LOAD: &str = "seconds to load, with no OOM";
const START: &str = "start after a kill, s";
const DISK: &str = "folder with its log, as packing ends, % of the JSON's size";
const SNAPSHOT: &str = "snapshot, s";
const DISK_AFTER: &str = "folder after that snapshot, % of the JSON's size";
const RANGE: &str = "random XRANGE COUNT 100 from cold disk, p50 µs";
const CATCH_UP: &str = "a group catching up from cold disk, CPU ns per entry";
const LIVE: &str = "a live group's p99 while another reads all history / alone";
const RECLAIM: &str = "nine tenths trimmed, seconds until a quarter of the folder is left";
const PEAK: &str = "peak resident MB throughout";

fn start_in(folder: &Path) -> Process {
    let folder = folder.to_str().unwrap();
    Subject::Xrill.start(&["--appendonly", "yes", "--dir", folder, "--maxmemory", "128mb"])
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn wait_for_snapshot(server: &Process) {
    let mut client = server.client();
    wait_until("no snapshot is running", || {
        let info = client.call("INFO persistence").text();
        !["in_progress:1", "scheduled:1"].iter().any(|sign| info.contains(sign))
    });
    assert_eq!(client.info("aof_last_bgrewrite_status"), "ok");
}

struct Layout {
    label: String,
    streams: usize,
    folder: tempfile::TempDir,
}

impl Layout {
    /// The row's full name, if it is wanted.
    fn row(&self, measure: &str) -> Option<String> {
        Some(format!("{}: {measure}", self.label)).filter(|name| report::is_wanted(name))
    }

    fn show(&self, measure: &str, target: &str, value: f64) {
        if let Some(name) = self.row(measure) {
            show(&name, target, figure(value));
        }
    }

    fn run(&self) {
        let rows = [LOAD, START, DISK, SNAPSHOT, DISK_AFTER, RECLAIM, PEAK].into_iter();
        let read_rows = [RANGE, CATCH_UP, LIVE].into_iter().filter(|_| self.streams == 1);
        if rows.chain(read_rows).all(|measure| self.row(measure).is_none()) {
            return;
        }
        let (path, bytes) = (self.folder.path(), shrunk(BYTES));
        let (server, mut producer) = (start_in(path), Producer::new(Kind::Orders, self.streams));
        self.show(LOAD, "", seconds(|| producer.add_until(&server, |it| it.payload >= bytes)));

        // It is killed at its busiest, with packing and perhaps a snapshot under way.
        let peak_in_load = peak_resident_bytes(&server);
        drop(server);
        let killed_at = Instant::now();
        let server = start_in(path);
        let mut client = server.client();
        client.run("PING");
        self.show(START, "under 2", killed_at.elapsed().as_secs_f64());
        let length = |stream| client.call(&format!("XLEN {}", entries::key(stream))).integer();
        assert_eq!((0..self.streams).map(length).sum::<i64>() as usize, producer.entries);

        client.wait_for_packing();
        wait_for_snapshot(&server);
        let disk_share = || 100.0 * folder::disk_bytes(path) / producer.json_bytes as f64;
        self.show(DISK, "under 33", disk_share());
        let snapshot = seconds(|| {
            client.run("BGREWRITEAOF");
            wait_for_snapshot(&server);
        });
        self.show(SNAPSHOT, "under 2", snapshot);
        self.show(DISK_AFTER, "under 33", disk_share());
        if self.streams == 1 {
            self.read(&server, producer.entries);
        }
        if let Some(name) = self.row(RECLAIM) {
            show(&name, "under 60", self.reclaim(&server, producer.entries));
        }
        self.show(PEAK, "under 200", peak_in_load.max(peak_resident_bytes(&server)) / 1e6);
    }

    /// Drops the page cache first, and returns the megabytes that `work` made the server read.
    fn cold<T>(&self, server: &Process, work: impl FnOnce() -> T) -> (T, String) {
        folder::drop_page_cache(self.folder.path());
        let before = folder::bytes_read(server);
        (work(), figure((folder::bytes_read(server) - before) / 1e6))
    }

    /// Redis reads from memory, and has no log.
    fn read(&self, server: &Process, entries: usize) {
        const READ: &str = "… MB read from the disk";
        let (sample, pages) = (shrunk(SAMPLE), shrunk(RANDOM_PAGES).max(100));
        let redis = LazyCell::new(|| {
            let redis = Subject::Redis.start(&[]);
            entries::add(&redis, Kind::Orders, sample);
            redis
        });
        if let Some(name) = self.row(RANGE) {
            let (ours, read) = self.cold(server, || reads::random_pages(server, pages));
            let theirs = reads::random_pages(&redis, pages);
            for (index, name) in [&name, "… p99 µs", "… CPU µs"].into_iter().enumerate() {
                show_beside_redis(name, "", [ours[index], theirs[index]]);
            }
            show(READ, "", read);
        }
        if let Some(name) = self.row(CATCH_UP) {
            let (ours, read) = self.cold(server, || reads::catch_up(server, sample));
            show_beside_redis(&name, "4x", [ours, reads::catch_up(&redis, sample)]);
            show(READ, "", read);
        }
        if let Some(name) = self.row(LIVE) {
            let (ours, read) = self.cold(server, || reads::live_group(server, entries));
            let theirs = reads::live_group(&redis, sample);
            let [xrill, redis] = [ours, theirs].map(|[alone, beside, _]| ratio(beside / alone));
            report::row(&name, ["at most 2x".to_owned(), xrill, redis, String::new()]);
            show_beside_redis("… p99 alone, µs", "", [ours[0], theirs[0]]);
            show_beside_redis("… p99 beside the reader, µs", "", [ours[1], theirs[1]]);
            show("… seconds to read all history", "", figure(ours[2]));
            show(READ, "", read);
        }
    }

    /// Of many streams, nine in ten are emptied. That leaves live frames in every segment.
    fn reclaim(&self, server: &Process, entries: usize) -> String {
        let (before, start) = (folder::disk_bytes(self.folder.path()), Instant::now());
        pipeline(server, self.streams, |stream| {
            let kept = match (self.streams, stream % 10) {
                (1, _) => entries / 10,
                (_, 0) => entries,
                _ => 0,
            };
            format!("XTRIM {} MAXLEN {kept}", entries::key(stream))
        });
        loop {
            let left = folder::disk_bytes(self.folder.path()) / before;
            if left <= 0.25 {
                return figure(start.elapsed().as_secs_f64());
            } else if start.elapsed() > RECLAIM_LIMIT {
                return format!(
                    "over 60, with {:.0}% of {:.0} MB left",
                    100.0 * left,
                    before / 1e6
                );
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

pub fn run() {
    let bytes = shrunk(BYTES);
    let many = STREAMS.min(bytes / LEAST_STREAM_BYTES).max(10);
    for (streams, place) in [(1, "one stream".to_owned()), (many, format!("{many} streams"))] {
        let label = format!("{} GB in {place}", bytes as f64 / 1e9);
        Layout { label, streams, folder: tempfile::tempdir().unwrap() }.run();
    }
}
