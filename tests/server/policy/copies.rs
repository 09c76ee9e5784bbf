//! A group keeps a redriven entry's fields until the entry is finished.

use super::*;

const ENTRY: &str = r#"[["1-0", ["k", "a"]]]"#;
const READ: &str = "XREADGROUP GROUP g ann STREAMS s >";

/// Entry 1 is a dead letter.
fn with_a_letter() -> Queue {
    let mut q = Queue::new("ORDERBY k MAXDELIVERIES 9 DEADLETTER d", "a");
    q.take();
    q.nack("FATAL", 1);
    q
}

/// Entry 1 is redriven, and then trimmed.
fn with_only_a_copy() -> Queue {
    let mut q = with_a_letter();
    q.run("XRILL.REDRIVE d\nXTRIM s MAXLEN 0");
    q
}

#[test]
fn no_trim_takes_a_redriven_letter() {
    for (order, mode) in [("", "KEEPREF"), ("", "DELREF"), ("ORDERBY k", "KEEPREF")] {
        let mut q = Queue::new(&format!("{order} ACKWAIT 1 MAXDELIVERIES 1 DEADLETTER d"), "");
        (1..=1500).for_each(|number| q.run(&format!("XADD s {number} k {number}")));
        q.take();
        q.advance(1);
        q.run(&format!("XTRIM s MAXLEN 0\nXRILL.RETENTION SET s MAXLEN 1000 {mode}"));
        assert_eq!(q.call("XRILL.REDRIVE d"), "[1500, 0]");
        assert_eq!((q.entries("s").len(), q.stat("lag")), (1000, 1500));
        let reply = q.call(READ);
        let values = reply[0][1].items().iter().map(|entry| entry[1].field("k").text());
        assert!(values.eq((1..=1500).map(|number| number.to_string())), "{order} {mode}");
    }
}

#[test]
fn every_way_to_deliver_uses_the_copy() {
    let mut q = with_only_a_copy();
    assert_eq!((q.stat("lag"), q.stat("held")), (1, 1));
    assert_eq!(*q.call("XINFO GROUPS s")[0].field("lag"), "1");
    assert_eq!(q.call(READ)[0][1], ENTRY);
    q.run("XADD s 2 k a");
    assert_eq!(q.take(), NONE);
    assert_eq!(q.call("XREADGROUP GROUP g ann STREAMS s 0")[0][1], ENTRY);
    assert_eq!(q.call("XCLAIM s g bo 0 1"), ENTRY);
    assert_eq!(q.call("XAUTOCLAIM s g ann 0 0")[1], ENTRY);
    assert_eq!(q.take_as("bo", "CLAIM 0"), [1]);
    q.nack("FAIL", 1);
    assert_eq!(q.take(), [1]);
    q.run("XGROUP DELCONSUMER s g ann");
    assert_eq!(q.take(), [1]);
    q.nack("FATAL", 1);
    assert_eq!(*q.call("XRANGE d - +")[0][1].field("k"), r#""a""#);
    assert_eq!(q.take(), [2]);
}

#[test]
fn a_trim_spares_one_that_is_pending_or_failed() {
    for mode in ["KEEPREF", "DELREF"] {
        for fails_first in [false, true] {
            let mut q = with_a_letter();
            q.run(&format!("XRILL.REDRIVE d\n{READ}"));
            let mut steps = [format!("XTRIM s MAXLEN 0 {mode}"), "XNACK s g FAIL IDS 1 1".into()];
            steps.rotate_left(fails_first.into());
            q.run(&steps.join("\n"));
            assert_eq!(q.call(READ)[0][1], ENTRY);
        }
    }
}

#[test]
fn a_lost_original_goes_back_to_its_own_group_only() {
    let mut q = with_a_letter();
    q.run("XADD s 2 k a\nXDEL s 1\nXGROUP CREATE s other 0");
    assert_eq!(q.call("XRILL.REDRIVE d"), "[1, 0]");
    assert_eq!(q.call(READ)[0][1], ENTRY);
    assert_eq!(handed_out(q.call("XREADGROUP GROUP other bo STREAMS s >")), [2]);
    assert_eq!(q.entries("s"), [2]);
}

#[test]
fn a_letter_stays_if_its_id_could_stand_for_another_entry() {
    for setup in ["", "XADD s 1 k b", "XADD s 1 k b\nXREADGROUP GROUP g ann STREAMS s >\nXDEL s 1"]
    {
        let mut q = with_a_letter();
        q.run(
            format!("DEL s\nXGROUP CREATE s g 0 MKSTREAM\nXGROUP CREATE s other 0\n{setup}").trim(),
        );
        assert_eq!(q.call("XRILL.REDRIVE d"), "[0, 1]", "{setup}");
        assert_eq!(q.call("XLEN d"), "1");
    }
}

#[test]
fn it_outlasts_a_rewind_a_cleared_policy_and_a_copy_of_the_key() {
    for steps in [
        "XTRIM s MAXLEN 0\nXGROUP SETID s g 0\nXGROUP SETID s g 0",
        "XGROUP SETID s g 0\nXTRIM s MAXLEN 0",
        "XRILL.POLICY CLEAR s g\nXTRIM s MAXLEN 0",
        "XTRIM s MAXLEN 0\nCOPY s t\nRENAME t s",
    ] {
        let mut q = with_a_letter();
        q.run(&format!("XRILL.REDRIVE d\n{steps}"));
        assert_eq!(q.stat("lag"), 1, "{steps}");
        assert_eq!(q.call(READ)[0][1], ENTRY, "{steps}");
    }
}

#[test]
fn its_id_cannot_be_reused_until_it_is_finished_deleted_or_skipped() {
    for steps in [
        "XREADGROUP GROUP g ann STREAMS s >\nXACK s g 1",
        "XRILL.POLICY CLEAR s g\nXREADGROUP GROUP g ann NOACK STREAMS s >",
        "XDELEX s DELREF IDS 1 1",
        "XGROUP SETID s g $",
    ] {
        let mut q = with_only_a_copy();
        assert!(q.call("XSETID s 0-1").to_string().contains("smaller than the target stream top"));
        q.run(&format!("{steps}\nXSETID s 0-1"));
        assert_eq!((q.stat("lag"), q.take()), (0, vec![]), "{steps}");
    }
}

#[test]
fn deleting_the_entry_by_id_takes_the_copy_too() {
    let mut q = with_a_letter();
    q.run("XRILL.REDRIVE d\nXDEL s 1");
    assert_eq!((q.stat("lag"), q.take()), (0, vec![]));
}

#[test]
fn a_dump_warns_that_it_leaves_the_copy_out() {
    let mut q = with_only_a_copy();
    q.call("DUMP s");
    q.server.wait_for_log("leaves out the fields of 1 redriven entries");
}
