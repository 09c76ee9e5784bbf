//! Commands that meet replication: large and slow ones, functions, waits and backups.

use crate::support::Process;
use crate::support::contents::{STREAM_WITH_POLICY, assert_same_contents};
use crate::support::group::Group;

#[test]
fn a_large_value_reaches_every_node() {
    let mut group = Group::start(3, &[]);
    let mut value = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut value);
    let value = value.repeat(24);
    let [passing, absent] = group.others(group.leader())[..] else { unreachable!() };
    group[absent].kill();
    assert_eq!(group[passing].client().call_args(&[&b"SET"[..], b"large", &value]), "OK");
    group = group.started();
    for node in [passing, absent] {
        group.make_leader(node);
        assert!(group[0].client().call("GET large").bytes() == value);
    }
}

#[test]
fn a_long_script_costs_no_election() {
    let group = Group::start(3, &["--busy-reply-threshold", "600000"]);
    let (mut client, term) = (group.client(), group.status_number(0, "term"));
    let script = "redis.call('INCR', 'a') local start = os.clock()
        while os.clock() < start + 3 do end return redis.call('INCR', 'a')";
    assert_eq!(client.call_args(&["EVAL", script, "0"]), "2");
    assert_eq!(client.call("INCR a"), "3");
    assert_eq!(group.status_number(0, "term"), term);
}

#[test]
fn functions_are_replicated() {
    let library = |name: &str| {
        format!("#!lua name={name}\nredis.register_function('{name}', function() return 7 end)")
    };
    let mut group = Group::start(3, &[]);
    let mut client = group.client();
    for name in ["kept", "deleted"] {
        assert_eq!(client.call_args(&["FUNCTION", "LOAD", &library(name)]).text(), name);
    }
    client.run("FUNCTION DELETE deleted");
    let [from_log, from_copy] = group.others(group.leader())[..] else { unreachable!() };
    group[from_copy].wipe();
    group = group.started();
    for node in [from_log, from_copy] {
        group.make_leader(node);
        let mut client = group[node].client();
        assert_eq!(client.call("FCALL kept 0"), "7");
        assert_eq!(client.call("FCALL deleted 0"), "-ERR Function not found");
    }
}

#[test]
fn a_wait_counts_the_followers_that_have_the_write() {
    let mut group = Group::start(3, &[]);
    let mut client = group.client();
    client.run("SET a 1");
    assert_eq!(client.call("WAIT 2 0"), "2");
    assert_eq!(client.call("WAITAOF 1 2 0"), "[1, 2]");

    let follower = group.follower();
    group[follower].kill();
    client.run("SET a 2");
    assert_eq!(client.call("WAIT 1 0"), "1");
    assert_eq!(client.call("WAIT 2 50"), "1");
    assert_eq!(client.call("WAITAOF 1 2 50"), "[1, 1]");
    client.send("WAIT 2 0");
    group[follower].start();
    assert_eq!(client.read(), "2");
}

#[test]
fn a_member_s_backup_stands_alone() {
    let group = Group::start(3, &["--stream-pack-delay", "0"]);
    let mut client = group[group.follower()].client();
    crate::segments::add(&mut client, "history", 1..300);
    crate::segments::wait_for_spilling(&mut client);
    client.run(STREAM_WITH_POLICY);
    assert_eq!(client.call("XRILL.BACKUP monday"), "OK");

    let backup = group[group.leader()].dir().join("backups/monday");
    let alone = Process::xrill(&["--dir", backup.to_str().unwrap()]);
    assert_same_contents(&mut alone.client(), &mut client, &[], "the backup");
    alone.client().run("SET own 1");
}
