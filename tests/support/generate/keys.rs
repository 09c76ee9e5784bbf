//! Commands on whole keys and databases, over the stream generator's keys.

use super::Dice;

pub fn command(dice: &mut Dice) -> Vec<String> {
    let mut key = || dice.pick(&["s", "t", "u"]);
    let (key, other) = (key(), key());
    let database = dice.pick(&[0, 0, 1, 1, 2, 16]);
    let condition =
        dice.repeat(0..=2, |dice| dice.option(50, &["NX", "XX", "GT", "LT"]).to_owned());
    let line = match dice.number(0..=19) {
        0 => format!("{} {key} {other}", dice.pick(&["DEL", "UNLINK"])),
        1 => format!("{} {key} {other} {key}", dice.pick(&["EXISTS", "TOUCH"])),
        2 => format!("{} {key} {other}", dice.pick(&["RENAME", "RENAMENX"])),
        3 => format!("COPY {key} {other} {}", dice.option(50, &["REPLACE"])),
        4 => format!("COPY {key} {other} DB {database} {}", dice.option(50, &["REPLACE"])),
        5 => format!("MOVE {key} {database}"),
        6 => format!("SWAPDB {database} {}", dice.number(0..=1)),
        7 => format!("SELECT {database}"),
        8 => format!("EXPIRE {key} {} {condition}", dice.pick(&[-1, 0, 5000, 9000])),
        9 => format!("PEXPIRE {key} {} {condition}", dice.pick(&[-1, 5_000_400, 9_000_600])),
        10 => format!("EXPIREAT {key} {} {condition}", dice.pick(&[1_i64, 4_000_000_000])),
        11 => format!("PEXPIREAT {key} {} {condition}", dice.pick(&[1_i64, 4_000_000_000_700])),
        12 | 13 => format!("{} {key}", dice.pick(&["TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"])),
        14 => format!("{} {key}", dice.pick(&["PERSIST", "TYPE"])),
        15 => format!("KEYS {}", dice.pick(&["*", "[st]", "?", "[^s]", "u"])),
        16 if dice.chance(20) => format!("FLUSHDB {}", dice.option(50, &["SYNC", "ASYNC"])),
        _ => return super::stream::command(dice),
    };
    dice.mangle(&line)
}
