//! The commands that give data in Redis's formats, and `RESTORE`.

use std::fs;
use std::io::Read;
use std::net::Shutdown;

use crate::support::contents::{
    STREAM_WITH_POLICY, assert_same_contents, copy_of, files_in, redis_fixture,
};
use crate::support::generate::Dice;
use crate::support::{Client, Process, Reply, setting, wait_until};

/// A memory-only server that has imported every kind of value.
fn filled() -> (Process, tempfile::TempDir) {
    let folder = copy_of(&redis_fixture("redis-8.8"));
    (Process::xrill(&["--dir", folder.path().to_str().unwrap(), "--save", ""]), folder)
}

fn loaded_from(dump: &[u8]) -> Process {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("dump.rdb"), dump).unwrap();
    Process::xrill(&["--dir", folder.path().to_str().unwrap(), "--save", ""])
}

fn dump_of(server: &Process) -> Vec<u8> {
    fs::read(server.folder().join("dump.rdb")).unwrap()
}

fn restore(client: &mut Client, key_and_ttl: &str, payload: &[u8], options: &str) -> Reply {
    let words = |text: &str| text.split_whitespace().map(Vec::from).collect();
    client.call_args(
        &[words("RESTORE"), words(key_and_ttl), vec![payload.to_vec()], words(options)].concat(),
    )
}

fn wait_for_background_save(client: &mut Client) {
    wait_until("the save ends", || client.info("rdb_bgsave_in_progress") == "0");
}

#[test]
fn a_saved_file_holds_everything() {
    let (server, folder) = filled();
    let path = folder.path().join("dump.rdb");
    fs::remove_file(&path).unwrap();
    assert_eq!(server.client().call("SAVE"), "OK");
    let copy = loaded_from(&fs::read(path).unwrap());
    assert_same_contents(&mut server.client(), &mut copy.client(), &[], "SAVE");
}

#[test]
fn commands_behind_a_save_wait_for_it_even_after_a_hang_up() {
    let server = Process::xrill(&[]);
    let mut client = server.client();
    client.send_raw(b"SET a 1\r\nSAVE\r\nINCR a\r\nCLIENT REPLY SKIP\r\nSAVE\r\nINCR a\r\n");
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.read_until_closed(), "+OK\r\n+OK\r\n:2\r\n:3\r\n");
    assert_eq!(loaded_from(&dump_of(&server)).client().call("GET a").text(), "2");
    assert_eq!(server.client().info("rdb_changes_since_last_save"), "1");
}

#[test]
fn a_background_save_holds_the_data_of_its_instant() {
    let server = Process::xrill(&[]);
    let mut client = server.client();
    client.send_raw(b"SET a 1\r\nBGSAVE\r\nBGSAVE\r\nSAVE\r\nFLUSHALL\r\n");
    let busy = "-ERR Background save already in progress";
    for expected in ["OK", "Background saving started", busy, busy, "OK"] {
        assert_eq!(client.read(), expected);
    }
    wait_for_background_save(&mut client);
    assert_eq!(loaded_from(&dump_of(&server)).client().call("GET a").text(), "1");
    assert_eq!(client.call("LASTSAVE").to_string(), client.info("rdb_last_save_time"));

    client.run("MULTI\nSET a 2\nBGSAVE\nSET b 2");
    assert_eq!(client.call("EXEC"), "[OK, Background saving scheduled, OK]");
    wait_for_background_save(&mut client);
    assert_eq!(loaded_from(&dump_of(&server)).client().call("EXISTS a b"), "2");
    assert_eq!(client.info("rdb_saves"), "2");
}

#[test]
fn a_failed_save_keeps_the_older_file_and_the_server() {
    let mut server = Process::xrill_limited("-f 16", &[]);
    let mut client = server.client();
    client.run("SET a 1\nSAVE");
    let before = files_in(server.folder());
    client.call_args(&["SET", "large", &"x".repeat(100_000)]);
    assert!(client.call("SAVE").to_string().starts_with("-ERR Failed to save"));
    assert_eq!(client.call("SHUTDOWN SAVE"), "-ERR Errors trying to SHUTDOWN. Check logs.");
    assert_eq!(client.info("rdb_last_bgsave_status"), "err");
    client.send("SHUTDOWN SAVE FORCE");
    assert!(server.wait().success());
    assert!(files_in(server.folder()) == before);
}

#[test]
fn only_shutdown_save_writes_a_file() {
    for (command, files) in [("SHUTDOWN", 0), ("SHUTDOWN NOSAVE", 0), ("SHUTDOWN SAVE", 1)] {
        let mut server = Process::xrill(&[]);
        let mut client = server.client();
        client.run("SET a 1");
        client.send(command);
        assert_eq!(client.read_until_closed(), "");
        assert!(server.wait().success());
        assert_eq!(files_in(server.folder()).len(), files, "{command}");
    }
}

#[test]
fn sync_sends_a_file_between_two_marks_and_refuses_a_replica() {
    let (server, _folder) = filled();
    let mut client = server.client();
    assert!(client.call("SYNC").to_string().starts_with("-ERR xrill has no replication"));
    client.call_args(&["SET", "large", &"x".repeat(2_000_000)]);
    client.run("REPLCONF capa eof rdb-only 1");
    client.send_raw(b"SYNC\r\nPING\r\n");
    let mut sent = Vec::new();
    client.socket().read_to_end(&mut sent).unwrap();
    let (mark, rest) = sent.strip_prefix(b"\n$EOF:").unwrap().split_at(40);
    let copy = loaded_from(rest[2..].strip_suffix(mark).unwrap());
    assert_same_contents(&mut server.client(), &mut copy.client(), &[], "SYNC");
}

#[test]
fn restore_obeys_its_options() {
    let server = Process::xrill(&[]);
    let client = &mut server.client();
    client.run("XADD s 1-1 f v");
    let payload = &client.call("DUMP s").bytes().to_vec();
    assert_eq!(client.call("DUMP missing"), "nil");
    assert_eq!(restore(client, "s 0", payload, ""), "-BUSYKEY Target key name already exists.");
    assert_eq!(restore(client, "t 4000000000000", payload, "ABSTTL IDLETIME 5000"), "OK");
    assert!(client.call("OBJECT IDLETIME t").integer() >= 5000);
    assert_eq!(client.call("PEXPIRETIME t"), "4000000000000");
    assert_eq!(restore(client, "t 500000", payload, "REPLACE FREQ 9"), "OK");
    assert!((400..=500).contains(&client.call("TTL t").integer()));
    assert_eq!(restore(client, "t 5", payload, "REPLACE ABSTTL"), "OK");
    assert_eq!(client.call("EXISTS t"), "0");

    let mut reader = server.client();
    reader.send("XREAD BLOCK 0 STREAMS t 0");
    client.wait_for_blocked(1);
    assert_eq!(restore(client, "t 0", payload, ""), "OK");
    assert_eq!(reader.read(), r#"[["t", [["1-1", ["f", "v"]]]]]"#);
}

#[test]
fn a_stream_that_redis_7_would_misread_declares_a_version_that_it_refuses() {
    let server = Process::xrill(&[]);
    let mut client = server.client();
    for (length, version) in [(16_377, 11), (16_379, 11), (16_378, 14)] {
        client.call_args(&["XADD", "s", "*", "f", &"x".repeat(length)]);
        assert_eq!(client.call("DUMP s").bytes().iter().nth_back(9), Some(&version));
    }
}

#[test]
fn a_bad_payload_changes_nothing() {
    let server = Process::xrill(&["--proto-max-bulk-len", "1mb"]);
    let client = &mut server.client();
    client.run("SET k old");
    let unchecked = |body: &[u8]| [body, &[14, 0], &[0; 8]].concat();
    let mut flipped = client.call("DUMP k").bytes().to_vec();
    flipped[2] ^= 1;
    for (payload, error) in [
        (flipped, "DUMP payload version or checksum are wrong"),
        (unchecked(b"\x00\x81\x7f\xff\xff\xff\xff\xff\xff\xffab"), "Bad data format"),
        (unchecked(b"\x01\x81\x7f\xff\xff\xff\xff\xff\xff\xff\x01a"), "Bad data format"),
        (unchecked(b"\x02\x02\x01a\x01a"), "Bad data format"),
        (unchecked(b"\x02\x00"), "Bad data format"),
        (unchecked(b"\x05\x01\x01a\0\0\0\0\0\0\xf8\x7f"), "Bad data format"),
        (
            unchecked(b"\x00\xc3\x02\x80\x40\0\0\0\x00a"),
            "the payload expands past proto-max-bulk-len",
        ),
        (unchecked(b"\x1c\x01\x00\x00\x03\x01a"), "xrill cannot hold an array"),
    ] {
        assert_eq!(
            restore(client, "k 0", &payload, "REPLACE").to_string(),
            format!("-ERR {error}")
        );
        assert_eq!(client.call("GET k").text(), "old");
    }
}

const EXERCISES: &[&str] = &[
    "XINFO STREAM s FULL",
    "XINFO CONSUMERS s pack",
    "XRILL.STATS s",
    "XRILL.POLICY SET s pack ORDERBY size ACKWAIT 1 BACKOFF 1 9 CONSUMERTTL 1",
    "XRILL.POLICY SET s pack MAXDELIVERIES 2 DEADLETTER dead",
    "XRILL.RETENTION SET s MAXLEN 0 ACKED",
    "XADD s * f v",
    "XADD s IDMP till first * f v",
    "XREADGROUP GROUP audit ann STREAMS s >",
    "XREADGROUP GROUP pack ann CLAIM 0 STREAMS s >",
    "XREADGROUP GROUP pack bo STREAMS s 0",
    "XAUTOCLAIM s pack cy 0 0",
    "XPENDING s pack - + 9",
    "XACKDEL s pack ACKED IDS 2 2-0 2-5",
    "XTRIM s MAXLEN 1",
    "XGROUP DELCONSUMER s pack bo",
    "DUMP s",
];

/// A payload can state counters, positions and times that no commands would lead to.
#[test]
fn any_stream_that_restore_accepts_takes_commands_and_survives_a_restart() {
    let (origin, _folder) = filled();
    let payloads = ["orders", "payments"].map(|key| origin.client().call_args(&["DUMP", key]));
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--dir", folder.path().to_str().unwrap()];
    let (server, mut dice) = (Process::xrill(&flags), Dice::new(setting("SEED", 0)));
    let (client, mut accepted) = (&mut server.client(), 0);
    for round in 0..setting("PAYLOADS", 500) {
        let payload = payloads[round as usize % 2].bytes();
        let (body, footer) = payload.split_at(payload.len() - 10);
        let at = dice.number(0..=body.len() as i64 - 1) as usize;
        let largest = b"\x81\xff\xff\xff\xff\xff\xff\xff\xfe";
        let change = dice.pick(&[&[0][..], &[1], &[0x3f], &[0x7f], &[0xff], largest]);
        let changed = [&body[..at], change, &body[at + 1..], &footer[..2], &[0; 8]].concat();
        if restore(client, "s 0", &changed, "REPLACE").is_error() {
            continue;
        }
        accepted += 1;
        for _ in 0..12 {
            client.call(dice.pick(EXERCISES));
        }
    }
    assert!(accepted > 50, "{accepted}");
    client.run("SET last 1");
    drop(server);
    assert_eq!(Process::xrill(&flags).client().call("EXISTS last"), "1");
}

fn governed() -> Process {
    let server = Process::xrill(&[]);
    server.client().run(STREAM_WITH_POLICY);
    server
}

#[test]
fn what_redis_s_format_cannot_hold_is_named_in_the_log() {
    let server = governed();
    let mut client = server.client();
    client.run("DUMP s\nDUMP s\nSAVE\nREPLCONF capa eof rdb-only 1");
    client.send("SYNC");
    for subject in ["DUMP", "dump.rdb", "SYNC sends"] {
        server.wait_for_log(&format!(
            "{subject} leaves out the retention of 's' in database 0, the policy of 'g' on 's' in \
             database 0; it lists 2 held entries as pending"
        ));
    }
    assert_eq!(server.log().matches("DUMP leaves out").count(), 1);
}

#[test]
fn a_policy_set_again_hands_out_every_entry_of_a_copy_in_order() {
    let (server, restored) = (governed(), Process::xrill(&[]));
    server.client().run("SAVE");
    let payload = server.client().call("DUMP s");
    assert_eq!(restore(&mut restored.client(), "s 0", payload.bytes(), ""), "OK");
    for copy in [restored, loaded_from(&dump_of(&server))] {
        let mut client = copy.client();
        assert_eq!(client.call("XRILL.POLICY GET s g"), "[]");
        client.run("XRILL.POLICY SET s g ORDERBY k");
        for (done, next) in [("9", &["3-0", "5-0"][..]), ("1", &["2-0"]), ("2", &["4-0"])] {
            client.run(&format!("XACK s g {done}"));
            let read = client.call("XREADGROUP GROUP g bo STREAMS s >");
            let ids: Vec<_> = read[0][1].items().iter().map(|entry| entry[0].text()).collect();
            assert_eq!(ids, next);
        }
    }
}
