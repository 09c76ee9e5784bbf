//! `XGROUP SETID` in a group with held entries.

use super::*;

/// Entry 2 is held behind entry 1, which is pending. The position is 4-0.
fn with_one_held() -> Queue {
    let mut q = Queue::new("ORDERBY k", "aabc");
    assert_eq!(q.take(), [1, 3, 4]);
    q.run("XACK s g 3 4");
    q
}

#[test]
fn a_rewind_keeps_what_is_held_and_delivers_each_entry_once() {
    for (to, lag, expected) in [(3, 2, &[2, 4][..]), (2, 3, &[2, 3, 4]), (1, 3, &[2, 3, 4])] {
        let mut q = with_one_held();
        q.run(&format!("XGROUP SETID s g {to}"));
        q.ack(1);
        assert_eq!((q.stat("lag"), q.take()), (lag, expected.to_vec()), "to {to}");
        q.run("XACK s g 2 3 4");
        assert_eq!((q.stat("lag"), q.take()), (0, vec![]), "to {to}");
    }
}

#[test]
fn a_move_forward_or_to_the_same_place_skips_what_is_held() {
    for to in ["4", "$", "9"] {
        let mut q = with_one_held();
        q.run(&format!("XGROUP SETID s g {to}"));
        q.ack(1);
        assert_eq!((q.stat("lag"), q.take()), (0, vec![]), "to {to}");
    }
}

#[test]
fn a_rewind_keeps_delayed_and_redriven_entries() {
    let mut q = Queue::new("NOTBEFORE at MAXDELIVERIES 1 DEADLETTER d", "a");
    q.run(&format!("XADD s 2 at {}\nXADD s 3 k c", START + 10));
    assert_eq!(q.take(), [1, 3]);
    q.run("XNACK s g FAIL IDS 1 1\nXACK s g 3\nXRILL.REDRIVE d\nXGROUP SETID s g 2");
    assert_eq!(q.take(), [1, 3]);
    q.advance(10);
    assert_eq!(q.take(), [2]);
}

#[test]
fn acked_retention_removes_the_held_entries_that_a_move_skips() {
    let mut q = with_one_held();
    q.run("XRILL.RETENTION SET s MAXLEN 0 ACKED\nXGROUP SETID s g 3");
    assert_eq!(q.entries("s"), [1, 2]);
    q.run("XGROUP SETID s g $");
    assert_eq!(q.entries("s"), [1]);
}
