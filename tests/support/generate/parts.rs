//! The arguments that the generators of strings, hashes, lists, sets and sorted sets share.

use super::Dice;

/// The name of a stream in the stream generator.
pub const STREAM_KEY: &str = "s";

/// One of a family's three keys, or now and then a key that holds another kind.
pub fn key(dice: &mut Dice, family: &str) -> String {
    if dice.chance(6) {
        let others = ["text:1", "hash:1", "list:1", "set:1", "zset:1", STREAM_KEY];
        return dice.pick(&others).to_owned();
    }
    format!("{family}:{}", dice.pick(&[1, 1, 1, 2, 2, 3]))
}

pub fn keys(dice: &mut Dice, family: &str) -> String {
    dice.repeat(1..=3, |dice| key(dice, family))
}

/// Prefixes the words with their count.
pub fn counted(words: &str) -> String {
    format!("{} {words}", words.split(' ').count())
}

pub fn member(dice: &mut Dice) -> String {
    match dice.number(0..=19) {
        0 => dice.pick(&["é", "007", "-3", "a-name-too-long-to-be-kept-inline"]).to_owned(),
        1..=9 => dice.pick(&["a", "b", "c", "d", "ab"]).to_owned(),
        _ => dice.number(1..=6).to_string(),
    }
}

pub fn members(dice: &mut Dice) -> String {
    dice.repeat(1..=4, member)
}

pub fn integer(dice: &mut Dice) -> String {
    let extreme = dice.pick(&[i64::MAX, i64::MAX - 3, i64::MIN, i64::MIN + 3]);
    if dice.chance(8) { extreme } else { dice.number(-9..=20) }.to_string()
}

pub fn float(dice: &mut Dice) -> String {
    let unusual = [
        "inf",
        "-inf",
        "+inf",
        "nan",
        "1e308",
        "-1e308",
        "1e400",
        "1e-7",
        "3.0e3",
        "0x10",
        ".5",
        "1e21",
        "7365500960956416",
        "0.1",
    ];
    match dice.number(0..=9) {
        0 => dice.pick(&unusual).to_owned(),
        1 | 2 => format!("{}.{}", dice.number(-3..=9), dice.number(0..=999)),
        _ => dice.number(-2..=5).to_string(),
    }
}

/// A position from either end.
pub fn index(dice: &mut Dice) -> i64 {
    let far = dice.pick(&[-1000, -300, -70, 70, 300, 1000]);
    if dice.chance(12) { far } else { dice.number(-5..=5) }
}

pub fn span(dice: &mut Dice) -> String {
    if dice.chance(30) { "0 -1".to_owned() } else { format!("{} {}", index(dice), index(dice)) }
}

pub fn count(dice: &mut Dice) -> String {
    dice.pick(&[-1, 0, 1, 1, 2, 2, 3, 100]).to_string()
}

/// The seconds that a blocking command waits: never for ever, unless it is mangled.
pub fn timeout(dice: &mut Dice) -> &'static str {
    dice.pick(&["0.001", "0.001", "0.001", "1e-3", "1e-3", "-1", "1e30", "soon"])
}

/// A number for the option `EX`, `PX`, `EXAT` or `PXAT`.
pub fn time(dice: &mut Dice, option: &str) -> i64 {
    let choices: &[i64] = match option {
        "EX" => &[-1, 0, 1, 5000, 5000, 9000, 9000],
        "PX" => &[-1, 0, 3, 5_000_400, 5_000_400, 9_000_600, 9_000_600],
        "EXAT" => &[1, 4_000_000_000, 4_000_000_000, 4_000_000_001, 1 << 46],
        _ => &[1, 4_000_000_000_000, 4_000_000_000_700, 4_000_000_000_700, 1 << 46],
    };
    dice.pick(choices)
}

/// Usually one expiry option, such as `flag`, and otherwise none or two.
pub fn lifetime(dice: &mut Dice, flag: &str) -> String {
    let times = dice.pick(&[0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 2]);
    dice.repeat(times..=times, |dice| match dice.pick(&["EX", "PX", "EXAT", "PXAT", flag]) {
        option if option == flag => flag.to_owned(),
        option => format!("{option} {}", time(dice, option)),
    })
}

/// The cursor and the options of `HSCAN`, `SSCAN` or `ZSCAN`.
pub fn scan(dice: &mut Dice) -> String {
    let pattern = dice.option(40, &["MATCH *", "MATCH a*", "MATCH [1-3]", "MATCH ?"]);
    let other = dice.option(25, &["NOVALUES", "NOVALUES", "TYPE set", "COUNT 0"]);
    format!("0 {}", dice.shuffled(&mut [pattern.into(), other.into(), "COUNT 5000".into()]))
}

/// The arguments of a draw at random, where `pairing` asks for values.
pub fn draw(dice: &mut Dice, pairing: &'static str) -> String {
    dice.maybe(80, |dice| {
        format!("{} {}", dice.pick(&[-5, -1, 0, 1, 2, 5000]), dice.option(40, &[pairing]))
    })
}

/// The arguments of `LMPOP` or `ZMPOP`.
pub fn multi_pop(dice: &mut Dice, family: &str, ends: &[&str]) -> String {
    let count = dice.maybe(50, |dice| format!("COUNT {}", count(dice)));
    format!("{} {} {count}", counted(&keys(dice, family)), dice.pick(ends))
}

/// The arguments of `SINTERCARD` or `ZINTERCARD`.
pub fn cardinality(dice: &mut Dice, family: &str) -> String {
    let limit = dice.maybe(50, |dice| format!("LIMIT {}", count(dice)));
    format!("{} {limit}", counted(&keys(dice, family)))
}
