//! Every hash command.

use super::Dice;
use super::parts::{self, counted, draw, float, integer, lifetime, member, members, scan, time};

fn pairs(dice: &mut Dice, count: i64) -> String {
    dice.repeat(count..=count, |dice| format!("{} {}", member(dice), member(dice)))
}

fn fields(dice: &mut Dice) -> String {
    format!("FIELDS {}", counted(&members(dice)))
}

fn expire(dice: &mut Dice, key: &str) -> String {
    let (name, unit) = dice.pick(&[
        ("HEXPIRE", "EX"),
        ("HPEXPIRE", "PX"),
        ("HEXPIREAT", "EXAT"),
        ("HPEXPIREAT", "PXAT"),
    ]);
    let condition = dice.repeat(1..=2, |dice| dice.option(35, &["NX", "XX", "GT", "LT"]).into());
    let mut options = [condition, fields(dice)];
    format!("{name} {key} {} {}", time(dice, unit), dice.shuffled(&mut options))
}

pub fn command(dice: &mut Dice) -> Vec<String> {
    let (key, field, count) = (parts::key(dice, "hash"), member(dice), dice.number(1..=4));
    let line = match dice.number(0..=27) {
        0..=3 => format!("{} {key} {}", dice.pick(&["HSET", "HSET", "HMSET"]), pairs(dice, count)),
        4 => format!("HSETNX {key} {field} {}", member(dice)),
        5 => format!("HINCRBY {key} {field} {}", integer(dice)),
        6 => format!("HINCRBYFLOAT {key} {field} {}", float(dice)),
        7 | 8 => format!("{} {key} {}", dice.pick(&["HDEL", "HMGET"]), members(dice)),
        9 => format!("{} {key} {field}", dice.pick(&["HGET", "HEXISTS", "HSTRLEN"])),
        10..=12 => format!("{} {key}", dice.pick(&["HLEN", "HGETALL", "HKEYS", "HVALS"])),
        13 => format!("HRANDFIELD {key} {}", draw(dice, "WITHVALUES")),
        14 => format!("HSCAN {key} {}", scan(dice)),
        15..=18 => expire(dice, &key),
        19 | 20 => format!("{} {key} {}", dice.pick(&["HPERSIST", "HGETDEL"]), fields(dice)),
        21 | 22 => {
            let name = dice.pick(&["HTTL", "HPTTL", "HEXPIRETIME", "HPEXPIRETIME"]);
            format!("{name} {key} {}", fields(dice))
        }
        23 | 24 => {
            let mut options = [lifetime(dice, "PERSIST"), fields(dice)];
            format!("HGETEX {key} {}", dice.shuffled(&mut options))
        }
        _ => {
            let mut options = [
                dice.option(30, &["FNX", "FXX"]).to_owned(),
                lifetime(dice, "KEEPTTL"),
                format!("FIELDS {count} {}", pairs(dice, count)),
            ];
            format!("HSETEX {key} {}", dice.shuffled(&mut options))
        }
    };
    dice.mangle(&line)
}
