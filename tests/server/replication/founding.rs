//! How a group comes to be.

use std::path::Path;

use crate::persistence::copy_files;
use crate::support::Process;
use crate::support::contents::{assert_same_contents, copy_of};
use crate::support::group::Group;

#[test]
fn no_client_is_served_until_all_the_first_members_are_there() {
    let mut group = Group::new(3, &[]);
    group[0].start();
    group[1].start();
    let mut clients = [0, 1].map(|node| group[node].client());
    clients.iter_mut().for_each(|client| client.send("SET early 1"));
    for (node, client) in clients.iter_mut().enumerate() {
        assert!(client.read().text().starts_with("MASTERDOWN"));
        assert_eq!(client.read_until_closed(), "");
        let status = group.status(node);
        assert_eq!(status.field("role").text(), "waiting");
        assert!(status.field("problem").text().contains(&group[2].raft_address), "{status}");
    }

    let group = group.started();
    for node in &group.nodes {
        node.client().run("INCR count");
        assert_eq!(node.client().call("EXISTS early"), "0");
    }
    assert_eq!(group.client().call("GET count"), r#""3""#);
}

#[test]
fn a_group_of_one_serves_and_restarts() {
    let mut group = Group::start(1, &[]);
    group.client().run("XADD s 1 f v");
    group[0].restart();
    assert_eq!(group.client().call("XLEN s"), "1");
}

#[test]
fn a_group_of_five_outlives_two_nodes() {
    let mut group = Group::start(5, &[]);
    group.client().run("XADD s 1 f v");
    let leader = group.leader();
    group[leader].kill();
    group[(leader + 1) % 5].kill();
    group.client().run("XADD s 2 f v");
    assert_eq!(group[group.follower()].client().call("XLEN s"), "2");
}

#[test]
fn a_standalone_folder_of_format_1_grows_into_three() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/data");
    let copy = copy_of(&fixture);
    let alone = Process::xrill(&["--dir", copy.path().to_str().unwrap()]);
    let mut group = Group::new(3, &[]);
    // With no data, the lowest address would found the group.
    let last = (0..3).max_by_key(|&node| &group[node].raft_address).unwrap();
    copy_files(&fixture, &group[last].dir());
    group = group.started();

    for mut client in [alone.client(), group.client()] {
        client.run("SELECT 2");
        assert!(client.call("DBSIZE").integer() > 0);
        client.run("XADD grown 1 f v");
    }
    for node in 0..3 {
        group.make_leader(node);
        let case = format!("node {node}");
        assert_same_contents(&mut alone.client(), &mut group[node].client(), &[], &case);
    }
}
