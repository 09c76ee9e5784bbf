//! What comes to the Raft port and does not belong there.

use std::io::Write;

use crate::support::Client;
use crate::support::contents::files_in;
use crate::support::group::{Group, Node, SECRET};

const REFUSED: &str = "Refused a link from 127.0.0.1";

/// What a stranger must not change.
fn state(group: &Group) -> String {
    let status = group.status(0);
    let fields = ["group", "role", "term"].map(|name| status.field(name));
    format!("{fields:?} {}", status.field("members").items().len())
}

fn group_with_data() -> Group {
    let group = Group::start(1, &[]);
    group.client().run("SET private data");
    group
}

#[track_caller]
fn assert_logged_once(node: &Node, text: &str) {
    node.wait_for_log(text);
    assert_eq!(node.log().matches(text).count(), 1, "{text}");
}

#[test]
fn garbage_gets_no_answer_changes_nothing_and_is_logged_once() {
    let group = group_with_data();
    let before = state(&group);
    let mut noise = vec![0; 100_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for garbage in
        [&b"PING\r\n"[..], b"GET private\r\n", b"GET / HTTP/1.1\r\n\r\n", &[0xff; 64], &noise]
    {
        let mut stranger = Client::connect(group[0].raft_port);
        // It may be hung up on before it has sent all.
        let _ = stranger.socket().write_all(garbage);
        assert_eq!(stranger.read_until_closed(), "");
    }
    assert_logged_once(&group[0], REFUSED);
    assert_eq!(state(&group), before);
    assert_eq!(group.client().call("GET private"), r#""data""#);
}

#[test]
fn silent_connections_do_not_keep_a_node_out() {
    let mut group = group_with_data();
    let mut silent: Vec<_> = (0..100).map(|_| Client::connect(group[0].raft_port)).collect();
    group.add();
    let group = group.started();
    assert_eq!(silent[0].read_until_closed(), "");
    assert_eq!(group[1].client().call("GET private"), r#""data""#);
}

#[test]
fn a_node_with_a_wrong_secret_gets_nothing_and_both_sides_say_why_once() {
    let mut group = group_with_data();
    let before = state(&group);
    let stranger = group.add();
    group[stranger].add_flags(&["--raft-secret", "another-secret-of-16-bytes"]);
    group[stranger].start();
    // It tries again and again while this client waits.
    assert!(group[stranger].client().call("GET private").text().starts_with("MASTERDOWN"));
    for node in &group.nodes {
        assert_logged_once(node, "raft-secret");
    }
    let status = group.status(stranger);
    assert_eq!(status.field("role").text(), "waiting");
    assert!(status.field("problem").text().contains("raft-secret"), "{status}");
    assert_eq!(state(&group), before);
}

#[test]
fn another_group_s_node_at_a_member_s_address_is_kept_apart() {
    let (mut ours, mut theirs) = (Group::start(3, &[]), group_with_data());
    let gone = ours.follower();
    ours[gone].kill();
    // The other group's node now listens where ours did, under its own raft-address.
    let port = ours[gone].raft_port.port().to_string();
    theirs[0].add_flags(&["--raft-port", &port]);
    theirs[0].restart();
    theirs.leader();
    let before = state(&theirs);

    let leader = ours.leader();
    ours[leader].wait_for_log("another group");
    ours[leader].client().run("SET ours 1");
    assert_logged_once(&theirs[0], REFUSED);
    assert_logged_once(&ours[leader], "another group");
    assert_eq!(state(&theirs), before);
    assert_eq!(theirs.client().call("KEYS *"), r#"["private"]"#);
    assert_eq!(ours.client().call("KEYS *"), r#"["ours"]"#);
}

#[test]
fn the_secret_shows_nowhere() {
    let group = Group::start(2, &["--loglevel", "debug"]);
    let mut shown = String::new();
    for node in &group.nodes {
        for mut client in [node.client(), node.sentinel()] {
            let asks =
                ["CONFIG GET *", "CONFIG GET raft-secret", "INFO everything", "XRILL.RAFT STATUS"];
            shown.extend(asks.map(|ask| client.call(ask).to_string()));
        }
        shown.extend(["/", "/metrics", "/readyz"].map(|page| node.get(page).body));
        shown += &node.log();
        for (_, bytes) in files_in(&node.dir()) {
            shown += &String::from_utf8_lossy(&bytes);
        }
    }
    assert!(shown.contains("raft-election-timeout") && !shown.contains(SECRET));
}
