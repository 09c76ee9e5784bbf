//! Commands that add more than their own size, at `maxmemory` and `maxdisk`.

use tempfile::tempdir;

use crate::persistence::snapshot;
use crate::segments::{add, start, value, wait_for_spilling};
use crate::support::http::load;
use crate::support::{Client, wait_until};

const LETTERS: u64 = 4000;

/// Gives `dead` four megabytes of letters, on disk.
fn fail_everything(client: &mut Client) {
    client
        .run("XGROUP CREATE s g 0 MKSTREAM\nXRILL.POLICY SET s g MAXDELIVERIES 2 DEADLETTER dead");
    add(client, "s", 1..LETTERS + 1);
    for first in (1..=LETTERS).step_by(500) {
        let ids: Vec<_> = (first..first + 500).map(|id| id.to_string()).collect();
        client.run("XREADGROUP GROUP g c COUNT 500 STREAMS s >");
        client.run(&format!("XNACK s g FATAL IDS 500 {}", ids.join(" ")));
    }
    wait_until("all are letters", || client.call("XLEN dead").integer() as u64 == LETTERS);
    wait_for_spilling(client);
    snapshot(client);
}

#[test]
fn a_redrive_stops_at_either_bound_and_leaves_the_rest_as_letters() {
    for (option, figure) in [("maxmemory", "used_memory"), ("maxdisk", "disk_used_bytes")] {
        for in_transaction in [false, true] {
            let dir = tempdir().unwrap();
            let server = start(dir.path(), &[]);
            let mut client = server.client();
            fail_everything(&mut client);
            let cap = client.info_number(figure) + (3 << 19);
            client.run(&format!("CONFIG SET {option} {cap}"));
            snapshot(&mut client);
            let counts = if in_transaction {
                client.run("MULTI\nXRILL.REDRIVE dead");
                client.call("EXEC").items()[0].clone()
            } else {
                client.call("XRILL.REDRIVE dead")
            };
            let [redriven, skipped] = [0, 1].map(|at| counts.items()[at].integer() as u64);
            assert!((50..LETTERS / 2).contains(&redriven) && skipped == 0, "{option}: {counts}");
            assert_eq!(client.call("XLEN dead").integer() as u64, LETTERS - redriven);
            assert!(client.info_number(figure) < cap + (1 << 19), "{option}");

            client.run(&format!("CONFIG SET {option} 0"));
            assert_eq!(client.call("XRILL.REDRIVE dead COUNT 100").items()[0], "100");
        }
    }
}

#[test]
fn deleted_copies_do_not_use_up_maxdisk() {
    let dir = tempdir().unwrap();
    let server = start(dir.path(), &["--maxdisk", "20mb"]);
    let mut client = server.client();
    load(&mut client, (0..2000).map(|id| format!("HSET h {id} {}", value(id))));
    snapshot(&mut client);
    client.run("CONFIG RESETSTAT");
    (0..20).for_each(|_| client.run("COPY h tmp\nDEL tmp"));
    assert!(client.info("cmdstat_copy").starts_with("calls=20,"));
    assert_eq!(client.info_number("keyspace_hits"), 20);

    let mut copies_in_transaction = || {
        client.run("MULTI\nCOPY h tmp\nDEL tmp");
        !client.call("EXEC").items()[0].is_error()
    };
    (0..10).for_each(|_| wait_until("there is room for a copy", &mut copies_in_transaction));
}
