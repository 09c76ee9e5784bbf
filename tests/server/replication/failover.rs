//! The loss of the leader, and of every node.

use super::load::Load;
use crate::persistence::snapshot;
use crate::support::contents::STREAM_WITH_POLICY;
use crate::support::group::{Group, poll};
use crate::support::{Client, Reply};

/// Entries, deliveries, acknowledgements, a policy and an idempotence record.
fn populate(client: &mut Client) -> Reply {
    client.run(STREAM_WITH_POLICY);
    client.run("XGROUP CREATE s plain 0\nXREADGROUP GROUP plain bob COUNT 3 STREAMS s >");
    client.run("XACK s plain 2\nINCR count");
    state(client)
}

fn state(client: &mut Client) -> Reply {
    let reads =
        ["XADD once IDMP p 1 * f v", "XINFO STREAM s FULL", "XRILL.POLICY GET s g", "GET count"];
    let mut state = Reply::Array(reads.map(|read| client.call(read)).into());
    assert!(!state.items().iter().any(Reply::is_error), "{state}");
    state.mask_fields(&["seen-time"]);
    state
}

#[test]
fn what_was_answered_outlives_each_leader() {
    let mut group = Group::start(3, &[]);
    let before = populate(&mut group.client());
    let load = Load::start(&group);
    for is_killed in [true, false] {
        let leader = group.leader();
        let mut clients: Vec<_> = group.nodes.iter().map(|node| node.client()).collect();
        clients.iter_mut().for_each(|client| client.run("PING"));
        if is_killed {
            group[leader].kill();
        } else {
            assert!(group[leader].terminate().success());
        }
        clients.iter_mut().for_each(|client| assert_eq!(client.read_until_closed(), ""));
        assert_eq!(state(&mut group.client()), before);
        load.wait_for_more();
        group = group.started();
    }
    load.check(&group);
}

#[test]
fn a_leader_hands_over_on_sigterm() {
    let mut group = Group::start(3, &[]);
    group.client().run("SET a 1");
    let leader = group.leader();
    assert!(group[leader].terminate().success());
    assert!(group[leader].log().contains("Handing over the leadership"));
    assert_eq!(group.client().call("INCR a"), "2");
}

#[test]
fn a_kill_of_every_node_loses_and_repeats_nothing() {
    let mut group = Group::start(3, &[]);
    let before = populate(&mut group.client());
    let load = Load::start(&group);
    for has_snapshot in [false, true] {
        if has_snapshot {
            snapshot(&mut group.client());
        }
        load.wait_for_more();
        group.nodes.iter_mut().for_each(|node| node.kill());
        group = group.started();
        assert_eq!(state(&mut group.client()), before);
    }
    load.check(&group);
}

#[test]
fn a_paused_leader_wakes_to_answer_nothing_from_the_past() {
    let mut group = Group::start(3, &[]);
    let old = group.leader();
    let [mut reader, mut writer] = [(); 2].map(|()| group[old].client());
    writer.run("SET a old");
    reader.run("GET a");
    group[old].pause();
    group.client().run("SET a new");

    reader.send("GET a");
    writer.send("SET b lost");
    let mut newcomer = group[old].client();
    newcomer.send("GET a");
    group[old].resume();
    assert_eq!(reader.read_until_closed() + &writer.read_until_closed(), "");
    if let Ok(reply) = newcomer.try_read() {
        assert!(reply == r#""new""# || reply.text().starts_with("MASTERDOWN"), "{reply}");
    }

    group.make_leader(old);
    assert_eq!(group[old].client().call("MGET a b"), r#"["new", nil]"#);
}

#[test]
fn a_leader_that_is_cut_off_closes_its_clients_and_forgets_what_it_ran() {
    let group = Group::new(3, &[]).relayed().started();
    let old = group.leader();
    let [mut writer, mut subscriber] = [(); 2].map(|()| group[old].client());
    writer.run("XADD s 1 f kept");
    subscriber.run("SUBSCRIBE news");
    group.isolate(old);
    writer.send_raw(b"XADD s 2 f lost\r\nPUBLISH news lost\r\n");
    assert_eq!(writer.read_until_closed() + &subscriber.read_until_closed(), "");

    let new = group.leader_among(&group.others(old));
    group[new].client().run("XADD s 3 f new");
    group.heal();
    group.make_leader(old);
    let entries = group[old].client().call("XRANGE s - +");
    assert_eq!(entries, r#"[["1-0", ["f", "kept"]], ["3-0", ["f", "new"]]]"#);
}

#[test]
fn a_follower_that_was_cut_off_does_not_unseat_the_leader() {
    let group = Group::new(3, &[]).relayed().started();
    let (mut client, follower) = (group.client(), group.follower());
    let term = group.status_number(follower, "term");
    group.isolate(follower);
    client.run("SET a 1");
    poll("it misses the leader", || group.status_number(follower, "ready") == 0);
    assert!(group[follower].client().call("GET a").text().starts_with("MASTERDOWN"));
    group.heal();
    group.wait_for_followers();
    assert_eq!(client.call("INCR a"), "2");
    assert_eq!(group.status_number(follower, "term"), term);
}
