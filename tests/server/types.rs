//! What comparing replies with Redis cannot show of strings, hashes, lists, sets and sorted sets.

use std::collections::BTreeSet;

use tempfile::tempdir;

use crate::support::generate::{Dice, types};
use crate::support::{Client, Process, Reply, wait_until};

/// A server whose clock stands at 1,000,000 ms.
fn frozen(flags: &[&str]) -> (Process, Client) {
    let server = Process::xrill(&[&["--test-controls", "yes"], flags].concat());
    let mut client = server.client();
    client.run("XRILL.CLOCK FREEZE 1000000");
    (server, client)
}

fn numbers(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(" ")
}

/// Makes `hash`, `set` and `zset`, with the numbers below `size` as names, values and scores.
fn fill(client: &mut Client, size: usize) {
    let pairs = numbers(size, |number| format!("{number} {number}"));
    let singles = numbers(size, |number| number.to_string());
    client.run(&format!("FLUSHALL\nHSET hash {pairs}\nSADD set {singles}\nZADD zset {pairs}"));
}

fn distinct(reply: &Reply) -> BTreeSet<usize> {
    reply.items().iter().map(|item| item.text().parse().unwrap()).collect()
}

#[test]
fn fields_expire_unasked_and_the_last_takes_the_key() {
    let (server, mut client) = frozen(&["--notify-keyspace-events", "Khg"]);
    client.run("HSETEX h PX 100 FIELDS 2 a 1 b 2\nHSETEX h PX 200 FIELDS 1 c 3");
    let mut subscriber = server.client();
    subscriber.run("SUBSCRIBE __keyspace@0__:h");
    client.run("XRILL.CLOCK ADVANCE 100");
    assert_eq!(client.call("HPTTL h FIELDS 2 a c"), "[0, 100]");
    client.run("XRILL.CLOCK ADVANCE 1");
    assert_eq!(subscriber.read()[2].text(), "hexpired");
    assert_eq!(client.call("HGETALL h"), r#"["c", "3"]"#);
    client.run("RENAME h other\nCOPY other h\nXRILL.CLOCK ADVANCE 100");
    for event in ["rename_from", "copy_to", "hexpired", "del"] {
        assert_eq!(subscriber.read()[2].text(), event);
    }
    assert_eq!(client.call("DBSIZE"), "0");
    assert_eq!(client.info_number("expired_subkeys"), 4);
}

#[test]
fn no_field_is_seen_late_when_many_expire_together() {
    let server = Process::xrill(&[]);
    let (mut client, pairs) = (server.client(), numbers(20_000, |number| format!("{number} x")));
    client.run(&format!("HSET h kept 1\nHSETEX h PX 1 FIELDS 20000 {pairs}"));
    std::thread::sleep(std::time::Duration::from_millis(3));
    assert_eq!(client.call("HINCRBY h 9999 1"), "1");
    assert_eq!(client.call("HLEN h"), "2");
}

#[test]
fn a_scan_gives_every_lasting_member_in_small_pages() {
    let (_server, mut client) = frozen(&[]);
    fill(&mut client, 2000);
    for (scan, add) in
        [("HSCAN hash", "HSETNX hash"), ("SSCAN set", "SADD set"), ("ZSCAN zset", "ZADD zset")]
    {
        let (mut seen, mut cursor) = (BTreeSet::new(), "0".to_owned());
        for extra in 2000.. {
            let page = client.call(&format!("{scan} {cursor} COUNT 20"));
            assert!(page[1].items().len() < 50);
            seen.extend(distinct(&page[1]));
            cursor = page[0].text();
            if cursor == "0" {
                break;
            }
            client.run(&format!("{add} {extra} {extra}"));
        }
        assert_eq!(seen.range(..2000).count(), 2000, "{scan}");
    }
}

#[test]
fn draws_reach_every_member_and_repeat_only_when_asked_to() {
    let (_server, mut client) = frozen(&[]);
    for size in [10, 600] {
        fill(&mut client, size);
        for draw in ["HRANDFIELD hash", "SRANDMEMBER set", "ZRANDMEMBER zset"] {
            let repeating = client.call(&format!("{draw} -{}", size * 40));
            assert_eq!(repeating.items().len(), size * 40);
            assert_eq!(distinct(&repeating), (0..size).collect());
            for count in [size / 5, size - 1, size + 1] {
                let drawn = client.call(&format!("{draw} {count}"));
                assert_eq!([drawn.items().len(), distinct(&drawn).len()], [count.min(size); 2]);
            }
        }
        let popped = distinct(&client.call("SPOP set 4"));
        let left = distinct(&client.call("SMEMBERS set"));
        assert_eq!((popped.len(), popped.is_disjoint(&left), left.len()), (4, true, size - 4));
    }
}

#[test]
fn requests_past_a_limit_are_refused_and_change_nothing() {
    let (_server, mut client) = frozen(&[]);
    fill(&mut client, 3);
    for draw in ["HRANDFIELD hash", "SRANDMEMBER set", "ZRANDMEMBER zset"] {
        assert_eq!(client.call(&format!("{draw} -16777217")), "-ERR value is out of range");
    }
    client.run("CONFIG SET proto-max-bulk-len 1mb\nSETRANGE text 1048575 x");
    for command in ["APPEND text x", "SETRANGE new 1048576 x", "LCS text text"] {
        let reply = client.call(command);
        assert!(reply.is_error() && reply.text().contains("proto-max-bulk-len"), "{reply}");
    }
    assert_eq!(client.call("STRLEN text"), "1048576");
    assert_eq!(client.call("EXISTS new"), "0");
}

/// Redis sends two replies to the first, and overwrites an element for the second.
#[test]
fn a_bad_digest_or_a_huge_index_gives_one_error() {
    let (_server, mut client) = frozen(&[]);
    client.run("SET text old\nRPUSH list old");
    let reply = client.call("SET text new GET IFDEQ 12");
    assert_eq!(reply, "-ERR must be exactly 16 hexadecimal characters");
    assert_eq!(client.call("LSET list 9223372036854775807 new"), "-ERR index out of range");
}

#[test]
fn sort_patterns_need_the_right_to_read_every_key() {
    let (_server, mut client) = frozen(&[]);
    client.run("RPUSH list 2 1\nACL SETUSER ann on nopass +@all ~list\nAUTH ann any");
    assert_eq!(client.call("SORT list BY nothing"), r#"["2", "1"]"#);
    for option in ["BY", "GET"] {
        assert_eq!(
            client.call(&format!("SORT list {option} secret:*")).text(),
            format!("ERR {option} option of SORT denied due to insufficient ACL permissions.")
        );
    }
    assert!(client.call("SORT list STORE list STORE secret").text().starts_with("NOPERM"));
}

#[test]
fn idle_time_runs_from_the_last_use() {
    let (_server, mut client) = frozen(&[]);
    client.run("SET key value\nXRILL.CLOCK ADVANCE 5000\nEXISTS key\nOBJECT ENCODING key");
    assert_eq!(client.call("OBJECT IDLETIME key"), "5");
    assert_eq!(client.call("TOUCH key missing"), "1");
    assert_eq!(client.call("OBJECT IDLETIME key"), "0");
}

/// Every key with its value and its expiries.
fn contents(client: &mut Client) -> Vec<Reply> {
    let (mut keys, mut replies) = (client.call("KEYS *"), Vec::new());
    keys.sort(1);
    for key in keys.items().iter().map(Reply::text) {
        let mut ask =
            |name, rest: &[&str]| client.call_args(&[&[name, key.as_str()], rest].concat());
        replies.extend([ask("PEXPIRETIME", &[]), ask("GET", &[]), ask("SMEMBERS", &[])]);
        replies.extend([ask("LRANGE", &["0", "-1"]), ask("ZRANGE", &["0", "-1", "WITHSCORES"])]);
        replies.push(ask("HGETALL", &[]));
        for field in ask("HKEYS", &[]).items() {
            replies.push(ask("HPEXPIRETIME", &["FIELDS", "1", &field.text()]));
        }
    }
    [vec![keys], replies].concat()
}

#[test]
fn every_kind_comes_back_in_order_from_the_log_and_from_a_snapshot() {
    let (dir, mut dice) = (tempdir().unwrap(), Dice::new(0));
    let mut expected = None;
    for round in 0..6 {
        let flags = ["--test-controls", "yes", "--dir", dir.path().to_str().unwrap()];
        let server = Process::xrill(&flags);
        let mut client = server.client();
        // A time so far ahead that nothing expires between two rounds.
        client.run("XRILL.CLOCK FREEZE 3999999000000");
        if let Some(expected) = &expected {
            assert_eq!(&contents(&mut client), expected, "round {round}");
        }
        for _ in 0..500 {
            client.run("MULTI");
            client.call_args(&types::command(&mut dice));
            client.call("EXEC");
        }
        if round % 2 == 1 {
            client.run("BGREWRITEAOF");
            wait_until("the snapshot ends", || client.info("aof_rewrite_in_progress") == "0");
        }
        assert!(client.call("DBSIZE").integer() > 5);
        expected = Some(contents(&mut client));
    }
}
