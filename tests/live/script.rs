//! Scripts against Redis. The table of single scripts is in tests/transcripts/script-*.txt.

use crate::differential::Family;
use crate::support::Process;
use crate::support::generate::{self, Dice, words};

#[test]
fn commands_in_scripts_answer_as_on_redis() {
    let setup = |_: &mut _| vec![words("FUNCTION FLUSH")];
    Family { setup, ..Family::new(generate::script::command) }.compare();
}

#[test]
fn commands_in_scripts_answer_as_on_redis_on_packed_entries() {
    let setup = |_: &mut _| vec![words("FUNCTION FLUSH")];
    Family { setup, ..Family::new(generate::script::command) }.compare_packed();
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

/// Up to `most` of the space-separated pieces, joined.
fn jumble(dice: &mut Dice, pieces: &str, most: usize) -> String {
    let pieces: Vec<_> = pieces.split_whitespace().collect();
    (0..dice.rng.usize(..=most)).map(|_| dice.pick(&pieces)).collect()
}

/// A decoder on input that is mostly malformed, and an encoder on whatever comes of it.
fn library_call(dice: &mut Dice) -> Vec<String> {
    const JSON: &str =
        r#"[ [ ] ] { } , : " "a" "k": "\u00e9\n" \ 1 -2 0.5 1e3 - . e null true [1] {}"#;
    const PACKED: &str = "0, 1, 97, 128, 129, 144, 145, 146, 161, 162, 192, 194, 195, 193, 204, \
        205, 208, 209, 217, 220, 222, 255,";
    const FORMAT: &str = "> < ! !2 !4 b B h H i I i3 I5 l x d f";
    let body = match dice.number(0..=3) {
        0 => format!("cjson.encode(cjson.decode([=[{} ]=]))", jumble(dice, JSON, 6)),
        1 => {
            format!("cmsgpack.pack(0, cmsgpack.unpack(string.char({}1)))", jumble(dice, PACKED, 6))
        }
        2 => format!("struct.pack('{}', 1, 200, 70000, 3.5, 2^40)", jumble(dice, FORMAT, 5)),
        _ => format!(
            "cjson.encode({{struct.unpack('{}', 'a\\0\\200defghijklmnop')}})",
            jumble(dice, FORMAT, 5)
        ),
    };
    let script =
        format!("local ok, value = pcall(function() return ({body}) end) return ok and value");
    vec!["EVAL".to_owned(), script, "0".to_owned()]
}

#[test]
fn cjson_cmsgpack_and_struct_answer_as_on_redis() {
    Family::new(library_call).compare();
}
