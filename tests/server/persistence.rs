//! What survives a restart, a kill and a failing disk.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tempfile::{TempDir, tempdir};

use crate::support::{Client, Process, wait_until};

fn text(dir: &TempDir) -> &str {
    dir.path().to_str().unwrap()
}

fn start(dir: &TempDir, flags: &[&str]) -> Process {
    Process::xrill(&[&["--dir", text(dir)], flags].concat())
}

/// Whether the program succeeded, and all that it said. It must end by itself.
fn run(arguments: &[&str]) -> (bool, String) {
    finish(Command::new(Process::XRILL).args(arguments))
}

fn finish(command: &mut Command) -> (bool, String) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(20);
    while child.try_wait().unwrap().is_none() && std::time::Instant::now() < deadline {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    child.kill().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code().is_some(), "{command:?} did not end");
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn refusal(dir: &TempDir, flags: &[&str]) -> String {
    let (succeeded, said) = run(&[&["--port", "auto", "--dir", text(dir)], flags].concat());
    assert!(!succeeded, "{said}");
    said
}

fn files(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_str().unwrap().ends_with(extension)).collect()
}

/// As `cp from/xrill* to`.
pub fn copy_files(from: &Path, to: &Path) {
    for file in files(from, "") {
        let name = file.file_name().unwrap().to_str().unwrap();
        if name.starts_with("xrill") {
            std::fs::copy(&file, to.join(name)).unwrap();
        }
    }
}

pub fn lift_file_size_limit(server: &Process) {
    let unlimited = Rlimit { current: None, maximum: None };
    prlimit(Pid::from_raw(server.id() as i32), Resource::Fsize, unlimited).unwrap();
}

fn edit_log(dir: &TempDir, edit: impl FnOnce(&mut Vec<u8>)) {
    let [log] = &files(dir.path(), ".log")[..] else { panic!("there should be one log") };
    let mut bytes = std::fs::read(log).unwrap();
    edit(&mut bytes);
    std::fs::write(log, bytes).unwrap();
}

pub fn snapshot(client: &mut Client) {
    // An automatic one may be running.
    wait_until("a snapshot starts", || {
        client.call("BGREWRITEAOF") == "Background append only file rewriting started"
    });
    wait_until("the snapshot ends", || client.info("aof_rewrite_in_progress") == "0");
    assert_eq!(client.info("aof_last_bgrewrite_status"), "ok");
}

#[test]
fn a_kill_loses_nothing_in_any_mode() {
    for mode in ["always", "everysec", "no"] {
        let dir = tempdir().unwrap();
        let server = start(&dir, &["--appendfsync", mode]);
        let mut client = server.client();
        client.run(
            "SELECT 3\nXADD s 1 f a\nXADD s 2 f b\nXADD s 3 f c\nXDEL s 3\nXGROUP CREATE s g 0
             XREADGROUP GROUP g ann STREAMS s >\nXCLAIM s g bo 0 2\nEXPIRE s 1000",
        );
        let state = |client: &mut Client| {
            ["XINFO STREAM s FULL", "PEXPIRETIME s"].map(|query| client.call(query))
        };
        let before = state(&mut client);
        drop(server);
        let server = start(&dir, &[]);
        let mut client = server.client();
        client.run("SELECT 3");
        assert_eq!(state(&mut client), before, "{mode}");
    }
}

/// Adds pairs of entries in transactions until the server dies, and gives those confirmed.
fn add_until_killed(mut client: Client, writer: String) -> Vec<String> {
    let mut confirmed = Vec::new();
    loop {
        let value = format!("{writer}-{}", confirmed.len());
        let request = format!("MULTI\r\nXADD a * v {value}\r\nXADD b * v {value}\r\nEXEC\r\n");
        let sent = std::io::Write::write_all(&mut client.socket(), request.as_bytes());
        match (0..4).try_fold(None, |_, _| client.try_read().map(Some)) {
            Ok(Some(reply)) if sent.is_ok() => assert_eq!(reply.items().len(), 2, "{reply}"),
            _ => return confirmed,
        }
        confirmed.push(value);
    }
}

#[test]
fn kills_under_load_during_snapshots_lose_nothing_and_split_no_transaction() {
    let (dir, mut confirmed) = (tempdir().unwrap(), BTreeSet::new());
    let eager = ["--auto-aof-rewrite-min-size", "1", "--auto-aof-rewrite-percentage", "1"];
    for (round, mode) in ["always", "everysec", "no"].repeat(2).into_iter().enumerate() {
        let server = start(&dir, &[&eager[..], &["--appendfsync", mode]].concat());
        let mut client = server.client();
        let writers = [0, 1, 2, 3].map(|writer| {
            let client = server.client();
            std::thread::spawn(move || add_until_killed(client, format!("{round}-{writer}")))
        });
        wait_until("snapshots have run", || client.info_number("aof_rewrites") > 2);
        drop(server);
        confirmed.extend(writers.into_iter().flat_map(|writer| writer.join().unwrap()));
    }
    let server = start(&dir, &[]);
    let [a, b] = ["a", "b"].map(|key| {
        let entries = server.client().call(&format!("XRANGE {key} - +"));
        entries
            .items()
            .iter()
            .map(|entry| entry.items()[1].items()[1].text())
            .collect::<BTreeSet<_>>()
    });
    assert!(!confirmed.is_empty() && a.is_superset(&confirmed));
    assert_eq!(a, b);
}

#[test]
fn a_snapshot_replaces_the_old_files() {
    let dir = tempdir().unwrap();
    let server = start(&dir, &[]);
    let mut client = server.client();
    (0..200).for_each(|_| client.run("XADD s MAXLEN 5 * f v"));
    let before = client.info_number("aof_current_size");
    snapshot(&mut client);
    let sizes = [".log", ".snapshot"].map(|kind| files(dir.path(), kind)).concat();
    let sizes: Vec<_> = sizes.iter().map(|file| file.metadata().unwrap().len()).collect();
    assert!(sizes.len() == 2 && sizes.iter().sum::<u64>() < before / 10, "{sizes:?}");
    assert!(server.stop().success());
    assert_eq!(start(&dir, &[]).client().call("XLEN s"), "5");
}

#[test]
fn ids_keep_rising_when_the_clock_is_behind_the_stream() {
    let dir = tempdir().unwrap();
    start(&dir, &[]).client().run("XADD s 99999999999999-7 f v\nXTRIM s MAXLEN 0");
    assert_eq!(start(&dir, &[]).client().call("XADD s * f v"), "\"99999999999999-8\"");
}

#[test]
fn a_consumer_seen_after_the_clock_steps_back_times_out_alike_with_or_without_a_restart() {
    for restarts in [false, true] {
        let (dir, flags) = (tempdir().unwrap(), ["--test-controls", "yes"]);
        let mut server = start(&dir, &flags);
        server.client().run(
            "XRILL.CLOCK FREEZE 4000000009000\nXGROUP CREATE s g 0 MKSTREAM
             XRILL.POLICY SET s g CONSUMERTTL 3000\nXGROUP CREATECONSUMER s g ann
             XRILL.CLOCK FREEZE 4000000000000\nXREADGROUP GROUP g ann STREAMS s >",
        );
        if restarts {
            drop(server);
            server = start(&dir, &flags);
        }
        server.client().run("XRILL.CLOCK FREEZE 4000000000000\nXRILL.CLOCK ADVANCE 3000");
        assert_eq!(server.client().call("XINFO CONSUMERS s g"), "[]", "restarts: {restarts}");
    }
}

#[test]
fn a_server_that_is_not_asked_to_persist_writes_no_file() {
    for flags in [&[][..], &["--dir", ".", "--save", ""]] {
        let mut server = Process::xrill(flags);
        let mut client = server.client();
        client.run("XADD s * f v");
        assert!(client.call("BGREWRITEAOF").is_error() && client.call("WAITAOF 1 0 0").is_error());
        client.send("SHUTDOWN");
        assert!(server.wait().success() && server.log().contains("memory only"));
        assert_eq!(files(server.folder(), ""), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_folder_in_use_or_about_to_be_ignored_is_refused() {
    let dir = tempdir().unwrap();
    let server = start(&dir, &[]);
    server.client().run("SELECT 9\nXADD s * f v");
    assert!(refusal(&dir, &[]).contains("is locked by another xrill"));
    drop(server);
    assert!(refusal(&dir, &["--save", ""]).contains("holds xrill data"));
    assert!(refusal(&dir, &["--databases", "4"]).contains("set databases to 10 or more"));
    std::fs::remove_file(&files(dir.path(), ".log")[0]).unwrap();
    assert!(refusal(&dir, &[]).contains("xrill-00000001.log is missing"));
}

/// The first release locks only the folder, and over NFS only the lock on the file is seen.
#[test]
fn a_lock_on_the_folder_or_on_its_lock_file_keeps_others_out() {
    for name in [".", ".xrill.lock"] {
        let dir = tempdir().unwrap();
        let server = start(&dir, &[]);
        let other = File::open(dir.path().join(name)).unwrap();
        assert!(other.try_lock_shared().is_err(), "{name}");
        drop(server);
        other.lock().unwrap();
        assert!(refusal(&dir, &[]).contains("is locked by another xrill"), "{name}");
        assert!(run(&["check", text(&dir)]).1.contains("is locked"), "{name}");
    }
}

#[test]
fn a_lock_file_of_another_user_is_named_with_the_cure() {
    let dir = tempdir().unwrap();
    drop(start(&dir, &[]));
    let (lock, own) = (dir.path().join(".xrill.lock"), dir.path().metadata().unwrap().uid());
    std::fs::set_permissions(&lock, Permissions::from_mode(0o444)).unwrap();
    // Root may open anything, so it acts as another user, who may not reach the program by its path.
    let user = if own == 0 { 4321 } else { own };
    for file in files(dir.path(), "").iter().filter(|file| **file != lock) {
        chown(file, Some(user), None).unwrap();
    }
    chown(&dir, Some(user), None).unwrap();
    let mut command = Command::new("/proc/self/fd/0");
    command.stdin(File::open(Process::XRILL).unwrap()).uid(user).current_dir(&dir);
    let (succeeded, said) = finish(command.args(["--port", "auto", "--dir", text(&dir)]));
    assert!(!succeeded && said.contains(".xrill.lock: Permission denied"), "{said}");
    assert!(said.contains(&format!("`chown -R {user} {}`", text(&dir))), "{said}");
}

#[test]
fn a_check_creates_no_file_in_a_read_only_copy() {
    let (dir, copy) = (tempdir().unwrap(), tempdir().unwrap());
    start(&dir, &[]).client().run("XADD s 1 f v");
    copy_files(dir.path(), copy.path());
    let before = files(copy.path(), "");
    std::fs::set_permissions(&copy, Permissions::from_mode(0o500)).unwrap();
    let (succeeded, said) = run(&["check", text(&copy)]);
    std::fs::set_permissions(&copy, Permissions::from_mode(0o700)).unwrap();
    assert!(succeeded, "{said}");
    assert_eq!(files(copy.path(), ""), before);
}

#[test]
fn a_repair_gives_its_files_the_owner_and_mode_of_the_old_ones() {
    let dir = tempdir().unwrap();
    start(&dir, &["--appendfsync", "always"]).client().run("XADD s 1 f v\nXADD s 2 f target");
    damage_the_target(&dir);
    std::fs::remove_file(dir.path().join(".xrill.lock")).unwrap();
    // Only root can act for another user. Anyone else checks the mode, and that the owner stays.
    let own = dir.path().metadata().unwrap();
    let (user, group) = if own.uid() == 0 { (4321, 4322) } else { (own.uid(), own.gid()) };
    for file in files(dir.path(), "") {
        chown(&file, Some(user), Some(group)).unwrap();
        std::fs::set_permissions(&file, Permissions::from_mode(0o660)).unwrap();
    }
    assert!(run(&["check", text(&dir), "--repair"]).1.contains("Dropped"));
    for file in files(dir.path(), "") {
        let found = file.metadata().unwrap();
        assert_eq!(
            (found.uid(), found.gid(), found.mode() & 0o777),
            (user, group, 0o660),
            "{file:?}"
        );
    }
}

#[test]
fn a_torn_tail_is_cut_off_with_a_log_line() {
    let dir = tempdir().unwrap();
    start(&dir, &[]).client().run("XADD s 1 f v");
    edit_log(&dir, |bytes| bytes.extend([0; 5000]));
    let server = start(&dir, &[]);
    assert!(server.log().contains("torn tail: 5000 bytes"), "{}", server.log());
    server.client().run("XADD s 2 f v");
    drop(server);
    assert_eq!(start(&dir, &[]).client().call("XLEN s"), "2");
}

fn damage_the_target(dir: &TempDir) {
    edit_log(dir, |bytes| {
        let at = bytes.windows(6).position(|word| word == b"target").unwrap();
        bytes[at] ^= 1;
    });
}

#[test]
fn what_a_start_has_loaded_is_no_longer_taken_for_a_torn_tail() {
    let dir = tempdir().unwrap();
    start(&dir, &["--appendfsync", "no"]).client().run("XADD s 1 f v\nXADD s 2 f target");
    drop(start(&dir, &[]));
    damage_the_target(&dir);
    assert!(refusal(&dir, &[]).contains("is damaged at offset"));
}

#[test]
fn damage_stops_the_start_until_it_is_repaired() {
    let dir = tempdir().unwrap();
    start(&dir, &["--appendfsync", "always"]).client().run("XADD s 1 f v\nXADD s 2 f target");
    assert!(run(&["check", text(&dir)]).0);
    damage_the_target(&dir);
    let said = refusal(&dir, &[]);
    assert!(said.contains("xrill-00000001.log is damaged at offset") && said.contains("--repair"));
    assert!(!run(&["check", text(&dir)]).0);
    let (succeeded, said) = run(&["check", text(&dir), "--repair"]);
    assert!(succeeded && said.contains("Dropped") && said.contains("before-repair-1."), "{said}");
    assert_eq!(start(&dir, &[]).client().call("XLEN s"), "1");
    assert!(dir.path().join("before-repair-1.xrill-00000001.log").exists());
}

#[test]
fn a_copy_of_a_running_servers_folder_is_a_backup() {
    let (dir, backup) = (tempdir().unwrap(), tempdir().unwrap());
    let server = start(&dir, &["--auto-aof-rewrite-percentage", "0"]);
    let (writer, mut client) = (server.client(), server.client());
    let writer = std::thread::spawn(move || add_until_killed(writer, "w".to_owned()));
    wait_until("entries arrive", || client.call("XLEN a").integer() > 20);
    let before = client.call("XLEN a").integer();
    copy_files(dir.path(), backup.path());
    drop(server);
    writer.join().unwrap();
    assert!(run(&["check", text(&backup)]).0);
    assert!(start(&backup, &[]).client().call("XLEN b").integer() >= before);
}

#[test]
fn check_refuses_a_folder_that_is_absent_empty_or_in_use() {
    let dir = tempdir().unwrap();
    let refusal = |path: &str| {
        let (succeeded, said) = run(&["check", path, "--repair"]);
        assert!(!succeeded, "{said}");
        said
    };
    assert!(refusal(&format!("{}/absent", text(&dir))).contains("No such file"));
    assert!(refusal(text(&dir)).contains("holds no xrill data"));
    assert_eq!(files(dir.path(), ""), [] as [PathBuf; 0]);
    let _server = start(&dir, &[]);
    assert!(refusal(text(&dir)).contains("is locked"));
}

/// Gives how many entries were confirmed before the first refusal.
fn fill_the_log(client: &mut Client, add: &str) -> i64 {
    let add = format!("{add} f {}", "v".repeat(3000));
    let confirmed = (0..200).take_while(|_| !client.call(&add).is_error()).count();
    let refused = client.call(&add).to_string();
    assert!(refused.starts_with("-MISCONF") && refused.contains("File too large"), "{refused}");
    assert_eq!(client.info("aof_last_write_status"), "err");
    confirmed as i64
}

#[test]
fn the_file_size_limit_refuses_writes_until_it_is_raised() {
    for mode in ["always", "everysec"] {
        let dir = tempdir().unwrap();
        let flags = ["--dir", text(&dir), "--appendfsync", mode];
        let server = Process::xrill_limited("-S -f 200", &flags);
        let confirmed = fill_the_log(&mut server.client(), "XADD s *");
        assert!(server.client().call("XLEN s").integer() >= confirmed);
        drop(server);

        let server = Process::xrill_limited("-S -f 200", &flags);
        let mut client = server.client();
        assert_eq!(client.call("XLEN s").integer(), confirmed);
        fill_the_log(&mut client, "XADD s *");
        lift_file_size_limit(&server);
        wait_until("writes are accepted", || !client.call("XADD s * f v").is_error());
        let length = client.call("XLEN s");
        drop(server);
        assert_eq!(start(&dir, &[]).client().call("XLEN s"), length);
    }
}

#[test]
fn a_snapshot_frees_a_log_that_cannot_grow() {
    let dir = tempdir().unwrap();
    let server = Process::xrill_limited("-f 200", &["--dir", text(&dir)]);
    let mut client = server.client();
    fill_the_log(&mut client, "XADD s MAXLEN 2 *");
    snapshot(&mut client);
    client.run("XADD s * f v");
    drop(server);
    assert_eq!(start(&dir, &[]).client().call("XLEN s"), "3");
}

#[test]
fn config_set_starts_and_stops_persisting() {
    let dir = tempdir().unwrap();
    let server = start(&dir, &["--save", ""]);
    server.client().run("XADD s 1 f v\nCONFIG SET appendonly yes");
    drop(server);

    let server = start(&dir, &["--save", "", "--appendonly", "yes"]);
    let mut client = server.client();
    client.run("XADD s 2 f v\nCONFIG SET appendonly no\nXADD s 3 f v");
    assert_eq!(client.info("aof_enabled"), "0");
    client.run("CONFIG SET appendonly yes\nXADD s 4 f v\nCONFIG SET appendonly no\nXADD s 5 f v");
    drop(server);
    assert_eq!(start(&dir, &[]).client().call("XLEN s"), "4");
}

#[test]
fn config_set_does_not_overwrite_another_servers_data() {
    let dir = tempdir().unwrap();
    let late = start(&dir, &["--save", ""]);
    start(&dir, &[]).client().run("XADD s 1 f v");
    let mut client = late.client();
    assert!(
        client.call("CONFIG SET appendonly yes").to_string().contains("already holds xrill data")
    );
    client.run("CONFIG SET appendonly no");
    wait_until("writes are accepted", || !client.call("XADD t * f v").is_error());
    drop(late);
    assert_eq!(start(&dir, &[]).client().call("KEYS *"), "[\"s\"]");
}

#[test]
fn wait_and_waitaof_answer_as_a_server_without_replicas() {
    let dir = tempdir().unwrap();
    let server = start(&dir, &["--appendfsync", "no"]);
    let mut client = server.client();
    client.run("XADD s * f v\nXADD s * f v");
    for (command, reply) in [
        ("WAITAOF 1 0 0", "[1, 0]"),
        ("WAITAOF 0 0 0", "[1, 0]"),
        ("WAITAOF 1 1 5", "[1, 0]"),
        ("WAIT 0 0", "0"),
        ("WAIT 1 5", "0"),
        ("WAIT 1 -1", "-ERR timeout is negative"),
        ("WAIT 1 9223372036854775807", "-ERR timeout is out of range"),
        ("WAITAOF 2 0 0", "-ERR value is out of range, value must between 0 and 1"),
    ] {
        assert_eq!(client.call(command), reply, "{command}");
    }
}

#[test]
fn health_checks_fail_while_writes_are_refused() {
    let dir = tempdir().unwrap();
    let server = Process::xrill_limited("-S -f 200", &["--dir", text(&dir)]);
    let (mut client, port) = (server.client(), server.address.port().to_string());
    let (mut queued, mut subscriber) = (server.client(), server.client());
    queued.run("MULTI\nPING");
    subscriber.run("SUBSCRIBE news");
    fill_the_log(&mut client, "XADD s *");
    for reply in [client.call("PING"), client.call("PING hello"), subscriber.call("PING")] {
        assert!(reply.text().starts_with("MISCONF"), "{reply}");
    }
    // Redis checks only a connection's own request, as it arrives.
    assert_eq!(queued.call("EXEC"), "[PONG]");
    assert_eq!(client.call_args(&["EVAL", "return redis.call('PING')", "0"]), "PONG");
    let (succeeded, said) = run(&["ping", "--port", &port]);
    assert!(!succeeded && said.contains("MISCONF"), "{said}");

    lift_file_size_limit(&server);
    wait_until("it answers PONG", || run(&["ping", "--port", &port]).0);
}
