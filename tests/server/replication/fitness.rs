//! A node that is up, but should not go on as it is.

use std::fs;

use crate::segments::{add, assert_holds, segments, wait_for_spilling};
use crate::support::group::{Group, poll};

const EAGER: [&str; 4] = ["--stream-pack-delay", "0", "--stream-cache-size", "0"];

fn fill_and_damage(group: &Group, leader: usize) {
    let mut client = group[leader].client();
    add(&mut client, "s", 1..1000);
    wait_for_spilling(&mut client);
    for path in segments(&group[leader].dir()) {
        fs::OpenOptions::new().write(true).open(path).unwrap().set_len(100).unwrap();
    }
}

#[test]
fn a_leader_with_damaged_history_stops_and_the_good_copies_serve() {
    let mut group = Group::start(3, &EAGER);
    let leader = group.leader();
    fill_and_damage(&group, leader);
    group[leader].client().send("XRANGE s - +");

    assert_eq!(group[leader].wait().code(), Some(1));
    assert!(group[leader].log().contains("history is damaged"));
    assert_holds(&mut group.client(), "s", 1..1000);
    group[leader].assert_refused(&["--repair"]);
}

#[test]
fn a_leader_that_is_cut_off_saves_no_file_of_what_it_ran() {
    let group = Group::new(3, &[]).relayed().started();
    let old = group.leader();
    let mut client = group[old].client();
    client.run("SET a kept\nSAVE");
    let file = group[old].dir().join("dump.rdb");
    let before = fs::read(&file).unwrap();
    group.isolate(old);
    client.send_raw(b"SET a lost\r\nSAVE\r\n");
    assert_eq!(client.read_until_closed(), "");
    group[old].wait_for_log("Failed to save");
    assert_eq!(fs::read(&file).unwrap(), before);
}

#[test]
fn a_sole_voter_keeps_its_lease() {
    let group = Group::with_defaults(1, &[]).started();
    let mut client = group.client();
    // The first check of the digests comes several leases after the election.
    poll("the digest is checked", || group.status_number(0, "digest-checks") > 0);
    assert_eq!(client.call("INCR a"), "1");
}

#[test]
fn a_leader_with_damaged_history_hands_over_so_that_a_lost_node_can_be_replaced() {
    let mut group = Group::start(3, &EAGER);
    let leader = group.leader();
    let [lost, healthy] = group.others(leader)[..] else { unreachable!() };
    fill_and_damage(&group, leader);
    group[lost].wipe();
    poll("the leader misses it", || {
        let status = group.status(leader);
        status.field("members").items().iter().any(|it| it.field("reachable").integer() == 0)
    });
    group[leader].client().send("XRANGE s - +");

    poll("the healthy node leads", || group.leader() == healthy);
    assert_holds(&mut group[healthy].client(), "s", 1..1000);
    assert!(!group[leader].has_ended());
    group[lost].start();
    assert_eq!(group[leader].wait().code(), Some(1));
    assert_holds(&mut group.client(), "s", 1..1000);
}

#[test]
fn a_leader_that_is_stuck_in_a_script_hands_over_and_its_writes_are_dropped() {
    let flags = ["--raft-election-timeout", "300", "--busy-reply-threshold", "100"];
    let group = Group::with_defaults(3, &flags).started();
    // With so short a timeout, a busy machine may cause an election before the leader gives up.
    let gives_up = |_| {
        let mut client = group.client();
        client.send(r#"EVAL "redis.call('SET', 'a', 1) while true do end" 0"#);
        assert_eq!(client.read_until_closed(), "");
        group.nodes.iter().any(|node| node.log().contains("script or command is stuck"))
    };
    assert!((0..10).any(gives_up));
    for node in 0..3 {
        group.make_leader(node);
        assert_eq!(group[node].client().call("EXISTS a"), "0");
    }
}

#[test]
fn the_announced_address_is_given_out_and_other_rules_are_reported() {
    let mut group = Group::new(3, &[]);
    let own = ["--replica-announce-ip", "outside.example", "--replica-announce-port", "16379"];
    group[0].add_flags(&[&own[..], &["--databases", "4"]].concat());
    let group = group.started();
    group.make_leader(0);
    poll("a follower names the announced address", || {
        let address = group[1].sentinel().call("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster");
        address == r#"["outside.example", "16379"]"#
    });
    group[1].wait_for_log("has other rules or users");
}
