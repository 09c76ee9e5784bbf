//! Blocked readers whose retries are put off.

use super::{DEAD_LETTERS, READ, Server, backlog, ids};

/// Gives each server, and a command that leaves a read of `s` many slices to wait for. The first
/// has an index to build, and the second a backlog to pass. In both, only 1200-0 can then be read.
fn obstacles() -> [(Server, &'static str); 2] {
    let mut passing = backlog();
    passing.call(READ);
    let mut indexing = Server::delivered("ORDERBY k");
    indexing.call("XADD s 1200 k 1");
    [
        (indexing, "XRILL.POLICY SET s g ORDERBY j"),
        (
            passing,
            r#"EVAL "for i = 601, 1200 do redis.call('XADD', 's', i, 'k', math.floor(i / 1200) * 2) end" 0"#,
        ),
    ]
}

/// Dead-letters every entry of `s`, starting now. `t` has the group `g` too.
fn timing_out(readers: &[&str]) -> (Server, Vec<usize>) {
    let mut server = Server::delivered(DEAD_LETTERS);
    server.call("XGROUP CREATE t g 0 MKSTREAM");
    let readers = readers.iter().map(|reader| server.start(reader)).collect();
    server.turn();
    server.pass_time(10);
    (server, readers)
}

#[test]
fn a_postponed_reader_holds_up_nobody_on_its_other_keys() {
    for other in ["XREAD BLOCK 0 STREAMS t $", "XREADGROUP GROUP g cy BLOCK 0 STREAMS t >"] {
        let both = "XREADGROUP GROUP g bo BLOCK 0 STREAMS s t > >";
        let (mut passing, script) = obstacles().into_iter().nth(1).unwrap();
        passing.call("XGROUP CREATE t g 0 MKSTREAM");
        let readers = vec![passing.start(both), passing.start(other)];
        passing.turn();
        passing.start(script);
        for (mut server, readers) in [timing_out(&[both, other]), (passing, readers)] {
            (0..2).for_each(|_| _ = server.turn());
            server.start("XADD t 1 k v");
            server.turn();
            assert!(server.engine.cx.waiters.has_postponed());
            assert_eq!(ids(&server.replies(readers[1])[0]), ["1-0"], "{other}");
            assert!(server.replies(readers[0]).is_empty());
        }
    }
}

#[test]
fn a_postponed_reader_still_gets_what_came_on_its_other_key() {
    let (mut server, readers) = timing_out(&[
        "XREADGROUP GROUP g bo BLOCK 0 STREAMS s >",
        "XREADGROUP GROUP g cy BLOCK 5 STREAMS s t > >",
    ]);
    server.start("XADD t 1 k v");
    assert_eq!(server.await_reply(readers[1], 1), r#"[["t", [["1-0", ["k", "v"]]]]]"#);
}

#[test]
fn a_postponed_reader_and_those_behind_it_time_out_only_after_a_whole_try() {
    for (mut server, command) in obstacles() {
        let readers = ["bo", "cy"]
            .map(|name| server.start(&format!("XREADGROUP GROUP g {name} BLOCK 5 STREAMS s >")));
        server.turn();
        server.start(command);
        server.turn();
        server.pass_time(6);
        server.turn();
        assert!(readers.iter().all(|&reader| server.replies(reader).is_empty()), "{command}");
        assert_eq!(ids(&server.await_reply(readers[0], 1)), ["1200-0"]);
        assert_eq!(server.await_reply(readers[1], 1), "nil-array");
    }
}

#[test]
fn a_wait_does_not_time_out_while_work_on_its_key_is_overdue() {
    let mut server = Server::delivered(&format!("ORDERBY k {DEAD_LETTERS}"));
    server.call("XADD s 1200 k 600");
    let reader = server.start("XREADGROUP GROUP g bo BLOCK 20 STREAMS s >");
    server.turn();
    server.pass_time(30);
    assert_eq!(server.await_reply(reader, 1), r#"[["s", [["1200-0", ["k", "600"]]]]]"#);
}

#[test]
fn other_waits_time_out_while_a_reader_is_postponed() {
    let (mut server, readers) =
        timing_out(&["XREADGROUP GROUP g bo BLOCK 1 STREAMS s t > >", "XREAD BLOCK 5 STREAMS u $"]);
    server.start("XADD t 1 k v");
    server.turn();
    assert!(server.replies(readers[0]).is_empty());
    assert_eq!(server.replies(readers[1])[0], "nil-array");
}
