//! A node that is up, but should not go on as it is.

use std::fs;

use crate::segments::{add, assert_holds, segments, wait_for_spilling};
use crate::support::group::{Group, poll};

#[test]
fn a_leader_with_damaged_history_stops_and_the_good_copies_serve() {
    let mut group = Group::start(3, &["--stream-pack-delay", "0", "--stream-cache-size", "0"]);
    let (leader, mut client) = (group.leader(), group.client());
    add(&mut client, "s", 1..1000);
    wait_for_spilling(&mut client);
    for path in segments(&group[leader].dir()) {
        fs::OpenOptions::new().write(true).open(path).unwrap().set_len(100).unwrap();
    }
    client.send("XRANGE s - +");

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
