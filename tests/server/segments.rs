//! History on disk: segments, their upkeep, the disk as the bound, backups and large loads.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tempfile::tempdir;

use crate::persistence::snapshot;
use crate::support::http::load;
use crate::support::{Client, Process, wait_until};

const MB: u64 = 1 << 20;

/// It packs at once, and has a cache of one frame.
fn start(dir: &Path, flags: &[&str]) -> Process {
    let eager = ["--stream-pack-delay", "0", "--stream-cache-size", "0"];
    Process::xrill(&[&["--dir", dir.to_str().unwrap()], &eager[..], flags].concat())
}

/// A thousand hex digits, which compress to about half.
fn value(id: u64) -> String {
    let mut bytes = [0; 500];
    fastrand::Rng::with_seed(id).fill(&mut bytes);
    hex::encode(bytes)
}

fn add(client: &mut Client, key: &str, ids: Range<u64>) {
    load(client, ids.map(|id| format!("XADD {key} {id} v {}", value(id))));
}

#[track_caller]
fn assert_holds(client: &mut Client, key: &str, ids: Range<u64>) {
    assert_eq!(client.call(&format!("XLEN {key}")).integer() as u64, ids.end - ids.start);
    assert_range(client, key, ids);
}

#[track_caller]
fn assert_range(client: &mut Client, key: &str, ids: Range<u64>) {
    for first in ids.clone().step_by(500) {
        let page = first..ids.end.min(first + 500);
        let reply = client.call(&format!("XRANGE {key} {first} {}", page.end - 1));
        let found = reply.items().iter().map(|entry| entry.items()[1].items()[1].text());
        assert!(found.eq(page.map(value)), "{key} differs from {first} on");
    }
}

fn wait_for_spilling(client: &mut Client) {
    wait_until("history is on disk", || {
        client.info("history_packing_in_progress") == "0"
            && client.info_number("history_memory_bytes") == 0
    });
}

fn segments(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension() == Some("segment".as_ref())).collect();
    paths.retain(|path| path.file_name().unwrap().to_str().unwrap().starts_with("xrill"));
    paths.sort();
    paths
}

#[test]
fn a_snapshot_names_frames_and_a_kill_keeps_them() {
    let dir = tempdir().unwrap();
    let server = start(dir.path(), &[]);
    let mut client = server.client();
    add(&mut client, "s", 1..3000);
    wait_for_spilling(&mut client);
    snapshot(&mut client);
    assert!(client.info_number("aof_base_size") < 20_000);
    let on_disk = segments(dir.path()).into_iter().map(|path| path.metadata().unwrap().len());
    assert_eq!(client.info_number("disk_segment_bytes"), on_disk.sum::<u64>());
    assert!(client.info_number("history_disk_bytes") > MB);
    client.run("COPY s copy\nXTRIM s MINID 500");
    add(&mut client, "s", 3000..4000);
    wait_for_spilling(&mut client);
    drop(server);

    let server = start(dir.path(), &[]);
    assert_holds(&mut server.client(), "s", 500..4000);
    assert_holds(&mut server.client(), "copy", 1..3000);
}
