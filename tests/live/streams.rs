//! The differential test of streams and of the commands on whole keys.

use crate::differential::Family;
use crate::support::Reply;
use crate::support::generate::{self, Dice, words};

/// Small blocks, so that a short session crosses many.
fn setup(dice: &mut Dice) -> Vec<Vec<String>> {
    let (entries, bytes) = (dice.pick(&[0, 1, 2, 3, 5, 100]), dice.pick(&[0, 70, 200, 4096, 4096]));
    let limits =
        format!("CONFIG SET stream-node-max-entries {entries} stream-node-max-bytes {bytes}");
    vec![words(&limits)]
}

fn normalise(command: &[String], reply: &mut Reply) {
    match command[0].as_str() {
        "KEYS" => reply.sort(1),
        "XINFO" => {
            reply.mask_fields(&["radix-tree-nodes"]);
            floor_lag(reply);
        }
        _ => {}
    }
}

/// Redis's `lag` can be negative, which is a fault that xrill does not copy.
fn floor_lag(reply: &mut Reply) {
    let mut is_lag = false;
    for item in reply.items_mut() {
        if is_lag && matches!(item, Reply::Integer(..0)) {
            *item = Reply::Integer(0);
        }
        is_lag = matches!(item, Reply::Bulk(name) if name == b"lag");
        floor_lag(item);
    }
}

#[test]
fn stream_commands_answer_as_in_redis() {
    Family { command: generate::stream::command, setup, normalise }.compare();
}

#[test]
fn key_commands_answer_as_in_redis() {
    Family { command: generate::keys::command, setup, normalise }.compare();
}

#[test]
fn stream_commands_answer_as_in_redis_on_packed_entries() {
    Family { command: generate::stream::command, setup, normalise }.compare_packed();
}

/// With more stream commands than above, so that there are frames to copy, move and swap.
#[test]
fn key_commands_answer_as_in_redis_on_packed_entries() {
    let command = |dice: &mut Dice| match dice.chance(30) {
        true => generate::keys::command(dice),
        false => generate::stream::command(dice),
    };
    Family { command, setup, normalise }.compare_packed();
}
