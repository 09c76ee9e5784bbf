//! A folder of each format version must open for ever.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;

use crate::cli::{assert_fails, run};
use crate::persistence::{copy_files, lift_file_size_limit, snapshot};
use crate::segments::wait_for_spilling;
use crate::support::transcript::first_difference;
use crate::support::{Client, Process, wait_until};

/// The version that the server writes.
const VERSION: u32 = 2;

fn fixture(version: u32, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}/{name}"))
}

fn version_of(dir: &Path) -> u32 {
    u32::from_le_bytes(fs::read(dir.join("xrill.manifest")).unwrap()[8..12].try_into().unwrap())
}

fn start(dir: &Path) -> Process {
    let dir = dir.to_str().unwrap();
    Process::xrill(&["--dir", dir, "--test-controls", "yes", "--stream-node-max-entries", "3"])
}

fn is_command(line: &str) -> bool {
    !line.is_empty() && !line.starts_with(['#', ' '])
}

/// read.txt, with the server's replies in place of the recorded ones.
fn read(client: &mut Client, version: u32) -> String {
    let script = fs::read_to_string(fixture(version, "read.txt")).unwrap();
    let play = |line: &str| {
        if !is_command(line) {
            return format!("{line}\n");
        }
        let mut reply = client.call(line);
        assert!(!reply.is_error(), "{line} gave {reply}");
        reply.mask_fields(&["radix-tree-nodes"]);
        format!("{line}\n  = {reply}\n")
    };
    script.lines().filter(|line| !line.starts_with(' ')).map(play).collect()
}

fn write(client: &mut Client, script: &str, blank: &str, filling: &str) {
    let script = fs::read_to_string(fixture(VERSION, script)).unwrap().replace(blank, filling);
    for line in script.lines().filter(|line| is_command(line)) {
        let reply = client.call(&line.replace("\\n", "\n"));
        assert!(!reply.is_error(), "{line} gave {reply}");
    }
}

#[test]
fn a_folder_of_each_version_opens_and_so_do_its_next_start_and_its_next_snapshot() {
    for version in 1..=VERSION {
        let recorded = fs::read_to_string(fixture(version, "read.txt")).unwrap();
        for before in ["nothing", "a start", "a snapshot"] {
            let dir = tempdir().unwrap();
            copy_files(&fixture(version, "data"), dir.path());
            assert_eq!(version_of(dir.path()), version);
            match before {
                "a start" => drop(start(dir.path())),
                "a snapshot" => snapshot(&mut start(dir.path()).client()),
                _ => {}
            }
            let played = read(&mut start(dir.path()).client(), version);
            if let Some(difference) = first_difference(&recorded, &played) {
                panic!("read.txt of version {version}, after {before}, {difference}");
            }
            assert_eq!(version_of(dir.path()), VERSION);
        }
    }
}

#[test]
fn a_check_or_a_refused_start_leaves_a_folder_at_version_1() {
    let dir = tempdir().unwrap();
    let path = dir.path().to_str().unwrap();
    copy_files(&fixture(1, "data"), dir.path());
    let (status, report) = run(&["check", path, "--repair"], "");
    assert!(status == 0 && report.contains("is sound"), "{report}");
    assert_fails(&["--port", "auto", "--dir", path, "--databases", "1"], "set databases");
    assert_eq!(version_of(dir.path()), 1);
}

#[test]
fn a_folder_of_version_1_is_served_with_no_room_and_moves_once_there_is_some() {
    let dir = tempdir().unwrap();
    copy_files(&fixture(1, "data"), dir.path());
    let server = Process::xrill_limited("-S -f 0", &["--dir", dir.path().to_str().unwrap()]);
    let mut client = server.client();
    client.run("SELECT 2");
    assert!(client.call("DBSIZE").integer() > 0);
    assert!(client.call("SET new 1").text().starts_with("MISCONF"));
    assert!(client.call("WAITAOF 1 0 0").text().starts_with("MISCONF"));
    assert_eq!(version_of(dir.path()), 1);

    lift_file_size_limit(&server);
    wait_until("writes are accepted", || !client.call("SET new 1").is_error());
    assert_eq!((version_of(dir.path()), client.info_number("aof_rewrites")), (VERSION, 0));
    drop(server);
    let server = start(dir.path());
    let mut client = server.client();
    client.run("SELECT 2");
    assert_eq!(client.call("EXISTS new"), "1");
}

#[test]
#[ignore = "replaces the fixture of the current version"]
fn make_the_fixture() {
    let dir = tempdir().unwrap();
    let server = start(dir.path());
    let mut client = server.client();
    client.run("CONFIG SET stream-pack-delay 0");
    write(&mut client, "frames.txt", "{key}", "spilled");
    wait_for_spilling(&mut client);
    client.run("CONFIG SET appendonly no save \"\"");
    write(&mut client, "frames.txt", "{key}", "inline");
    wait_until("it is packed", || client.info("history_packing_in_progress") == "0");
    client.run("CONFIG SET stream-pack-delay 1000000");
    write(&mut client, "write.txt", "{db}", "1");
    assert!(client.info_number("history_memory_bytes") > 0);
    // This makes the snapshot.
    client.run("CONFIG SET appendonly yes");
    wait_until("it is spilled", || client.info("history_memory_bytes") == "0");
    write(&mut client, "write.txt", "{db}", "2");
    let data = fixture(VERSION, "data");
    fs::create_dir_all(&data).unwrap();
    fs::remove_dir_all(&data).unwrap();
    fs::create_dir(&data).unwrap();
    // The reads change the state, so they come after the copy.
    copy_files(dir.path(), &data);
    fs::write(fixture(VERSION, "read.txt"), read(&mut client, VERSION)).unwrap();
}
