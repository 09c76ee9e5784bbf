//! Every string command.

use super::Dice;
use super::parts::{self, float, integer, lifetime, span};

/// What `DIGEST` returns for `1`.
const DIGEST_OF_ONE: &str = "65cd25028f98f158";

fn key(dice: &mut Dice) -> String {
    parts::key(dice, "text")
}

fn value(dice: &mut Dice) -> String {
    match dice.number(0..=9) {
        0 => (0..dice.number(1..=90)).map(|_| dice.pick(&['a', 'b', 'c'])).collect(),
        1 => float(dice),
        2 => integer(dice),
        3..=5 => "1".to_owned(),
        _ => parts::member(dice),
    }
}

fn pairs(dice: &mut Dice, count: i64) -> String {
    dice.repeat(count..=count, |dice| format!("{} {}", key(dice), value(dice)))
}

fn comparison(dice: &mut Dice) -> String {
    if dice.chance(60) {
        return format!("{} {}", dice.pick(&["IFEQ", "IFNE"]), value(dice));
    }
    let digest = dice.pick(&[DIGEST_OF_ONE, DIGEST_OF_ONE, "0123456789ABCDEF", "12"]);
    format!("{} {digest}", dice.pick(&["IFDEQ", "IFDNE"]))
}

fn set_options(dice: &mut Dice) -> String {
    let mut options = [
        dice.option(25, &["NX", "XX"]).to_owned(),
        dice.maybe(25, comparison),
        dice.option(25, &["GET"]).to_owned(),
        lifetime(dice, "KEEPTTL"),
    ];
    dice.shuffled(&mut options)
}

fn increx_options(dice: &mut Dice) -> String {
    let (option, number): (_, fn(&mut Dice) -> String) =
        if dice.chance(40) { ("BYFLOAT", float) } else { ("BYINT", integer) };
    let mut options = [
        dice.maybe(85, |dice| format!("{option} {}", number(dice))),
        dice.maybe(30, |dice| format!("LBOUND {}", number(dice))),
        dice.maybe(30, |dice| format!("UBOUND {}", number(dice))),
        dice.option(40, &["SATURATE"]).to_owned(),
        dice.option(20, &["ENX"]).to_owned(),
        lifetime(dice, "PERSIST"),
    ];
    dice.shuffled(&mut options)
}

fn lcs_options(dice: &mut Dice) -> String {
    let mut options = [
        dice.option(20, &["LEN"]),
        dice.option(50, &["IDX"]),
        dice.option(30, &["MINMATCHLEN 2", "MINMATCHLEN -1"]),
        dice.option(40, &["WITHMATCHLEN"]),
    ]
    .map(str::to_owned);
    dice.shuffled(&mut options)
}

pub fn command(dice: &mut Dice) -> Vec<String> {
    let (key, value, count) = (key(dice), value(dice), dice.number(1..=3));
    let line = match dice.number(0..=27) {
        0..=4 => format!("SET {key} {value} {}", set_options(dice)),
        5..=7 => format!("{} {key}", dice.pick(&["GET", "GET", "STRLEN", "DIGEST", "PTTL"])),
        8 => format!("MGET {}", parts::keys(dice, "text")),
        9 => format!("{} {key} {}", dice.pick(&["GETRANGE", "SUBSTR"]), span(dice)),
        10 => format!("LCS {key} {} {}", self::key(dice), lcs_options(dice)),
        11 | 12 => format!("{} {key} {value}", dice.pick(&["SETNX", "GETSET", "APPEND"])),
        13 if dice.chance(50) => format!("SETEX {key} {} {value}", parts::time(dice, "EX")),
        13 => format!("PSETEX {key} {} {value}", parts::time(dice, "PX")),
        14 => format!("{} {}", dice.pick(&["MSET", "MSETNX"]), pairs(dice, count)),
        15 | 16 => {
            let (condition, lifetime) = (dice.option(40, &["NX", "XX"]), lifetime(dice, "KEEPTTL"));
            format!("MSETEX {count} {} {condition} {lifetime}", pairs(dice, count))
        }
        17 => format!("GETEX {key} {}", lifetime(dice, "PERSIST")),
        18 => format!("GETDEL {key}"),
        19 => format!("DELEX {key} {}", dice.maybe(80, comparison)),
        20 => format!("SETRANGE {key} {} {value}", dice.pick(&[-1, 0, 1, 3, 70, 1 << 29])),
        21 => format!("{} {key}", dice.pick(&["INCR", "DECR"])),
        22 => format!("{} {key} {}", dice.pick(&["INCRBY", "DECRBY"]), integer(dice)),
        23 | 24 => format!("INCRBYFLOAT {key} {}", float(dice)),
        _ => format!("INCREX {key} {}", increx_options(dice)),
    };
    dice.mangle(&line)
}
