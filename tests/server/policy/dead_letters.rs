//! `MAXDELIVERIES` and `XRILL.REDRIVE`.

use super::*;

const ONE_TRY: &str = "ORDERBY k MAXDELIVERIES 1 DEADLETTER d";

#[test]
fn the_last_failure_moves_the_entry_with_nobody_reading() {
    let mut q = Queue::new("ORDERBY k ACKWAIT 10 MAXDELIVERIES 2 DEADLETTER d", "aa");
    q.take();
    q.advance(10);
    assert_eq!(q.take_as("bo", ""), [1]);
    q.advance(10);
    assert_eq!(
        q.call("XRANGE d - +"),
        r#"[["1000020-0", ["k", "a", "xrill-stream", "s", "xrill-group", "g", "xrill-id", "1-0", "xrill-consumer", "bo", "xrill-deliveries", "2"]]]"#
    );
    assert_eq!((q.stat("pending"), q.stat("dead-lettered")), (0, 1));
    assert_eq!(q.entries("s"), [1, 2]);
    assert_eq!(q.take(), [2]);
}

#[test]
fn a_fatal_nack_moves_the_entry_at_once_with_its_earlier_count() {
    let mut q = Queue::new("MAXDELIVERIES 5 DEADLETTER d", "a");
    q.take();
    q.run("MULTI\nXNACK s g FATAL IDS 1 1\nXRANGE d - +");
    assert_eq!(*q.call("EXEC")[1][0][1].field("xrill-deliveries"), r#""1""#);
}

#[test]
fn a_read_or_claim_past_the_limit_dead_letters_instead() {
    for command in [
        "XREADGROUP GROUP g ann STREAMS s 0",
        "XREADGROUP GROUP g bo CLAIM 0 STREAMS s >",
        "XCLAIM s g bo 0 1",
        "XCLAIM s g bo 0 1 JUSTID RETRYCOUNT 2",
        "XAUTOCLAIM s g bo 0 0",
    ] {
        let mut q = Queue::new("MAXDELIVERIES 1 DEADLETTER d", "a");
        q.take();
        assert!(!q.call(command).to_string().contains("1-0"), "{command}");
        assert_eq!(*q.call("XRANGE d - +")[0][1].field("xrill-consumer"), r#""ann""#);
        assert_eq!(q.stat("pending"), 0);
    }
}

#[test]
fn the_entry_stays_pending_while_the_key_holds_another_type() {
    let mut q = Queue::new(ONE_TRY, "aa");
    q.run("SET d text");
    q.take();
    q.nack("FAIL", 1);
    q.server.wait_for_log("its dead-letter key 'd' holds another type");
    q.advance(5000);
    assert_eq!((q.take(), q.stat("pending")), (vec![], 1));
    q.run("DEL d");
    q.advance(250);
    assert_eq!(*q.call("XRANGE d - +")[0][1].field("xrill-consumer"), r#""ann""#);
    assert_eq!(q.take(), [2]);
}

#[test]
fn a_stream_renamed_to_its_dead_letter_key_does_not_feed_itself() {
    let mut q = Queue::new(ONE_TRY, "a");
    q.take();
    q.run("RENAME s d\nXNACK d g FAIL IDS 1 1");
    q.server.wait_for_log("is the stream itself");
    assert_eq!(q.entries("d"), [1]);
}

#[test]
fn a_letter_goes_back_to_its_own_group_and_first_of_its_value() {
    let mut q = Queue::new(ONE_TRY, "aaa");
    q.run("XGROUP CREATE s other $");
    q.take();
    q.nack("FAIL", 1);
    assert_eq!(q.take(), [2]);
    assert_eq!(q.call("XRILL.REDRIVE d"), "[1, 0]");
    assert_eq!((q.take(), q.entries("d")), (vec![], vec![]));
    q.ack(2);
    assert_eq!(q.take(), [1]);
    assert_eq!(q.pending(), ["1-0 ann 1"]);
    assert_eq!(q.call("XREADGROUP GROUP other ann STREAMS s >"), "nil-array");
}

#[test]
fn a_redrive_wakes_a_reader_even_with_no_policy_left() {
    let mut q = Queue::new(ONE_TRY, "a");
    q.take();
    q.nack("FAIL", 1);
    q.run("XRILL.POLICY CLEAR s g");
    let mut reader = q.blocked_reader("bo");
    q.run("XRILL.REDRIVE d");
    assert_eq!(handed_out(reader.read()), [1]);
}

#[test]
fn a_lost_original_is_appended_anew_for_a_sole_group() {
    let mut q = Queue::new(ONE_TRY, "aa");
    assert_eq!(q.take_as("ann", "COUNT 1"), [1]);
    q.nack("FAIL", 1);
    q.run("XDEL s 1");
    assert_eq!(q.call("XRILL.REDRIVE d"), "[1, 0]");
    assert_eq!(
        q.call("XREADGROUP GROUP g ann STREAMS s >")[0][1],
        r#"[["1000000-0", ["k", "a"]]]"#
    );
    q.ack(START);
    assert_eq!(q.take(), [2]);
    q.ack(2);
    assert_eq!(q.take(), NONE);
}

#[test]
fn another_entry_with_the_originals_id_is_not_the_original() {
    let mut q = Queue::new(ONE_TRY, "a");
    q.take();
    q.nack("FAIL", 1);
    q.run("DEL s\nXADD s 1 k b\nXGROUP CREATE s g $\nXRILL.REDRIVE d");
    assert_eq!(q.take(), [START]);
}

#[test]
fn count_counts_redriven_letters_and_ids_names_them() {
    let mut q = Queue::new(ONE_TRY, "abc");
    q.run("XADD d 1 not a-letter");
    q.take();
    q.run("XNACK s g FAIL IDS 3 1 2 3");
    assert_eq!(q.call("XRILL.REDRIVE d COUNT 1"), "[1, 1]");
    assert_eq!(q.call("XRILL.REDRIVE d IDS 2 1000000-2 7-7"), "[1, 1]");
    assert_eq!(q.take(), [1, 3]);
    assert_eq!(q.call("XLEN d"), "2");
}

#[test]
fn only_the_last_five_fields_are_metadata() {
    let mut q = Queue::new(ONE_TRY, "");
    q.run("XADD s 1 xrill-stream elsewhere xrill-id 9-9");
    q.take();
    q.nack("FAIL", 1);
    assert_eq!(q.call("XRILL.REDRIVE d"), "[1, 0]");
    assert_eq!(q.take(), [1]);
}

#[test]
fn a_redriven_entry_goes_out_with_the_failed_ones_and_before_an_older_held_one() {
    let mut q = Queue::new("ORDERBY k MAXDELIVERIES 3 DEADLETTER d", "aabcd");
    assert_eq!(q.take(), [1, 3, 4, 5]);
    q.nack("FAIL", 3);
    q.nack("FATAL", 4);
    q.nack("FAIL", 5);
    q.ack(1);
    assert_eq!(q.call("XRILL.REDRIVE d"), "[1, 0]");
    assert_eq!(q.take(), [3, 4, 5, 2]);
}
