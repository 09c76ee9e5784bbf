//! Each wrong set-up gets a message with its cause and the way out, and the way out works.

use std::net::TcpListener;
use std::path::Path;

use crate::cli::assert_fails;
use crate::support::Process;
use crate::support::group::{Group, ReservedPort, SECRET, poll};

fn stand_alone(dir: &Path) -> Process {
    Process::xrill(&["--dir", dir.to_str().unwrap()])
}

/// The node goes on waiting, and says why both in its status and in its log.
#[track_caller]
fn assert_waits(group: &Group, node: usize, words: &[&str]) {
    poll(&format!("the status says {words:?}"), || {
        let problem = group.status(node).field("problem").to_string();
        words.iter().all(|word| problem.contains(word))
    });
    words.iter().for_each(|word| group[node].wait_for_log(word));
    assert_eq!(group.status_number(node, "ready"), 0);
}

#[test]
fn a_missing_or_malformed_option_is_named() {
    let cases: [(&[&str], &str); 8] = [
        (&["--raft-address="], "raft-port needs raft-address"),
        (&["--raft-peers="], "raft-port needs raft-peers"),
        (&["--raft-secret", "short"], "raft-port needs a raft-secret of 16 bytes or more"),
        (&["--raft-address", "nowhere"], "raft-address: 'nowhere' is not host:port"),
        (&["--tls-port", "auto"], "raft-port needs raft-tls yes"),
        (&["--test-controls", "yes"], "raft-port needs test-controls no"),
        (&["--raft-port", "0"], "needs raft-port: add that, or remove"),
        (&["--bind=", "--unixsocket", "socket"], "raft-port needs bind"),
    ];
    for (flags, message) in cases {
        let mut group = Group::new(1, flags);
        group[0].assert_refused(&[message]);
    }
    let port = ReservedPort::new();
    let (number, address) = (port.address.port().to_string(), port.address.to_string());
    let raft = ["--raft-port", &number, "--raft-address", &address, "--raft-peers", &address];
    let flags = [&raft[..], &["--port", "auto", "--raft-secret", SECRET]].concat();
    assert_fails(&flags, "raft-port needs dir");
}

#[test]
fn a_raft_port_in_use_stops_the_start() {
    let mut group = Group::new(1, &[]);
    let _taken = TcpListener::bind(group[0].raft_port).unwrap();
    let port = format!("port {}", group[0].raft_port.port());
    group[0].assert_refused(&["cannot listen", &port]);
}

#[test]
fn a_member_starts_neither_alone_nor_at_another_address() {
    let mut group = Group::start(1, &[]);
    group.client().run("SET a 1");
    group[0].kill();
    let dir = group[0].dir();
    assert_fails(&["--port", "auto", "--dir", dir.to_str().unwrap()], "xrill detach");

    let (old, new) =
        (group[0].raft_address.clone(), format!("localhost:{}", group[0].raft_port.port()));
    group[0].raft_address.clone_from(&new);
    group[0].assert_refused(&[&old, &new, "Set it back", "empty dir"]);
    group[0].raft_address = old;
    assert_eq!(group.started().client().call("GET a"), r#""1""#);
}

#[test]
fn two_folders_with_data_found_no_group_and_stay_as_they_were() {
    let mut group = Group::new(3, &[]);
    for node in 0..2 {
        stand_alone(&group[node].dir()).client().run(&format!("SET from {node}"));
    }
    group[0].start();
    group[1].spawn();
    // Whichever sees the other first stops, and the other may too.
    poll("a node stops", || group.nodes.iter().any(|node| node.has_ended()));
    let stopped = (0..2).find(|&node| group[node].has_ended()).unwrap();
    assert_eq!(group[stopped].wait().code(), Some(1));
    let log = group[stopped].log();
    let other = &group[1 - stopped].raft_address;
    assert!(log.contains(&format!("{other} both hold data")) && log.contains("empty dir"), "{log}");

    for node in 0..2 {
        group[node].kill();
        let kept = stand_alone(&group[node].dir()).client().call("GET from");
        assert_eq!(kept.text(), node.to_string());
    }
    group[0].wipe();
    assert_eq!(group.started().client().call("GET from"), r#""1""#);
}

#[test]
fn a_folder_with_data_never_joins_a_group() {
    let mut group = Group::start(1, &[]);
    let new = group.add();
    stand_alone(&group[new].dir()).client().run("SET own 1");
    group[new].assert_refused(&["holds data", "a group that exists", "empty dir"]);
    assert_eq!(stand_alone(&group[new].dir()).client().call("GET own"), r#""1""#);
    group.wait_for_voters(1);
    assert_eq!(group.client().call("DBSIZE"), "0");
}

#[test]
fn a_node_with_another_election_timeout_is_told_both() {
    let mut group = Group::new(2, &[]);
    group[1].add_flags(&["--raft-election-timeout", "2500"]);
    group.start_all();
    assert_waits(&group, 0, &["raft-election-timeout is 2500", "2000", "Make them the same"]);
    assert_waits(&group, 1, &["raft-election-timeout is 2000", "2500", "Make them the same"]);
    group[1].kill();
    group[1].add_flags(&["--raft-election-timeout", "2000"]);
    group.started().client().run("SET a 1");
}

#[test]
fn nodes_with_other_lists_of_peers_found_no_group() {
    let mut group = Group::new(3, &[]);
    group[2].peers.remove(0);
    group.start_all();
    assert_waits(&group, 0, &[&group[2].raft_address, "other raft-peers", "make them the same"]);
    assert_waits(&group, 2, &[&group[1].raft_address, "other raft-peers", "make them the same"]);
    group[2].kill();
    group.list_all_as_peers();
    group.started().client().run("SET a 1");
}

#[test]
fn a_joining_node_whose_address_leads_nowhere_says_so() {
    let (mut group, nowhere) = (Group::start(1, &[]), ReservedPort::new());
    let new = group.add();
    let right = std::mem::replace(&mut group[new].raft_address, nowhere.address.to_string());
    group[new].start();
    assert_waits(&group, new, &["cannot reach itself at raft-address", &group[new].raft_address]);
    assert_eq!(group.status(0).field("members").items().len(), 1);

    group[new].kill();
    group[new].raft_address = right;
    group.started().client().run("SET a 1");
}
