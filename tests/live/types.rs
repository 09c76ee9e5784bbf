//! The differential test of strings, hashes, lists, sets and sorted sets.

use std::collections::BTreeSet;

use crate::differential::Family;
use crate::support::generate::set::POOL;
use crate::support::generate::sorted_set::LEXICON;
use crate::support::generate::{Dice, hash, list, set, sorted_set, string, types, words};
use crate::support::{Process, Reply};

type Generator = fn(&mut Dice) -> Vec<String>;

fn has(command: &[String], word: &str) -> bool {
    command.iter().any(|other| other.eq_ignore_ascii_case(word))
}

/// Whether Redis may rightly be left in another state than xrill, or give other members.
fn is_left_open(command: &[String]) -> bool {
    let word = |index: usize| command.get(index).map_or("", String::as_str);
    let is_small = |text: &str| matches!(text.parse(), Ok(1..1000));
    let follows_small = |option: &str| {
        command.windows(2).any(|pair| pair[0].eq_ignore_ascii_case(option) && is_small(&pair[1]))
    };
    match word(0) {
        // Redis goes on counting an expired field until it happens to remove it.
        "HEXPIRE" | "HPEXPIRE" => is_small(word(2)),
        "HSETEX" | "HGETEX" => follows_small("EX") || follows_small("PX"),
        "SPOP" => word(1) != POOL && (command.len() == 2 || is_small(word(2))),
        // A range of strings means nothing where scores differ.
        "ZRANGESTORE" => word(1) == LEXICON,
        // Equal texts are left in any order, and a set has no order to keep.
        "SORT" | "SORT_RO" => has(command, "BY") && has(command, "ALPHA"),
        _ => false,
    }
}

/// Requests that Redis answers wrongly, and xrill does not.
fn meets_fault(command: &[String]) -> bool {
    let has_bad_digest = command.windows(2).any(|pair| {
        (has(&pair[..1], "IFDEQ") || has(&pair[..1], "IFDNE")) && pair[1].len() != 16
    });
    match command[0].as_str() {
        // It sends two replies: the old value and the error.
        "SET" => has_bad_digest && has(command, "GET"),
        // It takes the least integer for an index within the list.
        "LSET" => has(command, &i64::MIN.to_string()),
        _ => false,
    }
}

/// Mostly from `main`, and otherwise from any family, so that keys of other kinds come to exist.
fn mixed(dice: &mut Dice, percent: u32, main: Generator) -> Vec<String> {
    let mut commands = std::iter::repeat_with(|| {
        if dice.chance(percent) { main(dice) } else { types::command(dice) }
    });
    commands.find(|command| !is_left_open(command) && !meets_fault(command)).unwrap()
}

fn mask(reply: &mut Reply) {
    match reply {
        Reply::Bulk(bytes) => bytes.clear(),
        Reply::Double(text) => text.clear(),
        Reply::Integer(number) => *number = 0,
        _ => reply.items_mut().iter_mut().for_each(mask),
    }
}

/// Redis's `ZSCAN` spells a large set's scores in 17 digits, and not in the fewest.
fn respell_scores(page: &mut Reply) {
    for score in page.items_mut().iter_mut().skip(1).step_by(2) {
        *score = Reply::Bulk(score.text().parse::<f64>().unwrap().to_string().into());
    }
}

fn normalise(command: &[String], reply: &mut Reply) {
    if let ("ZSCAN", [_, page]) = (command[0].as_str(), reply.items_mut()) {
        respell_scores(page);
    }
    match command[0].as_str() {
        "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER" | "OBJECT" => mask(reply),
        "SPOP" if has(command, POOL) => mask(reply),
        "SPOP" | "SMEMBERS" | "SUNION" | "SINTER" | "SDIFF" | "HKEYS" | "HVALS" => reply.sort(1),
        "HGETALL" => reply.sort(2),
        "SSCAN" | "HSCAN" | "ZSCAN" => {
            let is_paired = command[0] != "SSCAN" && !has(command, "NOVALUES");
            reply.items_mut().iter_mut().for_each(|page| page.sort(1 + usize::from(is_paired)));
        }
        _ => {}
    }
}

fn compare(command: Generator) {
    Family { normalise, ..Family::new(command) }.compare();
}

#[test]
fn string_commands_answer_as_in_redis() {
    compare(|dice| mixed(dice, 90, string::command));
}

#[test]
fn hash_commands_answer_as_in_redis() {
    compare(|dice| mixed(dice, 90, hash::command));
}

#[test]
fn list_commands_answer_as_in_redis() {
    compare(|dice| mixed(dice, 90, list::command));
}

#[test]
fn set_commands_answer_as_in_redis() {
    compare(|dice| mixed(dice, 90, set::command));
}

#[test]
fn sorted_set_commands_answer_as_in_redis() {
    compare(|dice| mixed(dice, 85, sorted_set::command));
}

#[test]
fn sort_answers_as_in_redis() {
    compare(|dice| mixed(dice, 30, types::sort));
}

/// Collections on either side of the sizes at which both servers change their layout.
fn fill(dice: &mut Dice) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for index in 1..=2 {
        let size = dice.pick(&[126, 510, 700]);
        let mut items = |item: fn(i64, i64) -> String| {
            (0..size).map(|at| item(at, dice.number(-3..=30))).collect::<Vec<_>>().join(" ")
        };
        commands.extend([
            format!("HSET hash:{index} {}", items(|at, any| format!("{at} {any}"))),
            format!("RPUSH list:{index} {}", items(|_, any| any.to_string())),
            format!("SADD set:{index} {}", items(|at, any| (at * 2 + any % 2).to_string())),
            format!("ZADD zset:{index} {}", items(|at, any| format!("{any} {at}"))),
            format!("ZADD {LEXICON} {}", items(|at, _| format!("0 {at}"))),
        ]);
    }
    commands.iter().map(|line| words(line)).collect()
}

#[test]
fn large_collections_answer_as_in_redis() {
    Family { command: |dice| mixed(dice, 0, types::command), setup: fill, normalise }.compare();
}

#[test]
fn every_command_of_the_five_families_is_generated_and_described_as_in_redis() {
    let mut dice = Dice::new(0);
    let generated: BTreeSet<_> =
        (0..20_000).map(|_| types::command(&mut dice)[0].to_lowercase()).collect();
    let servers = [Process::redis(&[]), Process::xrill(&[])];
    let [mut redis, mut xrill] = servers.each_ref().map(Process::client);
    for category in ["string", "hash", "list", "set", "sortedset"] {
        let names = redis.call(&format!("COMMAND LIST FILTERBY ACLCAT {category}"));
        assert!(!names.items().is_empty());
        for name in names.items().iter().map(Reply::text) {
            assert!(generated.contains(&name), "{name} is never generated");
            // The name, arity, flags, key positions and categories.
            let [expected, actual] = [&mut redis, &mut xrill].map(|client| {
                client.call(&format!("COMMAND INFO {name}"))[0].items()[..7].to_vec()
            });
            assert_eq!(actual, expected);
        }
    }
}
