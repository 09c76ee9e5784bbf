//! What no transcript can hold: where xrill departs from Redis, and what needs the test clock.

use xrill::Server;

use crate::support::Client;

fn start() -> (Server, Client) {
    let server = Server::start_with(["--test-controls", "yes"]).unwrap();
    let client = Client::connect(server.address());
    (server, client)
}

#[test]
fn lag_is_never_negative() {
    let (_server, mut client) = start();
    client.run(
        "XADD s 1-0 n 1\nXADD s 2-0 n 2\nXADD s 3-0 n 3\nXGROUP CREATE s g 0
         XREADGROUP GROUP g ann STREAMS s >\nXTRIM s MAXLEN 1\nXSETID s 3-0 ENTRIESADDED 1",
    );
    assert_eq!(client.call("XINFO GROUPS s")[0].field("lag").integer(), 0);
}

#[test]
fn the_largest_id_reads_an_empty_history() {
    let (_server, mut client) = start();
    client.run("XADD s 1-0 n 1\nXGROUP CREATE s g 0");
    let read = format!("XREADGROUP GROUP g ann STREAMS s {0}-{0}", u64::MAX);
    assert_eq!(client.call(&read), r#"[["s", []]]"#);
}

#[test]
fn ids_rise_when_the_clock_steps_back() {
    let (_server, mut client) = start();
    client.run("XRILL.CLOCK FREEZE 5000\nXADD s * n 1\nXRILL.CLOCK FREEZE 1000");
    assert_eq!(client.call("XADD s * n 2"), r#""5000-1""#);
}

#[test]
fn an_idempotent_id_is_forgotten_after_its_window() {
    let (_server, mut client) = start();
    client.run("XRILL.CLOCK FREEZE 5000\nXADD s IDMP p i * n 1\nXRILL.CLOCK ADVANCE 99000");
    assert_eq!(client.call("XADD s IDMP p i * n 1"), r#""5000-0""#);
    client.run("XRILL.CLOCK ADVANCE 3000");
    assert_eq!(client.call("XINFO STREAM s").field("pids-tracked").integer(), 0);
    assert_eq!(client.call("XADD s IDMP p i * n 1"), r#""107000-0""#);
}

#[test]
fn commands_behind_a_blocked_read_run_once_it_is_answered() {
    let (server, mut client) = start();
    let mut reader = Client::connect(server.address());
    reader.send_raw(b"XREAD BLOCK 0 STREAMS s $\r\nXLEN s\r\n");
    client.wait_for_blocked(1);
    client.run("XADD s 1-0 n 1");
    assert_eq!([reader.read(), reader.read()], [r#"[["s", [["1-0", ["n", "1"]]]]]"#, "1"]);
}

#[test]
fn a_scan_finds_every_key_of_a_kind() {
    let (_server, mut client) = start();
    (0..500).for_each(|number| client.run(&format!("XADD s{number} * n 1\nSET t{number} v")));
    let (mut cursor, mut found) = ("0".to_owned(), std::collections::BTreeSet::new());
    loop {
        let page = client.call(&format!("SCAN {cursor} TYPE stream COUNT 30"));
        found.extend(page[1].items().iter().map(|key| key.text()));
        cursor = page[0].text();
        if cursor == "0" {
            break;
        }
    }
    assert_eq!(found, (0..500).map(|number| format!("s{number}")).collect());
}

#[test]
fn info_counts_calls_failures_and_errors() {
    let (_server, mut client) = start();
    for command in
        ["XADD s 1-0 n 1", "XADD s 1-0 n 1", "XADD s", "XGROUP CREATE s g $", "XPENDING s h"]
    {
        client.call(command);
    }
    let added = client.info("cmdstat_xadd");
    assert!(
        added.starts_with("calls=2,") && added.contains("rejected_calls=1,failed_calls=1"),
        "{added}"
    );
    assert!(client.info("cmdstat_xgroup|create").starts_with("calls=1,"));
    assert_eq!(
        [client.info("errorstat_ERR"), client.info("errorstat_NOGROUP")],
        ["count=2", "count=1"]
    );
    assert!(client.info("db0").starts_with("keys=1,expires=0"));
    assert_eq!(client.info("redis_version"), "8.8.0");
    assert_eq!(client.info("xrill_version"), env!("CARGO_PKG_VERSION"));
    client.run("CONFIG RESETSTAT");
    assert_eq!(client.info_number("total_error_replies"), 0);
}

/// Small entries are stored and spelt by faster code, so the sizes lie around its limits.
#[test]
fn entries_of_every_shape_come_back_as_they_were_added() {
    let (_server, mut client) = start();
    let (mut rng, mut added) = (fastrand::Rng::with_seed(1), Vec::new());
    for number in 0..1500_u64 {
        let mut shape = fastrand::Rng::with_seed(number / 10);
        let count = shape.choice([1, 2, 4, 16, 17]).unwrap();
        let name_bytes = shape.choice([0, 3, 4, 8, 16, 16, 17]).unwrap();
        let total = rng.choice([0, 20, 110, 235]).unwrap() + rng.usize(..25);
        let mut fields = Vec::new();
        for index in 0..count {
            let value_bytes = total / count + if index == 0 { total % count } else { 0 };
            let value = std::iter::repeat_with(|| rng.digit(11)).take(value_bytes).collect();
            fields.extend([char::from(b'a' + index as u8).to_string().repeat(name_bytes), value]);
        }
        let id = match number {
            ..1000 => format!("{}-{}", 1 + number / 120, number % 120),
            _ => format!("{}-{}", u64::MAX, u64::MAX - 1500 + number),
        };
        let request = [&["XADD".to_owned(), "s".to_owned(), id.clone()], &fields[..]].concat();
        assert_eq!(client.call_args(&request).text(), id);
        added.push((id, fields));
    }
    let entries = client.call("XRANGE s - +");
    assert_eq!(entries.items().len(), added.len());
    for (entry, (id, fields)) in entries.items().iter().zip(added) {
        let texts: Vec<_> = entry[1].items().iter().map(|item| item.text()).collect();
        assert_eq!((entry[0].text(), texts), (id, fields));
    }
}

#[test]
fn an_emptied_block_outlives_a_lower_last_id_as_in_redis() {
    let (_server, mut client) = start();
    client.run("XADD s 1-0 n 1\nXADD s 4-0 n 2\nXDEL s 4-0\nXTRIM s MINID 2");
    client.run("XSETID s 5 MAXDELETEDID 1-1\nXSETID s 2-0");
    assert_eq!(client.call("XINFO STREAM s").field("radix-tree-keys").integer(), 1);
    client.run("XADD s 2-1 n 3");
    assert_eq!(client.call("XRANGE s - +"), r#"[["2-1", ["n", "3"]]]"#);
}

#[test]
fn xnack_takes_no_count_past_32_bits() {
    let (_server, mut client) = start();
    client.run("XGROUP CREATE s g 0 MKSTREAM");
    let reply = client.call("XNACK s g FAIL IDS 2147483648 1-1");
    assert_eq!(reply, "-ERR numids must be a positive integer");
}
