//! A follower's client port, which passes each connection to the leader.

use std::net::Shutdown;

use crate::support::group::Group;
use crate::support::{Client, encode, wait_until};

/// With a client of the leader and a client of a follower.
fn start() -> (Group, Client, Client) {
    let group = Group::start(3, &[]);
    let (direct, passed) = (group.client(), group[group.follower()].client());
    (group, direct, passed)
}

#[test]
fn transactions_scripts_and_a_connection_s_state_pass_through() {
    let (_group, mut direct, passed) = start();
    let mut passed = passed.resp3();
    passed.run("SELECT 3\nWATCH a\nMULTI\nINCR a\nXADD s 1 f v");
    assert_eq!(passed.call("EXEC"), r#"[1, "1-0"]"#);
    passed.run("WATCH a\nMULTI\nINCR a");
    direct.run("SELECT 3\nINCR a");
    assert_eq!(passed.call("EXEC"), "null");
    let sha = direct.call(r#"SCRIPT LOAD "return redis.call('INCRBY', KEYS[1], 5)""#).text();
    assert_eq!(passed.call(&format!("EVALSHA {sha} 1 a")), "7");

    assert!(passed.call("SHUTDOWN").is_error());
    assert_eq!(passed.call("QUIT"), "OK");
    assert_eq!(passed.read_until_closed(), "");
    assert_eq!(direct.call("GET a"), r#""7""#);
}

#[test]
fn blocking_reads_and_messages_pass_through() {
    let (group, mut direct, mut passed) = start();
    passed.send("XREAD BLOCK 0 STREAMS s $");
    direct.wait_for_blocked(1);
    direct.run("XADD s 1 f v");
    assert_eq!(passed.read(), r#"[["s", [["1-0", ["f", "v"]]]]]"#);

    passed.run("SUBSCRIBE news");
    for node in &group.nodes {
        assert_eq!(node.client().call("PUBLISH news hello"), "1");
        assert_eq!(passed.read(), r#"["message", "news", "hello"]"#);
    }
}

#[test]
fn the_leader_sees_the_client_s_address_and_its_hang_up() {
    let (group, mut direct, mut passed) = start();
    let address = format!(" addr={} ", passed.socket().local_addr().unwrap());
    assert!(passed.call("CLIENT INFO").text().contains(&address));
    direct.run("XGROUP CREATE s g 0 MKSTREAM");
    passed.send("XREADGROUP GROUP g gone BLOCK 0 STREAMS s >");
    direct.wait_for_blocked(1);
    drop(passed);
    wait_until("the client is gone", || !direct.call("CLIENT LIST").text().contains(&address));
    direct.run("XADD s 1 f v");
    assert_eq!(direct.call("XPENDING s g")[0], "0");

    let follower = group.follower();
    let mut killed = group[follower].client();
    let id = killed.call("CLIENT ID");
    assert_eq!(direct.call(&format!("CLIENT KILL ID {id}")), "1");
    assert_eq!(killed.read_until_closed(), "");

    // A client that has stopped sending gets its replies, as it would from the leader.
    for node in &group.nodes {
        let mut client = node.client();
        client.send_raw(b"SET last 1\r\nPING\r\n");
        client.socket().shutdown(Shutdown::Write).unwrap();
        assert_eq!(client.read_until_closed(), "+OK\r\n+PONG\r\n");
    }
}

#[test]
fn a_follower_s_death_ends_its_clients_on_the_leader() {
    let (mut group, mut direct, mut passed) = start();
    passed.send("BLPOP list 0");
    direct.wait_for_blocked(1);
    let follower = group.follower();
    group[follower].kill();
    direct.wait_for_blocked(0);
    assert_eq!(direct.call("RPUSH list kept"), "1");
    assert_eq!(direct.call("LLEN list"), "1");
}

#[test]
fn long_pipelines_of_many_clients_get_their_own_replies_in_order() {
    const COMMANDS: i64 = 1000;
    let group = Group::start(3, &[]);
    let follower = &group[group.follower()];
    std::thread::scope(|scope| {
        for name in 0..12 {
            scope.spawn(move || {
                let (key, padding) = (format!("key-{name}"), "x".repeat(name * 100));
                let (mut client, mut requests) = (follower.client(), Vec::new());
                for n in 1..=COMMANDS {
                    encode(&mut requests, &["INCR", &key]);
                    encode(&mut requests, &["ECHO", &format!("{key} {n} {padding}")]);
                }
                client.send_raw(&requests);
                for n in 1..=COMMANDS {
                    assert_eq!(client.read().integer(), n);
                    assert_eq!(client.read().text(), format!("{key} {n} {padding}"));
                }
            });
        }
    });
}

#[test]
fn with_no_leader_a_client_is_closed_and_a_new_one_is_refused() {
    let (mut group, _, mut passed) = start();
    passed.run("SET a 1");
    let follower = group.follower();
    for node in group.others(follower) {
        group[node].kill();
    }
    assert_eq!(passed.read_until_closed(), "");
    let mut late = group[follower].client();
    assert!(late.call("SET a 2").text().starts_with("MASTERDOWN"));
    assert_eq!(late.read_until_closed(), "");

    assert_eq!(group.started().client().call("GET a"), r#""1""#);
}
