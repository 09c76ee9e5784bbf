//! Nodes come and go while the group serves.

use super::load::Load;
use crate::segments::wait_for_spilling;
use crate::support::group::{Group, poll};

fn remove(group: &Group, node: usize) {
    let command = ["XRILL.RAFT", "REMOVE", &group[node].raft_address];
    assert_eq!(group.admin(group.leader()).call_args(&command), "OK");
}

#[test]
fn a_node_is_added_and_another_removed_under_load() {
    let mut group = Group::start(3, &[]);
    let load = Load::start(&group);
    let new = group.add();
    group[new].peers.truncate(1);
    group[new].start();
    group.wait_for_voters(4);
    load.wait_for_more();

    let removed = group.follower();
    remove(&group, removed);
    assert_eq!(group[removed].wait().code(), Some(1));
    assert!(group[removed].log().contains("removed"));
    group.wait_for_voters(3);

    // Its folder does not bring it back.
    group[removed].assert_refused(&["removed", "empty dir"]);
    load.check(&group);
    group.wait_for_voters(3);
}

#[test]
fn a_dead_node_is_removed_and_no_longer_counts() {
    let mut group = Group::start(4, &[]);
    let dead = group.follower();
    group[dead].kill();
    remove(&group, dead);
    group.wait_for_voters(3);
    // Two of four would be no majority.
    let second = group.follower();
    group[second].kill();
    group.client().run("SET a 1");
}

#[test]
fn every_node_is_replaced_under_load() {
    let mut group = Group::start(3, &[]);
    let load = Load::start(&group);
    for node in 0..3 {
        let old_id = group.status(node).field("node").clone();
        group[node].wipe();
        group = group.started();
        assert_ne!(*group.status(node).field("node"), old_id);
        load.wait_for_more();
    }
    load.check(&group);
}

#[test]
fn every_node_is_restarted_under_load() {
    let mut group = Group::start(3, &[]);
    let load = Load::start(&group);
    for node in 0..3 {
        let id = group.status(node).field("node").clone();
        assert!(group[node].terminate().success());
        load.wait_for_more();
        group = group.started();
        assert_eq!(*group.status(node).field("node"), id);
    }
    load.check(&group);
}

#[test]
fn an_emptied_node_does_not_help_one_that_is_behind_to_lead() {
    let mut group = Group::start(3, &[]);
    let leader = group.leader();
    let [behind, emptied] = group.others(leader)[..] else { unreachable!() };
    group[behind].kill();
    group[leader].client().run("SET answered 1");
    group[leader].kill();
    group[emptied].wipe();
    group[behind].start();
    group[emptied].start();
    assert!(group[behind].client().call("GET answered").text().starts_with("MASTERDOWN"));
    assert_eq!(group.started().client().call("GET answered"), r#""1""#);
}

#[test]
fn a_node_that_the_log_has_left_behind_gets_a_copy_in_place_of_its_data() {
    let mut group = Group::start(3, &["--auto-aof-rewrite-min-size", "1kb"]);
    group.client().run("SET deleted 1\nXADD s 1 f v");
    group.wait_for_followers();
    let behind = group.follower();
    // Nothing shows when the log is purged, so this goes on until it has been.
    poll("the node gets a copy", || {
        group[behind].kill();
        // A leader keeps its log for a node that it has heard from lately.
        group.make_leader(group.follower());
        let mut client = group.client();
        client.run("DEL deleted\nXADD s MAXLEN 1 * f new");
        for id in 0..4 {
            assert_eq!(client.call_args(&[&b"SET"[..], b"large", &large_value(id)]), "OK");
        }
        poll("a snapshot is begun", || !client.call("BGREWRITEAOF").is_error());
        poll("the snapshot ends", || client.info("aof_rewrite_in_progress") == "0");
        group.wait_for_followers();
        group[behind].start();
        group.wait_for_followers();
        group[behind].log().contains("Installed a copy")
    });
    group[behind].restart();
    group.make_leader(behind);
    let mut client = group[behind].client();
    assert_eq!(client.call("EXISTS deleted"), "0");
    assert_eq!(client.call("XRANGE s - +")[0][1], r#"["f", "new"]"#);
    assert!(client.call("GET large").bytes() == large_value(3));
}

/// It does not compress.
fn large_value(id: u64) -> Vec<u8> {
    let mut value = vec![0; 32 << 10];
    fastrand::Rng::with_seed(id).fill(&mut value);
    value
}

#[test]
fn a_new_node_copies_a_history_larger_than_its_memory() {
    const ENTRIES: u64 = 1400;
    // An empty node uses about 28 MB, mostly for the tables behind openraft's statistics.
    const MAXMEMORY: u64 = 40 << 20;
    let mut group = Group::start(1, &["--stream-pack-delay", "0"]);
    let mut client = group.client();
    for id in 1..=ENTRIES {
        client.send_args(&[&b"XADD"[..], b"s", id.to_string().as_bytes(), b"v", &large_value(id)]);
    }
    (0..ENTRIES).for_each(|_| assert!(!client.read().is_error()));
    wait_for_spilling(&mut client);
    assert!(client.info_number("history_disk_bytes") > MAXMEMORY);

    let new = group.add();
    group[new].add_flags(&["--maxmemory", &MAXMEMORY.to_string()]);
    group[new].start();
    group.wait_for_voters(2);
    group.make_leader(new);
    let mut client = group[new].client();
    let peak = client.info_number("used_memory_peak");
    assert!(peak < MAXMEMORY, "{peak}");
    for id in 1..=ENTRIES {
        assert!(client.call(&format!("XRANGE s {id} {id}"))[0][1][1].bytes() == large_value(id));
    }
}
