//! `ACKWAIT` and `CONSUMERTTL` after a failover.

use super::{READ, Server};

/// 1-0 was delivered `outage` milliseconds before the node began to serve.
fn failed_over(policy: &str, outage: i64, restarts: bool) -> Server {
    let mut server = Server::new(policy, |number| format!("k {number}"));
    server.call("XREADGROUP GROUP g ann COUNT 1 STREAMS s >");
    server.pass_time(outage);
    if restarts {
        server.restart();
    }
    server.engine.cx.set_moment(server.moment);
    server.engine.cx.db.start_grace();
    server
}

/// Whether `ann` still has 1-0 after this many more milliseconds.
fn is_kept_after(server: &mut Server, milliseconds: i64) -> bool {
    server.pass_time(milliseconds);
    !server.call("XPENDING s g 1 1 1 ann").items().is_empty()
}

#[test]
fn a_delivery_is_kept_for_a_whole_wait_after_a_failover_or_for_ten_seconds() {
    for (policy, outage, restarts, kept) in [
        ("ACKWAIT 500", 2000, true, 500),
        ("ACKWAIT 500", 100, false, 500),
        ("ACKWAIT 30000", 29_000, true, 10_000),
        ("ACKWAIT 30000", 1000, true, 29_000),
        ("CONSUMERTTL 500", 2000, false, 500),
        ("CONSUMERTTL 500", 2000, true, 500),
        ("CONSUMERTTL 30000", 60_000, false, 10_000),
    ] {
        let mut server = failed_over(policy, outage, restarts);
        assert!(is_kept_after(&mut server, 0), "{policy} {outage}");
        assert!(is_kept_after(&mut server, kept - 1), "{policy} {outage}");
        assert!(!is_kept_after(&mut server, 1), "{policy} {outage}");
    }
}

#[test]
fn the_backoff_counts_from_the_end_of_the_grace() {
    let mut server = failed_over("ACKWAIT 500 BACKOFF 100 100 MAXPENDING 1", 2000, true);
    server.pass_time(599);
    assert_eq!(server.call(READ), "nil-array");
    server.pass_time(1);
    assert_eq!(super::ids(&server.call(READ)), ["1-0"]);
}

#[test]
fn the_alarm_sleeps_through_the_grace_while_the_group_is_used() {
    let mut server = failed_over("ACKWAIT 500", 2000, true);
    server.call("XREADGROUP GROUP g bo COUNT 1 STREAMS s >");
    let db = &server.engine.cx.db;
    assert_eq!(db.next_due(), Some(db.now() + 500));
}
