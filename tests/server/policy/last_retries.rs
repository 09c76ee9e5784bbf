//! An entry's last retry goes out in a reply of its own.

use super::*;

const POLICY: &str = "ACKWAIT 10 MAXDELIVERIES 5 DEADLETTER d";

#[test]
fn a_poison_entry_takes_no_other_with_it() {
    type Read = fn(&mut Queue) -> Vec<u64>;
    let reads: [Read; 4] = [
        |q| {
            q.advance(10);
            q.take_as("ann", "COUNT 10")
        },
        |q| q.take_as("ann", "CLAIM 0"),
        |q| handed_out(q.call("XREADGROUP GROUP g ann STREAMS s 0")),
        |q| numbers(&q.call("XAUTOCLAIM s g ann 0 0")[1]),
    ];
    for (way, read) in reads.into_iter().enumerate() {
        let mut q = Queue::new(POLICY, "abcdefghij");
        let (mut batch, mut sizes, mut done) = (q.take(), Vec::new(), Vec::new());
        while !batch.is_empty() {
            sizes.push(batch.len());
            // The worker crashes on entry 1.
            for &number in batch.iter().take_while(|&&number| number != 1) {
                q.ack(number);
                done.push(number);
            }
            batch = read(&mut q);
        }
        q.advance(10);
        assert_eq!(sizes, [[10; 4].as_slice(), &[1; 10]].concat(), "way {way}");
        assert_eq!((done, q.stat("dead-lettered")), ((2..=10).collect(), 1), "way {way}");
    }
}

#[test]
fn first_deliveries_stay_batched_and_claims_by_id_are_whole() {
    assert_eq!(Queue::new("MAXDELIVERIES 1 DEADLETTER d", "abc").take(), [1, 2, 3]);
    let mut q = Queue::new("MAXDELIVERIES 2 DEADLETTER d", "abc");
    q.take();
    assert_eq!(q.call("XAUTOCLAIM s g bo 0 0 JUSTID")[1].items().len(), 3);
    assert_eq!(numbers(&q.call("XCLAIM s g bo 0 1 2 3")), [1, 2, 3]);
}

#[test]
fn the_cursor_of_xautoclaim_leads_to_the_entry_left_out() {
    let mut q = Queue::new("MAXDELIVERIES 3 DEADLETTER d", "abc");
    q.take();
    q.run("XCLAIM s g ann 0 2");
    for (start, number, cursor) in [("0-0", 1, "2-0"), ("2-0", 2, "3-0"), ("3-0", 3, "0-0")] {
        let reply = q.call(&format!("XAUTOCLAIM s g bo 0 {start}"));
        assert_eq!((numbers(&reply[1]), reply[0].text()), (vec![number], cursor.to_owned()));
    }
}

#[test]
fn it_is_alone_in_a_read_of_several_streams_and_does_not_wait_behind_them() {
    for (streams, options) in [("s t", ""), ("t s", ""), ("t s", "CLAIM 0")] {
        let mut q = Queue::new("MAXDELIVERIES 2 DEADLETTER d", "a");
        q.take();
        q.run("XNACK s g FAIL IDS 1 1\nXADD s 2 k b\nXADD t 7 k c\nXGROUP CREATE t g 0");
        let read = format!("XREADGROUP GROUP g ann {options} STREAMS {streams} > >");
        let reply = q.call(&read);
        assert_eq!((reply.items().len(), handed_out(reply)), (1, vec![1]), "{read}");
        q.ack(1);
        assert_eq!(q.call(&read).items().len(), 2, "{read}");
    }
}

#[test]
fn a_history_that_has_to_wait_is_not_shown_as_empty() {
    let mut q = Queue::new("MAXDELIVERIES 2 DEADLETTER d", "a");
    q.run("XADD t 7 k c\nXGROUP CREATE t g 0\nXREADGROUP GROUP g ann STREAMS s t > >");
    let read = "XREADGROUP GROUP g ann STREAMS t s 0 0";
    assert_eq!(q.call(read), r#"[["t", [["7-0", ["k", "c"]]]]]"#);
    q.run("XACK t g 7");
    assert_eq!(q.call(read), r#"[["t", []], ["s", [["1-0", ["k", "a"]]]]]"#);
}
