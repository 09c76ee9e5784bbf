//! A folder of format version 1 must open for ever.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;

use crate::persistence::{copy_files, snapshot};
use crate::support::transcript::first_difference;
use crate::support::{Client, Process};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)
}

fn start(dir: &Path) -> Process {
    let dir = dir.to_str().unwrap();
    Process::xrill(&["--dir", dir, "--test-controls", "yes", "--stream-node-max-entries", "3"])
}

fn is_command(line: &str) -> bool {
    !line.is_empty() && !line.starts_with(['#', ' '])
}

/// read.txt, with the server's replies in place of the recorded ones.
fn read(client: &mut Client) -> String {
    let script = fs::read_to_string(fixture("read.txt")).unwrap();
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

fn write(client: &mut Client, database: &str) {
    let script = fs::read_to_string(fixture("write.txt")).unwrap().replace("{db}", database);
    for line in script.lines().filter(|line| is_command(line)) {
        let reply = client.call(&line.replace("\\n", "\n"));
        assert!(!reply.is_error(), "{line} gave {reply}");
    }
}

#[test]
fn a_folder_of_version_1_opens_and_so_does_its_next_snapshot() {
    let recorded = fs::read_to_string(fixture("read.txt")).unwrap();
    for is_rewritten in [false, true] {
        let dir = tempdir().unwrap();
        copy_files(&fixture("data"), dir.path());
        if is_rewritten {
            snapshot(&mut start(dir.path()).client());
        }
        let played = read(&mut start(dir.path()).client());
        if let Some(difference) = first_difference(&recorded, &played) {
            panic!("read.txt, rewritten {is_rewritten}, {difference}");
        }
    }
}

#[test]
#[ignore = "replaces the fixture"]
fn make_the_fixture() {
    let dir = tempdir().unwrap();
    let server = start(dir.path());
    let mut client = server.client();
    write(&mut client, "1");
    snapshot(&mut client);
    write(&mut client, "2");
    fs::remove_dir_all(fixture("data")).unwrap();
    fs::create_dir(fixture("data")).unwrap();
    // The reads change the state, so they come after the copy.
    copy_files(dir.path(), &fixture("data"));
    fs::write(fixture("read.txt"), read(&mut client)).unwrap();
}
