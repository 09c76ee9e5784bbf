//! `ORDERBY`, `NOTBEFORE`, `MAXPENDING`, and the entries that they hold.

use super::*;

#[test]
fn one_entry_of_a_value_is_pending_while_others_flow_past() {
    let mut q = Queue::new("ORDERBY k", "aabab");
    q.run("XADD s 6 other x\nXADD s 7 other x");
    assert_eq!(q.take(), [1, 3, 6, 7]);
    assert_eq!(q.take(), NONE);
    assert_eq!((q.stat("held"), q.stat("lag"), q.stat("pending")), (3, 3, 4));
    assert_eq!(*q.call("XINFO GROUPS s")[0].field("lag"), "3");
    q.ack(3);
    q.ack(1);
    assert_eq!(q.take(), [2, 5]);
    q.ack(2);
    assert_eq!(q.take(), [4]);
}

#[test]
fn there_is_no_limit_to_the_look_ahead() {
    let mut q = Queue::new("ORDERBY k", &("a".repeat(1500) + "b"));
    assert_eq!(q.take_as("ann", "COUNT 2"), [1, 1501]);
    assert_eq!(q.stat("held"), 1499);
}

#[test]
fn a_failed_entry_keeps_its_place_and_goes_before_new_ones() {
    let mut q = Queue::new("ORDERBY k", "aabb");
    assert_eq!(q.take(), [1, 3]);
    q.nack("FAIL", 3);
    q.ack(1);
    q.run("XADD s 5 k c");
    assert_eq!(q.take(), [3, 2, 5]);
}

#[test]
fn a_blocked_reader_wakes_when_a_value_or_a_slot_is_freed() {
    for (policy, freeing) in [
        ("ORDERBY k", "XACK s g 1"),
        ("ORDERBY k", "XACKDEL s g IDS 1 1"),
        ("ORDERBY k", "XDELEX s DELREF IDS 1 1"),
        ("ORDERBY k", "XRILL.POLICY CLEAR s g"),
        ("ORDERBY k MAXDELIVERIES 1 DEADLETTER d", "XNACK s g FAIL IDS 1 1"),
        ("MAXPENDING 1", "XACK s g 1"),
        ("MAXPENDING 1", "XRILL.POLICY SET s g MAXPENDING 2"),
        ("MAXPENDING 1", "XRILL.POLICY CLEAR s g"),
    ] {
        let mut q = Queue::new(policy, "aa");
        assert_eq!(q.take(), [1]);
        let mut reader = q.blocked_reader("bo");
        q.run(freeing);
        assert_eq!(handed_out(reader.read()), [2], "{freeing}");
    }
}

#[test]
fn noack_and_force_cannot_break_the_order() {
    let mut q = Queue::new("ORDERBY k", "aa");
    assert!(q.call("XREADGROUP GROUP g ann NOACK STREAMS s >").to_string().contains("NOACK"));
    assert_eq!(q.take(), [1]);
    assert_eq!(q.call("XCLAIM s g bo 0 1 2 FORCE JUSTID"), r#"["1-0"]"#);
    assert_eq!(q.call("XNACK s g FAIL IDS 1 2 FORCE"), "0");
    assert_eq!(q.pending(), ["1-0 bo 1"]);
}

#[test]
fn of_entries_that_were_pending_together_only_the_lowest_is_redelivered() {
    let mut q = Queue::new("", "aaaa");
    assert_eq!(q.take_as("ann", "COUNT 3"), [1, 2, 3]);
    q.set("ORDERBY k ACKWAIT 10");
    q.advance(10);
    assert_eq!(q.take(), [1]);
    assert_eq!(q.call("XAUTOCLAIM s g bo 5 0 JUSTID")[1], "[]");
    q.ack(2);
    assert_eq!(q.take(), NONE);
    q.ack(1);
    assert_eq!(q.take(), [3]);
    q.ack(3);
    assert_eq!(q.take(), [4]);
}

#[test]
fn held_and_failed_entries_come_first_in_id_order_after_a_change() {
    for change in ["XRILL.POLICY CLEAR s g", "XRILL.POLICY SET s g ACKWAIT 500"] {
        let mut q = Queue::new("ORDERBY k BACKOFF 900 900", "aabb");
        assert_eq!(q.take(), [1, 3]);
        q.nack("FAIL", 3);
        q.run("XADD s 5 k a");
        q.run(change);
        assert_eq!(q.take(), [2, 3, 4, 5], "{change}");
    }
}

#[test]
fn a_group_is_as_in_redis_again_after_clear() {
    let mut q = Queue::new("ORDERBY k", "aa");
    assert_eq!(q.take(), [1]);
    q.run("XRILL.POLICY CLEAR s g");
    q.nack("FAIL", 1);
    assert_eq!(q.take(), [2]);
    assert_eq!(q.call("XGROUP DELCONSUMER s g ann"), "1");
    assert_eq!(q.pending(), ["1-0  1"]);
}

#[test]
fn a_held_entry_is_unacknowledged_for_acked() {
    let mut q = Queue::new("ORDERBY k", "aab");
    assert_eq!(q.take(), [1, 3]);
    q.run("XACK s g 1 3\nXTRIM s MAXLEN 0 ACKED");
    assert_eq!(q.call("XDELEX s ACKED IDS 1 2"), "[2]");
    assert_eq!(q.entries("s"), [2]);
}

#[test]
fn setid_releases_the_held_entries_that_a_read_comes_to_again() {
    let mut q = Queue::new("ORDERBY k", "aaa");
    assert_eq!(q.take(), [1]);
    q.run("XGROUP SETID s g 2");
    assert_eq!((q.stat("held"), q.stat("lag")), (1, 2));
    assert_eq!(q.take(), NONE);
    q.ack(1);
    assert_eq!(q.take(), [2]);
    q.ack(2);
    assert_eq!(q.take(), [3]);
}

#[test]
fn an_entry_deleted_while_held_or_failed_is_dropped() {
    let mut q = Queue::new("ORDERBY k BACKOFF 900 900", "aaaaa");
    assert_eq!(q.take(), [1]);
    q.nack("FAIL", 1);
    q.run("XDEL s 3\nXTRIM s MINID 3");
    assert_eq!((q.stat("pending"), q.stat("held")), (0, 2));
    assert_eq!(q.take(), [4]);
}

#[test]
fn an_entry_deleted_in_a_workers_hands_keeps_its_value_until_it_fails() {
    let mut q = Queue::new("ORDERBY k ACKWAIT 10 MAXDELIVERIES 1 DEADLETTER d", "aa");
    assert_eq!(q.take(), [1]);
    q.run("XDEL s 1\nXRILL.CLOCK ADVANCE 9\nXCLAIM s g ann 0 1 JUSTID\nXAUTOCLAIM s g bo 5 0");
    q.advance(9);
    assert_eq!(q.take(), NONE);
    q.advance(1);
    assert_eq!(q.take(), [2]);
    assert_eq!(q.call("EXISTS d"), "0");
}

#[test]
fn an_entry_waits_for_the_time_in_its_field() {
    let mut q = Queue::new("ORDERBY k NOTBEFORE at", "");
    q.run(
        "XADD s 1 k a at 1000100
         XADD s 2 k a
         XADD s 3 k b at tomorrow
         XADD s 4 at 1000049.5
         XADD s 5 at -7",
    );
    assert_eq!(q.take(), [3, 5]);
    let mut reader = q.blocked_reader("bo");
    q.advance(49);
    assert_eq!(q.stat("held"), 3);
    q.advance(1);
    assert_eq!(handed_out(reader.read()), [4]);
    q.advance(50);
    q.run(&format!("XRILL.CLOCK FREEZE {START}"));
    assert_eq!(q.take(), NONE);
    q.advance(100);
    assert_eq!(q.take(), [1]);
}

#[test]
fn maxpending_stops_new_entries_but_not_redeliveries() {
    let mut q = Queue::new("MAXPENDING 2", "abcd");
    assert_eq!(q.take(), [1, 2]);
    q.nack("FAIL", 2);
    assert_eq!(q.take(), [2]);
    q.ack(1);
    assert_eq!(q.take(), [3]);
}

#[test]
fn a_policy_and_its_held_entries_go_with_a_renamed_or_copied_stream() {
    let mut q = Queue::new("ORDERBY k ACKWAIT 10", "aa");
    assert_eq!(q.take(), [1]);
    q.run("COPY s copy\nRENAME s renamed\nXACK copy g 1");
    q.advance(10);
    assert_eq!(handed_out(q.call("XREADGROUP GROUP g ann STREAMS copy >")), [2]);
    assert_eq!(handed_out(q.call("XREADGROUP GROUP g ann STREAMS renamed >")), [1]);
}

#[test]
fn a_dump_lists_held_and_failed_entries_for_xautoclaim_and_has_no_policy() {
    let mut q = Queue::new("ORDERBY k BACKOFF 500 500", "aab");
    q.take();
    q.nack("FAIL", 3);
    let dump = q.call("DUMP s");
    assert_eq!(q.call_args(&[b"RESTORE", &b"s"[..], b"0", dump.bytes(), b"REPLACE"]), "OK");
    assert_eq!(q.call("XRILL.POLICY GET s g"), "[]");
    assert_eq!(q.pending(), ["1-0 ann 1", "2-0  0", "3-0  1"]);
    assert_eq!(numbers(&q.call("XAUTOCLAIM s g bo 1000 0")[1]), [2, 3]);
}
