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

/// The word after each use of an option.
fn values<'a>(command: &'a [String], option: &'a str) -> impl Iterator<Item = &'a str> {
    command.windows(2).filter(move |pair| has(&pair[..1], option)).map(|pair| pair[1].as_str())
}

/// Whether Redis may rightly be left in another state than xrill, or give other members.
fn is_left_open(command: &[String]) -> bool {
    let word = |index: usize| command.get(index).map_or("", String::as_str);
    let is_small = |text: &str| matches!(text.parse(), Ok(1..1000));
    let any_small =
        |options: [&str; 2]| options.iter().any(|name| values(command, name).any(is_small));
    match word(0) {
        // Redis goes on counting what has expired until it happens to remove it.
        _ if any_small(["EX", "PX"]) => true,
        "HEXPIRE" | "HPEXPIRE" | "EXPIRE" | "SETEX" | "PSETEX" => is_small(word(2)),
        "MSETEX" => any_small(["EXAT", "PXAT"]),
        "SPOP" => word(1) != POOL && (command.len() == 2 || is_small(word(2))),
        // A range of strings means nothing where scores differ.
        "ZRANGESTORE" => [LEXICON, POOL].contains(&word(1)),
        // Equal texts are left in any order.
        "SORT" | "SORT_RO" => has(command, "BY") && has(command, "ALPHA"),
        _ => false,
    }
}

/// Requests that Redis answers wrongly, and xrill does not.
fn meets_fault(command: &[String]) -> bool {
    let mut digests = values(command, "IFDEQ").chain(values(command, "IFDNE"));
    match command[0].as_str() {
        // It sends two replies: the old value and the error.
        "SET" => digests.any(|digest| digest.len() != 16) && has(command, "GET"),
        // It takes a target named `STORE` for the option, when it looks for keys.
        "SORT" => values(command, "STORE").any(|target| target.eq_ignore_ascii_case("STORE")),
        // It ignores the upper bits of the index.
        "LSET" => [i64::MIN, i64::MAX].iter().any(|index| has(command, &index.to_string())),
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

/// Redis sometimes spells a score in more digits than it needs, and a large set keeps `-0`.
fn respell_scores(reply: &mut Reply) {
    let respell = |text: &str| text.parse::<f64>().ok().map(|score| (score + 0.0).to_string());
    let respelt = match &*reply {
        Reply::Bulk(_) => respell(&reply.text()).map(|text| Reply::Bulk(text.into())),
        Reply::Double(text) => respell(text).map(Reply::Double),
        _ => None,
    };
    match respelt {
        Some(respelt) => *reply = respelt,
        None => reply.items_mut().iter_mut().for_each(respell_scores),
    }
}

fn normalise(command: &[String], reply: &mut Reply) {
    if command[0].starts_with('Z') || command[0].starts_with("BZ") {
        respell_scores(reply);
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

/// A large hash or set has no order, which a partial scan or a `BY` without `*` would show.
fn shows_order(command: &[String]) -> bool {
    let scans_all = || values(command, "COUNT").eq(["5000"]) && command[2] == "0";
    (command[0].ends_with("SCAN") && !scans_all())
        || values(command, "BY").any(|pattern| !pattern.contains('*'))
}

#[test]
fn large_collections_answer_as_in_redis() {
    let command = |dice: &mut Dice| {
        let mut commands = std::iter::repeat_with(|| mixed(dice, 0, types::command));
        commands.find(|command| !shows_order(command)).unwrap()
    };
    Family { command, setup: fill, normalise }.compare();
}

/// Access rights go by these.
#[test]
fn keys_are_found_as_in_redis() {
    compare(|dice| {
        // The two differ after a count such as `0`, `+1` or `1.5`, which the command itself refuses.
        let is_odd = |word: &String| {
            let is_plain =
                word.parse::<i32>().is_ok_and(|count| count > 0 && count.to_string() == *word);
            word.trim().parse::<f64>().is_ok() && !is_plain
        };
        let mut commands = std::iter::repeat_with(|| mixed(dice, 0, types::command));
        let command = commands.find(|command| !command.iter().take(3).any(is_odd));
        [words("COMMAND GETKEYSANDFLAGS"), command.unwrap()].concat()
    });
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

#[test]
fn a_score_is_laid_out_as_in_redis_wherever_the_digits_agree() {
    let servers = [Process::redis(&[]), Process::xrill(&[])];
    let (mut clients, mut dice) = (servers.each_ref().map(Process::client), Dice::new(0));
    let digits = |text: &str| {
        let significand = text.split('e').next().unwrap().replace(['-', '.'], "");
        significand.trim_matches('0').to_owned()
    };
    let mut respelt = 0;
    for _ in 0..2000 {
        let size = 10_i64.pow(dice.rng.u32(1..=17));
        let score = format!("{}e{}", dice.number(-size..=size), dice.number(-25..=15));
        let [expected, actual] = clients.each_mut().map(|client| {
            client.run(&format!("ZADD z {score} member"));
            client.call("ZSCORE z member").text()
        });
        assert_eq!(actual.parse::<f64>(), expected.parse::<f64>());
        assert!(actual == expected || digits(&actual) != digits(&expected), "{actual} {expected}");
        respelt += usize::from(actual != expected);
    }
    assert!(respelt < 40, "{respelt} scores have other digits");
}
