//! Scripts against Redis. The table of single scripts is in tests/transcripts/script-*.txt.

use crate::differential::Family;
use crate::support::Process;
use crate::support::generate::{self, words};

#[test]
fn commands_in_scripts_answer_as_on_redis() {
    let setup = |_: &mut _| vec![words("FUNCTION FLUSH")];
    Family { setup, ..Family::new(generate::script::command) }.compare();
}

#[test]
fn libraries_move_both_ways_by_dump() {
    let servers = [Process::redis(&[]), Process::xrill(&[])];
    let library = format!(
        "#!lua name=a\nredis.register_function('f', function() return 7 end) --{}",
        "long enough to be compressed ".repeat(20)
    );
    for [from, to] in [[0, 1], [1, 0]] {
        let (mut from, mut to) = (servers[from].client(), servers[to].client());
        assert_eq!(from.call_args(&["FUNCTION", "LOAD", "REPLACE", &library]), "\"a\"");
        let dump = from.call("FUNCTION DUMP");
        assert_eq!(to.call_args(&[b"FUNCTION", &b"RESTORE"[..], dump.bytes(), b"FLUSH"]), "OK");
        assert_eq!(to.call("FCALL f 0"), "7");
    }
}
