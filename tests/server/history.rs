//! Commands on entries that lie in frames: waiting for the disk, memory, and damage.

use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;

use tempfile::{TempDir, tempdir};

use crate::cli::run;
use crate::persistence::snapshot;
use crate::segments::{add, assert_holds, segments, start, value, wait_for_spilling};
use crate::support::http::load;
use crate::support::{Client, Process, Reply, encode, wait_until};

fn ids(entries: &Reply) -> Vec<u64> {
    let id = |entry: &Reply| entry.items()[0].text().strip_suffix("-0").unwrap().parse().unwrap();
    entries.items().iter().map(id).collect()
}

/// The IDs in the reply of a read of one stream.
fn read(client: &mut Client, request: &str) -> Vec<u64> {
    ids(&client.call(request).items()[0].items()[1])
}

struct Damaged {
    dir: TempDir,
    server: Process,
    lost: RangeInclusive<u64>,
}

/// Runs `script` on entries 1 to 999 of `s`, and restarts with one frame in their middle damaged.
fn damaged_after(script: &str) -> Damaged {
    let dir = tempdir().unwrap();
    let flags = ["--dir", dir.path().to_str().unwrap(), "--stream-pack-delay", "100000000"];
    let server = Process::xrill(&flags);
    let mut client = server.client();
    add(&mut client, "s", 1..1000);
    client.run(script);
    client.run("CONFIG SET stream-pack-delay 0");
    wait_for_spilling(&mut client);
    snapshot(&mut client);
    drop(server);
    let path = segments(dir.path()).into_iter().max_by_key(|path| path.metadata().unwrap().len());
    let mut bytes = fs::read(path.as_ref().unwrap()).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path.unwrap(), bytes).unwrap();
    let server = start(dir.path(), &[]);
    let mut client = server.client();
    let is_lost = |id: &u64| client.call(&format!("XRANGE s {id} {id}")).is_error();
    let lost: Vec<_> = (1..1000).filter(is_lost).collect();
    let lost = lost[0]..=lost[lost.len() - 1];
    assert!(*lost.start() > 10 && *lost.end() < 990, "{lost:?}");
    Damaged { dir, server, lost }
}

impl Damaged {
    #[track_caller]
    fn assert_fails(&self, request: &str) {
        let reply = self.server.client().call(request);
        let entries = format!("(entries {}-0 to {}-0)", self.lost.start(), self.lost.end());
        let text = if reply.is_error() { reply.text() } else { "it succeeded".into() };
        assert!(text.contains(".segment") && text.ends_with(&entries), "{request}: {text}");
    }

    fn before(&self) -> Vec<u64> {
        (1..*self.lost.start()).collect()
    }
}

#[test]
fn a_group_stops_before_a_damaged_frame() {
    for policy in ["", "XRILL.POLICY SET s g ORDERBY v", "XRILL.POLICY SET s g ACKWAIT 1000000"] {
        let damaged = damaged_after(format!("XGROUP CREATE s g 0\n{policy}").trim());
        let (mut client, request) = (damaged.server.client(), "XREADGROUP GROUP g c STREAMS s >");
        assert_eq!(read(&mut client, request), damaged.before());
        let groups = client.call("XINFO GROUPS s");
        damaged.assert_fails(request);
        damaged.assert_fails("XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
        assert_eq!(client.call("XINFO GROUPS s"), groups);
        client.run(&format!("XGROUP SETID s g {}", damaged.lost.end()));
        assert!(read(&mut client, request).into_iter().eq(damaged.lost.end() + 1..1000));
    }
}

#[test]
fn an_entry_that_cannot_be_read_stays_pending() {
    let damaged = damaged_after("XGROUP CREATE s g 0\nXREADGROUP GROUP g c STREAMS s >");
    let (mut client, first) = (damaged.server.client(), *damaged.lost.start());
    assert_eq!(read(&mut client, "XREADGROUP GROUP g c STREAMS s 0"), damaged.before());
    damaged.assert_fails(&format!("XREADGROUP GROUP g c STREAMS s {}", first - 1));
    let claimed = client.call("XAUTOCLAIM s g d 0 0 COUNT 1000");
    assert_eq!(claimed.items()[0].text(), format!("{first}-0"));
    assert_eq!(ids(&claimed.items()[1]), damaged.before());
    damaged.assert_fails(&format!("XAUTOCLAIM s g d 0 {first}"));
    damaged.assert_fails("XREADGROUP GROUP g e CLAIM 0 STREAMS s >");
    damaged.assert_fails(&format!("XCLAIM s g d 0 {first}"));
    assert_eq!(ids(&client.call(&format!("XCLAIM s g e 0 1 {first} 999"))), [1, 999]);
    for command in ["XDEL s", "XDELEX s DELREF IDS 2", "XACKDEL s g IDS 2"] {
        damaged.assert_fails(&format!("{command} 1 {first}"));
    }
    assert_eq!(client.call("XPENDING s g").items()[0], "999");
    assert_eq!(client.call("XLEN s"), "999");
}

#[test]
fn an_empty_history_does_not_hide_a_damaged_frame() {
    let damaged = damaged_after(
        "XGROUP CREATE s g 0\nXREADGROUP GROUP g c STREAMS s >\nXGROUP CREATE a g 0 MKSTREAM",
    );
    damaged
        .assert_fails(&format!("XREADGROUP GROUP g c STREAMS a s 0 {}", damaged.lost.start() - 1));
}

#[test]
fn a_deletion_that_would_make_a_damaged_frame_the_last_changes_nothing() {
    let damaged = damaged_after("XGROUP CREATE s g 0\nXREADGROUP GROUP g c STREAMS s >");
    let (mut client, next) = (damaged.server.client(), damaged.lost.end() + 1);
    load(&mut client, (next + 1..999).map(|id| format!("XDEL s {id}")));
    for ids in [format!("1 999 {next}"), format!("1 {next} 999")] {
        for command in ["XDEL s", "XDELEX s DELREF IDS 3", "XACKDEL s g IDS 3"] {
            damaged.assert_fails(&format!("{command} {ids}"));
            assert_eq!(client.call("XLEN s").integer() as u64, next + 1);
            assert_eq!(client.call("XPENDING s g").items()[0], "999");
        }
    }
    assert_eq!(client.call("XDEL s 1 999"), "2");
}

#[test]
fn a_repair_releases_the_held_entries_that_it_drops() {
    let add = |id| format!("XADD s {id} at 99999999999999 v {}\n", value(id));
    let Damaged { dir, server, lost } = damaged_after(&format!(
        "DEL s\n{}XGROUP CREATE s g 0\nXRILL.POLICY SET s g NOTBEFORE at\n\
         XREADGROUP GROUP g c STREAMS s >",
        (1..1000).map(add).collect::<String>()
    ));
    let held = |server: &Process| {
        let stats = server.client().call("XRILL.STATS s");
        let mut fields = stats.items()[0].items().chunks(2);
        fields.find(|pair| pair[0].text() == "held").unwrap()[1].integer() as usize
    };
    assert_eq!(held(&server), 999);
    drop(server);
    assert_eq!(run(&["check", dir.path().to_str().unwrap(), "--repair"], "").0, 0);
    assert_eq!(held(&start(dir.path(), &[])), 999 - lost.count());
}

#[test]
fn reads_that_reach_a_damaged_frame_fail() {
    let damaged = damaged_after("XADD other 1 f v");
    for request in [
        "XRANGE s - +",
        "XREVRANGE s + -",
        "XREAD STREAMS other s 0 0",
        "XINFO STREAM s FULL COUNT 0",
        "DUMP s",
    ] {
        damaged.assert_fails(request);
    }
    let mut client = damaged.server.client();
    assert!(client.call("SAVE").is_error());
    assert!(client.info_number("history_read_errors") > 0);
}

#[test]
fn a_trim_passes_a_damaged_frame_only_whole() {
    let groups = "XGROUP CREATE s g $";
    for mode in ["KEEPREF", "DELREF", "ACKED"] {
        let damaged = damaged_after(groups);
        let (mut client, (first, last)) =
            (damaged.server.client(), damaged.lost.clone().into_inner());
        client.run(&format!("XTRIM s MINID {first} {mode}"));
        damaged.assert_fails(&format!("XTRIM s MINID {last} {mode}"));
        client.run(&format!("XADD s {mode} MINID {last} 1000 v {}", value(1000)));
        assert_eq!(client.call("XLEN s").integer() as u64, 1001 - first);
        client.run(&format!("XTRIM s MINID {} {mode}", last + 1));
        assert_holds(&mut client, "s", last + 1..1001);
    }
}

#[test]
fn retention_waits_at_a_damaged_frame_until_all_of_it_can_go() {
    for mode in ["KEEPREF", "ACKED"] {
        let damaged = damaged_after("XGROUP CREATE s g $");
        let (mut client, (first, last)) =
            (damaged.server.client(), damaged.lost.clone().into_inner());
        client.run(&format!("XRILL.RETENTION SET s MAXLEN {} {mode}", 1000 - last));
        assert_eq!(client.call("XLEN s").integer() as u64, 1000 - first);
        add(&mut client, "s", 1000..1001);
        wait_until("it is trimmed", || client.call("XLEN s").integer() as u64 == 1000 - last);
        assert_holds(&mut client, "s", last + 1..1001);
    }
}

#[test]
fn an_ordered_group_delivers_nothing_while_a_value_is_unknown() {
    let damaged = damaged_after(
        "XGROUP CREATE s g 0\nXRILL.POLICY SET s g ORDERBY v\nXREADGROUP GROUP g c STREAMS s >",
    );
    let (mut client, request) = (damaged.server.client(), "XREADGROUP GROUP g d STREAMS s >");
    client.run(&format!("XADD s 1000 v {}", value(*damaged.lost.start())));
    damaged.assert_fails(request);
    damaged.assert_fails(request);
    damaged.lost.clone().for_each(|id| client.run(&format!("XACK s g {id}")));
    damaged.assert_fails(request);
    assert_eq!(read(&mut client, request), [1000]);
}

#[test]
fn a_dead_letter_that_cannot_be_read_stays_pending() {
    let damaged = damaged_after(
        "XGROUP CREATE s g 0\nXRILL.POLICY SET s g MAXDELIVERIES 2 DEADLETTER dead\n\
         XREADGROUP GROUP g c STREAMS s >",
    );
    let mut client = damaged.server.client();
    client.run(&format!("XNACK s g FATAL IDS 2 1 {}", damaged.lost.start()));
    assert_eq!(client.call("XPENDING s g").items()[0], "998");
    assert_eq!(client.call("XLEN dead"), "1");
}

#[test]
fn a_request_that_waits_for_the_disk_keeps_its_place_and_counts_once() {
    let dir = tempdir().unwrap();
    let server = start(dir.path(), &[]);
    let mut client = server.client();
    add(&mut client, "s", 1..1000);
    wait_for_spilling(&mut client);
    client.run("CONFIG RESETSTAT");
    let ids_asked = [900, 1, 500, 200, 700];
    for id in ids_asked {
        client.send(&format!("XRANGE s {id} {id}"));
        client.send(&format!("ECHO {id}"));
    }
    // A client that leaves while it waits must leave nothing behind.
    server.client().send("XREVRANGE s 400 400");
    for id in ids_asked {
        assert_eq!(ids(&client.read()), [id]);
        assert_eq!(client.read().text(), id.to_string());
    }
    assert!(client.info("cmdstat_xrange").starts_with("calls=5,"));
    client.run("MULTI\nXRANGE s 300 300\nXDEL s 600");
    let replies = client.call("EXEC");
    assert_eq!((ids(&replies.items()[0]), replies.items()[1].integer()), (vec![300], 1));
}

#[test]
fn trimming_whole_frames_reads_none() {
    for mode in ["KEEPREF", "ACKED"] {
        let dir = tempdir().unwrap();
        let server = start(dir.path(), &[]);
        let mut client = server.client();
        add(&mut client, "s", 1..5000);
        client.run("XGROUP CREATE s g $");
        wait_for_spilling(&mut client);
        client.run("CONFIG SET stream-cache-size 1mb stream-pack-delay 100000000");
        let before = client.info_number("history_cache_misses");
        assert_eq!(client.call(&format!("XTRIM s MINID 4000 {mode}")), "3999");
        assert!(client.info_number("history_cache_misses") - before <= 2);
    }
}

#[test]
fn without_a_folder_writers_get_oom_only_once_everything_is_packed() {
    let server = Process::xrill(&["--maxmemory", "8mb"]);
    let mut client = server.client();
    let mut add = |id: &u64| client.call(&format!("XADD s {id} v {}", value(*id).repeat(4)));
    let refused = (1..).find(|id| add(id).is_error()).unwrap();
    assert!(add(&refused).text().starts_with("OOM"));
    assert!(refused * 4000 > 24 << 20, "it took only {refused} entries");
    assert_eq!(client.info("history_packing_in_progress"), "0");
    assert_eq!(ids(&client.call("XRANGE s - + COUNT 2")), [1, 2]);
}

#[test]
fn a_writer_that_never_pauses_waits_for_packing_and_is_not_refused() {
    const ENTRIES: u64 = 40_000;
    let dir = tempdir().unwrap();
    let server = Process::xrill(&["--dir", dir.path().to_str().unwrap(), "--maxmemory", "4mb"]);
    let (mut client, mut requests) = (server.client(), Vec::new());
    for id in 1..=ENTRIES {
        encode(&mut requests, &["XADD", "s", &id.to_string(), "v", &value(id)]);
    }
    let mut socket = client.socket().try_clone().unwrap();
    let sender = std::thread::spawn(move || socket.write_all(&requests).unwrap());
    (1..=ENTRIES).for_each(|id| assert_eq!(client.read().text(), format!("{id}-0")));
    sender.join().unwrap();
}

#[test]
fn copies_count_toward_maxdisk() {
    let dir = tempdir().unwrap();
    let server = start(dir.path(), &["--maxdisk", "20mb"]);
    let mut client = server.client();
    load(&mut client, (0..2000).map(|id| format!("HSET h {id} {}", value(id))));
    (0..40).for_each(|number| client.send(&format!("COPY h {number}")));
    let copied = (0..40).filter(|_| !client.read().is_error()).count();
    assert!((1..5).contains(&copied), "{copied} copies were made");
    snapshot(&mut client);
    assert!(client.info_number("disk_used_bytes") < 10 << 20);
    assert!(client.call("COPY h more").text().starts_with("DISKFULL"));
    client.run("FLUSHALL");
    wait_until("there is room again", || client.call("SET k v") == "OK");
}

#[test]
fn a_start_packs_again_what_scattered_deletions_unpack() {
    let dir = tempdir().unwrap();
    let server = start(dir.path(), &[]);
    let mut client = server.client();
    add(&mut client, "s", 1..20_000);
    wait_for_spilling(&mut client);
    snapshot(&mut client);
    client.run("CONFIG SET auto-aof-rewrite-percentage 0 stream-cache-size 1mb");
    load(&mut client, (1..20_000).step_by(3).map(|id| format!("XDEL s {id}")));
    drop(server);
    let flags = ["--dir", dir.path().to_str().unwrap(), "--maxmemory", "8mb"];
    assert!(Process::xrill(&flags).client().info_number("used_memory_peak") < 10 << 20);
}
