//! Every sorted-set command.

use super::parts::{
    self, cardinality, count, counted, draw, float, keys, member, members, multi_pop, scan, span,
    timeout,
};
use super::set::POOL;
use super::{Dice, words};

/// A set whose scores are all equal, as ranges of strings need.
pub const LEXICON: &str = "lexicon";

const ENDS: &[&str] = &["MIN", "MAX"];

fn score_bound(dice: &mut Dice, open: &str) -> String {
    if dice.chance(40) {
        open.to_owned()
    } else {
        dice.option(30, &["("]).to_owned() + &float(dice)
    }
}

fn lex_bound(dice: &mut Dice, open: &str) -> String {
    match dice.number(0..=19) {
        0..=7 => open.to_owned(),
        8 => dice.pick(&["-", "+", "[", "(", "a", "+a"]).to_owned(),
        _ => dice.pick(&["[", "("]).to_owned() + &member(dice),
    }
}

/// The key and the two ends of a range.
fn range(dice: &mut Dice, by: &str, is_reversed: bool) -> String {
    let (key, mut ends) = match by {
        "BYSCORE" => (parts::key(dice, "zset"), ["-inf", "+inf"].map(|end| score_bound(dice, end))),
        "BYLEX" => {
            let key = if dice.chance(95) { LEXICON } else { POOL };
            (key.to_owned(), ["-", "+"].map(|end| lex_bound(dice, end)))
        }
        _ => return format!("{} {}", parts::key(dice, "zset"), span(dice)),
    };
    if is_reversed {
        ends.reverse();
    }
    format!("{key} {}", ends.join(" "))
}

fn range_command(dice: &mut Dice, target: &str) -> String {
    let (by, is_reversed) = (dice.pick(&["", "BYSCORE", "BYSCORE", "BYLEX"]), dice.chance(40));
    let (range, rev) = (range(dice, by, is_reversed), if is_reversed { "REV" } else { "" });
    let limit = dice.maybe(if by.is_empty() { 8 } else { 40 }, |dice| {
        format!("LIMIT {} {}", count(dice), count(dice))
    });
    let scores = dice.option(if by == "BYLEX" { 8 } else { 50 }, &["WITHSCORES"]);
    match dice.number(0..=9) {
        0 => format!("ZRANGESTORE {target} {range} {by} {rev} {limit}"),
        1 => format!("ZREMRANGE{} {range}", if by.is_empty() { "BYRANK" } else { by }),
        2 => format!("{} {range}", if by == "BYLEX" { "ZLEXCOUNT" } else { "ZCOUNT" }),
        3..=5 => format!("Z{rev}RANGE{by} {range} {scores} {limit}"),
        _ => {
            let mut options = [by, rev, &limit, scores].map(str::to_owned);
            format!("ZRANGE {range} {}", dice.shuffled(&mut options))
        }
    }
}

fn combination(dice: &mut Dice, target: &str) -> String {
    let (name, count) = (dice.pick(&["ZUNION", "ZINTER", "ZDIFF"]), dice.number(1..=3));
    let keys = dice.repeat(count..=count, |dice| {
        let family = dice.pick(&["zset", "zset", "zset", "zset", "set"]);
        parts::key(dice, family)
    });
    let percent = if name == "ZDIFF" { 4 } else { 50 };
    let mut options = [
        dice.maybe(percent, |dice| format!("WEIGHTS {}", dice.repeat(count..=count, float))),
        dice.maybe(percent, |dice| {
            format!("AGGREGATE {}", dice.pick(&["SUM", "MIN", "MAX", "COUNT"]))
        }),
    ];
    let rest = format!("{} {}", counted(&keys), dice.shuffled(&mut options));
    if dice.chance(35) {
        format!("{name}STORE {target} {rest} {}", dice.option(4, &["WITHSCORES"]))
    } else {
        format!("{name} {rest} {}", dice.option(80, &["WITHSCORES"]))
    }
}

fn add_arguments(dice: &mut Dice) -> String {
    let options = dice
        .repeat(0..=3, |dice| dice.option(50, &["NX", "XX", "GT", "LT", "CH", "INCR"]).to_owned());
    let pairs = dice.repeat(1..=4, |dice| format!("{} {}", float(dice), member(dice)));
    format!("{options} {pairs}")
}

pub fn command(dice: &mut Dice) -> Vec<String> {
    let (key, name) = (parts::key(dice, "zset"), member(dice));
    let line = match dice.number(0..=34) {
        0..=7 => format!("ZADD {key} {}", add_arguments(dice)),
        8 => {
            return words(&format!(
                "ZADD {LEXICON} 0 {name} 0 {} 0 {}",
                member(dice),
                member(dice)
            ));
        }
        9 => format!("ZINCRBY {key} {} {name}", float(dice)),
        10 | 11 => format!("{} {key} {}", dice.pick(&["ZREM", "ZMSCORE"]), members(dice)),
        12 => format!("{} {key} {}", dice.pick(&["ZPOPMIN", "ZPOPMAX"]), dice.maybe(50, count)),
        13 => {
            let command = dice.pick(&["BZPOPMIN", "BZPOPMAX"]);
            format!("{command} {} {}", keys(dice, "zset"), timeout(dice))
        }
        14 if dice.chance(50) => format!("ZMPOP {}", multi_pop(dice, "zset", ENDS)),
        14 => format!("BZMPOP {} {}", timeout(dice), multi_pop(dice, "zset", ENDS)),
        15 if dice.chance(50) => format!("ZCARD {key}"),
        15 => format!("ZSCORE {key} {name}"),
        16 => {
            let command = dice.pick(&["ZRANK", "ZREVRANK"]);
            format!("{command} {key} {name} {}", dice.option(50, &["WITHSCORE"]))
        }
        17 => format!("ZRANDMEMBER {key} {}", draw(dice, "WITHSCORES")),
        18 => format!("ZSCAN {key} {}", scan(dice)),
        19 => format!("ZINTERCARD {}", cardinality(dice, "zset")),
        20..=23 => combination(dice, &key),
        _ => range_command(dice, &key),
    };
    dice.mangle(&line)
}
