//! Every stream command, over few enough keys, groups and IDs that they keep meeting.

use super::Dice;

const REFERENCES: &[&str] = &["KEEPREF", "DELREF", "ACKED"];
const MAX: u64 = u64::MAX;

fn key(dice: &mut Dice) -> &'static str {
    dice.pick(&["s", "s", "s", "s", "s", "s", "t", "t", "u"])
}

fn group(dice: &mut Dice) -> &'static str {
    dice.pick(&["g", "g", "g", "h"])
}

fn consumer(dice: &mut Dice) -> &'static str {
    dice.pick(&["ann", "bo", "cy"])
}

fn id(dice: &mut Dice) -> String {
    match dice.number(0..=199) {
        0 => format!("{}-{MAX}", dice.number(0..=4)),
        1..=20 => dice.number(0..=5).to_string(),
        21..=140 => format!("{}-{}", dice.number(1..=2), dice.number(0..=6)),
        _ => format!("{}-{}", dice.number(0..=4), dice.number(0..=14)),
    }
}

fn bound(dice: &mut Dice, open: &str) -> String {
    match dice.number(0..=19) {
        0..=8 => open.to_owned(),
        9 => dice.pick(&["-", "+", "(-", "(+", "(0-0", "(0"]).to_owned(),
        10..=12 => format!("({}", id(dice)),
        _ => id(dice),
    }
}

fn ids(dice: &mut Dice) -> String {
    dice.repeat(1..=4, id)
}

fn counted_ids(dice: &mut Dice) -> String {
    let ids = ids(dice);
    format!("IDS {} {ids}", ids.split(' ').count())
}

fn count(dice: &mut Dice) -> String {
    dice.maybe(60, |dice| format!("COUNT {}", dice.pick(&[-1, 0, 1, 1, 2, 2, 3, 5, 100])))
}

fn idle(dice: &mut Dice) -> i64 {
    dice.pick(&[0, 0, 0, 1, 3, 50_000, 500_000])
}

fn trim(dice: &mut Dice) -> String {
    let mode = dice.option(60, &["=", "~", "~"]);
    let threshold = match dice.chance(60) {
        true => format!("MAXLEN {mode} {}", dice.number(0..=16)),
        false => format!("MINID {mode} {}", id(dice)),
    };
    let limited = if mode == "~" { 40 } else { 2 };
    let limit = dice.maybe(limited, |dice| format!("LIMIT {}", dice.number(0..=8)));
    let references = dice.option(50, REFERENCES).to_owned();
    dice.shuffled(&mut [threshold, limit, references])
}

fn fields(dice: &mut Dice) -> String {
    let value = |dice: &mut Dice| match dice.number(0..=9) {
        0 => "v".repeat(dice.pick(&[40, 63, 64, 130])),
        1..=4 => dice.pick(&[0_i64, 127, 128, -4096, 4096, 40_000, 9_000_000, 1 << 40]).to_string(),
        _ => dice.pick(&["a", "b", "007"]).to_owned(),
    };
    match dice.chance(70) {
        true => format!("f {}", value(dice)),
        false => {
            dice.repeat(1..=3, |dice| format!("{} {}", dice.pick(&["f", "k", "7"]), value(dice)))
        }
    }
}

fn add(dice: &mut Dice) -> String {
    let key = key(dice);
    // The clock's IDs are beyond all that the other commands name, so only one key gets them.
    let (id, idempotence) = match dice.number(0..=9) {
        _ if key == "u" && dice.chance(70) => (
            "*".to_owned(),
            dice.option(80, &["IDMP p i", "IDMP p j", "IDMP p k", "IDMP q i", "IDMPAUTO p"]),
        ),
        0 => (id(dice), dice.option(3, &["IDMPAUTO p"])),
        _ => (format!("{}-*", dice.pick(&[0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2])), ""),
    };
    let (trim, existing) = (dice.maybe(10, trim), dice.option(5, &["NOMKSTREAM"]));
    let options = dice.shuffled(&mut [trim, existing.to_owned(), idempotence.to_owned()]);
    format!("XADD {key} {options} {id} {}", fields(dice))
}

fn streams(dice: &mut Dice, signs: &[&'static str]) -> String {
    let length = dice.pick(&[1, 1, 1, 2]);
    let start =
        |dice: &mut Dice| if dice.chance(70) { dice.pick(signs).to_owned() } else { id(dice) };
    let keys = dice.repeat(length..=length, |dice| key(dice).to_owned());
    format!("STREAMS {keys} {}", dice.repeat(length..=length, start))
}

fn read_group(dice: &mut Dice) -> String {
    let mut options = [
        format!("GROUP {} {}", group(dice), consumer(dice)),
        count(dice),
        dice.option(10, &["NOACK"]).to_owned(),
        dice.option(5, &["BLOCK 1"]).to_owned(),
        dice.maybe(20, |dice| format!("CLAIM {}", idle(dice))),
    ];
    format!(
        "XREADGROUP {} {}",
        dice.shuffled(&mut options),
        streams(dice, &[">", ">", ">", ">", "0"])
    )
}

fn claim_options(dice: &mut Dice) -> String {
    let mut options = [
        dice.option(
            25,
            &["IDLE 100000", "IDLE 900000", "IDLE -5", "TIME 1000", "TIME 0", "TIME -1"],
        )
        .to_owned(),
        dice.option(15, &["RETRYCOUNT 0", "RETRYCOUNT 7", "RETRYCOUNT -1"]).to_owned(),
        dice.option(25, &["FORCE"]).to_owned(),
        dice.option(30, &["JUSTID"]).to_owned(),
        dice.maybe(5, |dice| format!("LASTID {}", id(dice))),
    ];
    dice.shuffled(&mut options)
}

fn manage_group(dice: &mut Dice, target: &str) -> String {
    let start = if dice.chance(60) { dice.pick(&["0", "0", "$"]).to_owned() } else { id(dice) };
    let read = dice.maybe(25, |dice| format!("ENTRIESREAD {}", dice.number(-1..=12)));
    match dice.number(0..=15) {
        0..=7 => {
            format!("XGROUP CREATE {target} {start} {} {read}", dice.option(50, &["MKSTREAM"]))
        }
        8..=10 => format!("XGROUP SETID {target} {start} {read}"),
        11 => format!("XGROUP DESTROY {target}"),
        12 | 13 => format!("XGROUP CREATECONSUMER {target} {}", consumer(dice)),
        _ => format!("XGROUP DELCONSUMER {target} {}", consumer(dice)),
    }
}

fn inspect(dice: &mut Dice, key: &str, target: &str) -> String {
    match dice.number(0..=13) {
        0 => format!("XLEN {key}"),
        1 => format!("XRANGE {key} {} {} {}", bound(dice, "-"), bound(dice, "+"), count(dice)),
        2 => format!("XREVRANGE {key} {} {} {}", bound(dice, "+"), bound(dice, "-"), count(dice)),
        3 | 4 => format!("XREAD {} {}", count(dice), streams(dice, &["0", "$", "+"])),
        5 => format!("XPENDING {target}"),
        6 | 7 => {
            let idle = dice.maybe(30, |dice| format!("IDLE {}", idle(dice)));
            let (start, end, count) = (bound(dice, "-"), bound(dice, "+"), dice.number(-1..=9));
            format!(
                "XPENDING {target} {idle} {start} {end} {count} {}",
                dice.option(40, &["ann", "bo"])
            )
        }
        8 => format!("XINFO STREAM {key}"),
        9 | 10 => format!("XINFO STREAM {key} FULL {}", count(dice)),
        11 | 12 => format!("XINFO GROUPS {key}"),
        _ => format!("XINFO CONSUMERS {target}"),
    }
}

fn configure(dice: &mut Dice, key: &str) -> String {
    match dice.number(0..=3) {
        0 | 1 => {
            let added = dice.maybe(50, |dice| format!("ENTRIESADDED {}", dice.number(0..=40)));
            let deleted = dice.maybe(40, |dice| format!("MAXDELETEDID {}", id(dice)));
            format!("XSETID {key} {} {added} {deleted}", id(dice))
        }
        2 => {
            let duration =
                dice.option(50, &["IDMP-DURATION 100", "IDMP-DURATION 900", "IDMP-DURATION 86401"]);
            format!(
                "XCFGSET {key} {duration} {}",
                dice.option(70, &["IDMP-MAXSIZE 2", "IDMP-MAXSIZE 100"])
            )
        }
        _ => format!(
            "XIDMPRECORD {key} {} {} {}",
            dice.pick(&["p", "q"]),
            dice.pick(&["i", "j", "k"]),
            id(dice)
        ),
    }
}

pub fn command(dice: &mut Dice) -> Vec<String> {
    let key = key(dice);
    let target = format!("{key} {}", group(dice));
    let (consumer, references) = (consumer(dice), dice.option(75, REFERENCES));
    let line = match dice.number(0..=99) {
        0..=24 => add(dice),
        25..=36 => read_group(dice),
        37..=43 => manage_group(dice, &target),
        44..=46 => format!("XACK {target} {}", ids(dice)),
        47..=51 => format!(
            "XCLAIM {target} {consumer} {} {} {}",
            idle(dice),
            ids(dice),
            claim_options(dice)
        ),
        52..=55 => {
            let (idle, start, just_id) =
                (idle(dice), bound(dice, "0"), dice.option(30, &["JUSTID"]));
            format!("XAUTOCLAIM {target} {consumer} {idle} {start} {} {just_id}", count(dice))
        }
        56..=59 => {
            let (mode, force) =
                (dice.pick(&["SILENT", "FAIL", "FATAL"]), dice.option(25, &["FORCE"]));
            let retries = dice.option(20, &["RETRYCOUNT 0", "RETRYCOUNT 4"]);
            format!("XNACK {target} {mode} {} {retries} {force}", counted_ids(dice))
        }
        60 | 61 => format!("XDEL {key} {}", ids(dice)),
        62 | 63 => format!("XDELEX {key} {references} {}", counted_ids(dice)),
        64..=66 => format!("XACKDEL {target} {references} {}", counted_ids(dice)),
        67..=69 => format!("XTRIM {key} {}", trim(dice)),
        70..=72 => configure(dice, key),
        73 if dice.chance(30) => {
            return super::words(dice.pick(&["DEL s", "DEL t", "SET t v", "COPY s t REPLACE"]));
        }
        _ => inspect(dice, key, &target),
    };
    dice.mangle(&line)
}
