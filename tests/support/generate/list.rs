//! Every list command.

use super::Dice;
use super::parts::{self, count, index, keys, member, members, multi_pop, span, timeout};

const ENDS: &[&str] = &["LEFT", "RIGHT"];

fn search_options(dice: &mut Dice) -> String {
    let mut options = [
        dice.maybe(50, |dice| format!("RANK {}", dice.number(-3..=3))),
        dice.maybe(50, |dice| format!("COUNT {}", count(dice))),
        dice.maybe(30, |dice| format!("MAXLEN {}", count(dice))),
    ];
    dice.shuffled(&mut options)
}

pub fn command(dice: &mut Dice) -> Vec<String> {
    let (key, other, item) = (parts::key(dice, "list"), parts::key(dice, "list"), member(dice));
    let ends = format!("{} {}", dice.pick(ENDS), dice.pick(ENDS));
    let line = match dice.number(0..=25) {
        0..=5 => format!("{} {key} {}", dice.pick(&["LPUSH", "RPUSH"]), members(dice)),
        6 => format!("{} {key} {}", dice.pick(&["LPUSHX", "RPUSHX"]), members(dice)),
        7 | 8 => format!("{} {key} {}", dice.pick(&["LPOP", "RPOP"]), dice.maybe(50, count)),
        9 => format!("{} {} {}", dice.pick(&["BLPOP", "BRPOP"]), keys(dice, "list"), timeout(dice)),
        10 => format!("LMPOP {}", multi_pop(dice, "list", ENDS)),
        11 => format!("BLMPOP {} {}", timeout(dice), multi_pop(dice, "list", ENDS)),
        12 if dice.chance(70) => format!("LMOVE {key} {other} {ends}"),
        12 => format!("RPOPLPUSH {key} {other}"),
        13 if dice.chance(70) => format!("BLMOVE {key} {other} {ends} {}", timeout(dice)),
        13 => format!("BRPOPLPUSH {key} {other} {}", timeout(dice)),
        14 => format!("LLEN {key}"),
        15 => format!("LINDEX {key} {}", index(dice)),
        16 | 17 => format!("LPOS {key} {item} {}", search_options(dice)),
        18 => format!("LSET {key} {} {item}", index(dice)),
        19 => format!("LINSERT {key} {} {} {item}", dice.pick(&["BEFORE", "AFTER"]), member(dice)),
        20 | 21 => format!("LREM {key} {} {item}", dice.number(-2..=2)),
        22 => format!("LTRIM {key} {}", span(dice)),
        _ => format!("LRANGE {key} {}", span(dice)),
    };
    dice.mangle(&line)
}
