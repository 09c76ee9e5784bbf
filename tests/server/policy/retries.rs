//! `ACKWAIT`, `BACKOFF`, `CONSUMERTTL`, and the commands that fail or claim a delivery.

use super::*;

#[test]
fn an_unacknowledged_delivery_fails_and_has_no_owner() {
    let mut q = Queue::new("ACKWAIT 100", "ab");
    assert_eq!(q.take(), [1, 2]);
    q.advance(99);
    assert_eq!(q.take_as("bo", ""), NONE);
    q.advance(1);
    assert_eq!(q.pending(), ["1-0  1", "2-0  1"]);
    q.ack(1);
    assert_eq!(q.take_as("bo", ""), [2]);
    assert_eq!(q.pending(), ["2-0 bo 2"]);
}

#[test]
fn resetting_the_idle_time_is_a_heartbeat() {
    let mut q = Queue::new("ACKWAIT 100 MAXDELIVERIES 1 DEADLETTER d", "a");
    q.take();
    for _ in 0..3 {
        q.advance(99);
        q.run("XCLAIM s g ann 0 1 JUSTID");
    }
    assert_eq!(q.pending(), ["1-0 ann 1"]);
}

#[test]
fn the_backoff_doubles_up_to_its_maximum() {
    let mut q = Queue::new("ACKWAIT 5 BACKOFF 100 350", "a");
    q.take();
    for delay in [100, 200, 350, 350] {
        q.advance(5 + delay - 1);
        q.set("ACKWAIT 5 BACKOFF 100 350");
        assert_eq!(q.take(), NONE);
        q.advance(1);
        assert_eq!(q.take(), [1]);
    }
    assert_eq!(q.stat("redelivered"), 4);
}

#[test]
fn a_blocked_reader_gets_a_retry_on_the_real_clock() {
    let mut q = Queue::new("ACKWAIT 20 BACKOFF 20 20", "a");
    q.take();
    let mut reader = q.blocked_reader("bo");
    q.run("XRILL.CLOCK RESUME");
    assert_eq!(handed_out(reader.read()), [1]);
}

#[test]
fn the_modes_of_xnack() {
    let mut q = Queue::new("ORDERBY k BACKOFF 100 100", "abcc");
    assert_eq!(q.take(), [1, 2, 3]);
    q.nack("FAIL", 1);
    q.nack("SILENT", 2);
    q.nack("FATAL", 3);
    assert_eq!(q.take(), [2]);
    q.advance(1_000_000);
    assert_eq!(q.take(), [1]);
    assert_eq!(q.pending()[..2], ["1-0 ann 2", "2-0 ann 1"]);
    assert_eq!(q.call("XAUTOCLAIM s g bo 5 0 JUSTID")[1], r#"["2-0"]"#);
    assert_eq!(q.call("XCLAIM s g bo 5 3 JUSTID"), r#"["3-0"]"#);
    assert_eq!(q.take(), NONE);
    q.ack(3);
    assert_eq!(q.take(), [4]);
}

#[test]
fn automatic_claims_skip_a_failed_entry_until_it_is_due() {
    let mut q = Queue::new("BACKOFF 100 100", "ab");
    q.take();
    q.run("XNACK s g FAIL IDS 2 1 2");
    assert_eq!(q.call("XAUTOCLAIM s g bo 0 0")[1], "[]");
    assert_eq!(q.take_as("bo", "CLAIM 0"), NONE);
    q.advance(100);
    assert_eq!(numbers(&q.call("XAUTOCLAIM s g bo 0 0 COUNT 1")[1]), [1]);
    assert_eq!(q.take_as("cy", "CLAIM 50"), [2]);
    assert_eq!(q.take(), NONE);
}

#[test]
fn entries_released_before_a_policy_came_are_due_at_once() {
    let mut q = Queue::new("", "ab");
    q.take();
    q.nack("FAIL", 1);
    q.nack("FATAL", 2);
    q.set("BACKOFF 100 100");
    assert_eq!(q.take(), [1]);
}

#[test]
fn noack_finishes_a_redelivery() {
    let mut q = Queue::new("ACKWAIT 5", "ab");
    assert_eq!(q.take_as("ann", "COUNT 1"), [1]);
    q.advance(5);
    assert_eq!(q.take_as("bo", "NOACK"), [1, 2]);
    assert_eq!(q.stat("pending"), 0);
}

#[test]
fn a_deleted_consumers_entries_are_due_at_once() {
    let mut q = Queue::new("BACKOFF 100 100", "ab");
    q.take();
    let mut reader = q.blocked_reader("bo");
    assert_eq!(q.call("XGROUP DELCONSUMER s g ann"), "2");
    assert_eq!(handed_out(reader.read()), [1, 2]);
}

#[test]
fn an_absent_consumer_is_removed_but_a_blocked_one_is_not() {
    let mut q = Queue::new("CONSUMERTTL 100 BACKOFF 900 900", "a");
    let mut reader = {
        q.take();
        q.blocked_reader("bo")
    };
    q.advance(60);
    assert_eq!(q.take(), NONE);
    q.advance(99);
    assert_eq!(q.call("XINFO CONSUMERS s g").items().len(), 2);
    q.advance(1);
    assert_eq!(handed_out(reader.read()), [1]);
    let consumers = q.call("XINFO CONSUMERS s g");
    assert_eq!((consumers.items().len(), consumers[0].field("name").text()), (1, "bo".into()));
}

#[test]
fn a_consumer_stays_while_any_of_its_reads_of_the_group_is_blocked() {
    let mut q = Queue::new("CONSUMERTTL 100", "");
    q.run("XGROUP CREATE s other 0");
    let readers = [("other", 0), ("g", 1_000_000), ("g", 2_000_000)].map(|(group, block)| {
        let mut reader = q.server.client();
        reader.send(&format!("XREADGROUP GROUP {group} bo CLAIM 5 BLOCK {block} STREAMS s s > >"));
        reader
    });
    q.wait_for_blocked(readers.len() as u64);
    for (ms, consumers) in [(1_000_000, 1), (100, 1), (1_000_000, 1), (100, 0)] {
        q.advance(ms);
        assert_eq!(q.call("XINFO CONSUMERS s g").items().len(), consumers);
    }
}

#[test]
fn the_earlier_of_two_limits_decides_when_one_step_passes_both() {
    for (limits, expected) in
        [("CONSUMERTTL 100 ACKWAIT 200", &[1][..]), ("CONSUMERTTL 200 ACKWAIT 100", &[])]
    {
        let mut q = Queue::new(&format!("{limits} BACKOFF 900 900"), "a");
        q.take();
        q.advance(300);
        assert_eq!(q.take_as("bo", ""), expected, "{limits}");
    }
}
