//! Every set command.

use super::parts::{self, cardinality, count, draw, keys, member, members, scan};
use super::{Dice, words};

/// A set whose members are never named twice, so its size is the same whichever `SPOP` takes.
pub const POOL: &str = "pool";

pub fn command(dice: &mut Dice) -> Vec<String> {
    let (key, keys) = (parts::key(dice, "set"), keys(dice, "set"));
    let line = match dice.number(0..=22) {
        0..=3 => format!("SADD {key} {}", members(dice)),
        4 | 5 => format!("SADD {key} {}", dice.repeat(1..=4, parts::integer)),
        6..=8 => format!("{} {key} {}", dice.pick(&["SREM", "SMISMEMBER"]), members(dice)),
        9 => format!("SMOVE {key} {} {}", parts::key(dice, "set"), member(dice)),
        10 => format!("SPOP {key} {}", dice.pick(&["", "-1", "0", "0", "5000"])),
        11 => {
            let fresh = dice.repeat(1..=4, |dice| dice.rng.u64(..).to_string());
            return words(&format!("SADD {POOL} {fresh}"));
        }
        12 => return words(&format!("SPOP {POOL} {}", dice.maybe(50, count))),
        13 | 14 => format!("{} {key}", dice.pick(&["SCARD", "SMEMBERS", "SMEMBERS"])),
        15 => format!("SISMEMBER {key} {}", member(dice)),
        16 => format!("SRANDMEMBER {key} {}", draw(dice, "")),
        17 => format!("SSCAN {key} {}", scan(dice)),
        18 | 19 => format!("{} {keys}", dice.pick(&["SUNION", "SINTER", "SDIFF"])),
        20 => format!("SINTERCARD {}", cardinality(dice, "set")),
        _ => format!("{} {key} {keys}", dice.pick(&["SUNIONSTORE", "SINTERSTORE", "SDIFFSTORE"])),
    };
    dice.mangle(&line)
}
