//! What other clients can do to a removal or a redrive between two of its slices.

use super::{DEAD_LETTERS, ENTRIES, READ, Server, ids};
use crate::context::CommandError;

const REMOVE: &str = "XGROUP DELCONSUMER s g ann";

/// One more failure than the removal's own makes a dead letter.
const TWO_DELIVERIES: &str = "MAXDELIVERIES 2 DEADLETTER d";

/// Returns the removing client too, whose last command has failed some entries but not all.
fn half_removed(pipeline: &str) -> (Server, usize) {
    let mut server = Server::delivered(TWO_DELIVERIES);
    server.call("ACL SETUSER admin on nopass +@all ~*");
    let remover = server.start(pipeline);
    while pending_of_ann(&server) == ENTRIES {
        server.turn();
    }
    assert!(pending_of_ann(&server) > ENTRIES / 2);
    (server, remover)
}

fn pending_of_ann(server: &Server) -> usize {
    let stream = server.engine.cx.db.inspect::<crate::stream::Stream>(b"s").unwrap().unwrap();
    stream.group(b"g").unwrap().consumers().named(b"ann").map_or(0, |ann| ann.pending)
}

#[test]
fn a_consumer_gets_nothing_until_its_removal_ends() {
    for pipeline in [
        "XREADGROUP GROUP g ann COUNT 1 STREAMS s >",
        "XCLAIM s g ann 0 1",
        "XAUTOCLAIM s g ann 0 0 COUNT 1",
        "MULTI\nXREADGROUP GROUP g ann COUNT 1 STREAMS s >\nEXEC",
        r#"EVAL "return redis.call('XCLAIM', 's', 'g', 'ann', 0, 1)" 0"#,
    ] {
        let (mut server, remover) = half_removed(REMOVE);
        let ann = server.start(pipeline);
        let reply = server.await_reply(ann, pipeline.lines().count()).to_string();
        assert!(reply.contains(r#"["1-0", ["k", "1"]]"#), "{pipeline}: {reply}");
        assert_eq!(server.await_reply(remover, 1), "600", "{pipeline}");
        assert_eq!((pending_of_ann(&server), server.stat("dead-lettered")), (1, 0), "{pipeline}");
    }
}

#[test]
fn a_blocked_consumer_is_served_once_its_removal_ends() {
    let mut server = Server::delivered(TWO_DELIVERIES);
    let ann = server.start("XREADGROUP GROUP g ann BLOCK 0 STREAMS s >");
    server.turn();
    assert_eq!(server.call_in_slices(REMOVE), ["600"]);
    assert_eq!(ids(&server.await_reply(ann, 1)), ["1-0"]);
    assert_eq!((pending_of_ann(&server), server.stat("dead-lettered")), (1, 0));
}

#[test]
fn a_removal_holds_up_no_other_consumer_and_counts_for_one_client() {
    let (mut server, first) = half_removed(REMOVE);
    let (second, bo) = (server.start(REMOVE), server.start("XREADGROUP GROUP g bo STREAMS s >"));
    server.turn();
    assert_eq!(ids(&server.replies(bo)[0]), ["1-0"]);
    assert_eq!(server.await_reply(first, 1), "600");
    assert_eq!(server.await_reply(second, 1), "0");
}

#[test]
fn a_removal_ends_with_its_client_or_its_rights() {
    for command in ["CLIENT KILL USER admin", "ACL SETUSER admin -xgroup"] {
        let (mut server, _) = half_removed(&format!("AUTH admin any\n{REMOVE}"));
        server.call(command);
        (0..2).for_each(|_| _ = server.turn());
        let left = pending_of_ann(&server);
        assert_eq!(ids(&server.call(READ)), ["1-0"], "{command}");
        assert!(left > 0 && server.engine.cx.removals.is_empty(), "{command}");
        assert_eq!(pending_of_ann(&server), left + 1, "{command}");
    }
}

#[test]
fn a_consumer_that_returns_while_its_ttl_removes_it_fails_no_entry_twice() {
    let mut server = Server::delivered(&format!("{TWO_DELIVERIES} CONSUMERTTL 10"));
    server.pass_time(10);
    while pending_of_ann(&server) == ENTRIES {
        server.turn();
    }
    assert!(pending_of_ann(&server) > ENTRIES / 2);
    assert_eq!(ids(&server.call(READ)), ["1-0"]);
    assert_eq!((pending_of_ann(&server), server.stat("dead-lettered")), (1, 0));
}

#[test]
fn a_command_that_has_begun_waits_for_a_busy_script() {
    for (policy, command, expected) in
        [(DEAD_LETTERS, "XRILL.REDRIVE d", "[600, 0]"), (TWO_DELIVERIES, REMOVE, "600")]
    {
        let mut server = Server::delivered(policy);
        server.call("XRILL.CLOCK ADVANCE 10");
        let begun = server.start(command);
        server.turn();
        server.engine.cx.busy = Some(CommandError::fixed("BUSY"));
        let new = server.start(command);
        (0..3).for_each(|_| _ = server.turn());
        assert!(server.replies(new)[0].is_error() && server.replies(begun).is_empty());
        server.engine.cx.busy = None;
        assert_eq!(server.await_reply(begun, 1), expected);
    }
}

#[test]
fn only_what_may_add_data_waits_for_a_snapshot_on_a_full_disk() {
    for (pipeline, waits) in [
        ("MULTI\nXLEN s\nXDEL s 1\nEXEC", false),
        ("MULTI\nEVAL_RO return 0\nEXEC", false),
        ("EXEC", false),
        ("EVAL_RO return 0", false),
        ("FCALL_RO f 0", false),
        ("FUNCTION LIST", false),
        ("FUNCTION STATS", false),
        ("SCRIPT LOAD return", false),
        ("SET k v", true),
        ("EVAL return 0", true),
        ("MULTI\nEVAL return 0\nEXEC", true),
    ] {
        let mut server = Server::delivered(TWO_DELIVERIES);
        let log = &mut server.engine.cx.log;
        (log.disk_headroom, log.snapshot_started) = (0, Some(0));
        let client = server.start(pipeline);
        (0..10).for_each(|_| _ = server.turn());
        let answered = pipeline.lines().count() - usize::from(waits);
        assert_eq!(server.replies(client).len(), answered, "{pipeline}");
    }
}
