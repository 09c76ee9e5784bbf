//! The string commands.

mod condition;
mod counter;
mod lcs;
mod read;
mod write;

use super::collection::*;
use super::lifetime::Unit;
use super::prelude::*;
use crate::context::spec::Handler;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).categories(&[Category::String])
}

const fn updater(name: &'static str, arity: i32, handler: Handler) -> Command {
    row(name, arity, handler).flags(&[Write, DenyOom, Fast]).keys(READS_AND_UPDATES)
}

pub const COMMANDS: &[Command] = &[
    row("get", 2, read::get).flags(&[ReadOnly, Fast]).keys(READS).doc("key", "Gives a string."),
    row("mget", -2, read::get_many)
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::all_from(1, &[Ro, Access])])
        .doc("key [key ...]", "Gives several strings, with null for a key that holds none."),
    row("strlen", 2, read::length)
        .flags(&[ReadOnly, Fast])
        .keys(READS_METADATA)
        .doc("key", "Counts a string's bytes."),
    row("getrange", 4, read::range)
        .flags(&[ReadOnly])
        .keys(READS)
        .doc("key start end", "Gives the bytes between two offsets, both included."),
    row("substr", 4, read::range)
        .flags(&[ReadOnly])
        .keys(READS)
        .doc("key start end", "The same as GETRANGE."),
    row("digest", 2, read::digest)
        .flags(&[ReadOnly, Fast])
        .keys(READS)
        .doc("key", "Gives a string's XXH3 hash, for use with IFDEQ and IFDNE."),
    row("lcs", -3, lcs::lcs).flags(&[ReadOnly]).keys(&[Keys::range(1, 1, 1, &[Ro, Access])]).doc(
        "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]",
        "Finds the longest subsequence that two strings share.",
    ),
    row("set", -3, write::set)
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[Rw, Access, Update, VariableFlags])])
        .find_keys_with(write::keys_of_set)
        .doc(
            "key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] \
             [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-ms | KEEPTTL]",
            "Stores a string, in place of a value of any kind.",
        ),
    row("setnx", 3, write::set_many_if_absent)
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[Ow, Insert])])
        .doc("key value", "Stores a string, if the key is free."),
    row("setex", 4, |cx, args| write::set_expiring(cx, args, Unit::EX))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[Ow, Update])])
        .doc("key seconds value", "Stores a string for so many seconds."),
    row("psetex", 4, |cx, args| write::set_expiring(cx, args, Unit::PX))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[Ow, Update])])
        .doc("key milliseconds value", "Stores a string for so many milliseconds."),
    updater("getset", 3, write::exchange).doc("key value", "Stores a string, and gives the old."),
    row("mset", -3, write::set_many)
        .flags(&[Write, DenyOom])
        .keys(&[Keys::range(1, -1, 2, &[Ow, Update])])
        .doc("key value [key value ...]", "Stores several strings at once."),
    row("msetnx", -3, write::set_many_if_absent)
        .flags(&[Write, DenyOom])
        .keys(&[Keys::range(1, -1, 2, &[Ow, Insert])])
        .doc("key value [key value ...]", "Stores several strings, if all their keys are free."),
    row("msetex", -4, write::set_many_expiring)
        .flags(&[Write, DenyOom])
        .keys(&[Keys::counted(1, 2, &[Ow, Update])])
        .doc(
            "numkeys key value [key value ...] [NX | XX] \
             [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-ms | KEEPTTL]",
            "Stores several strings with one expiry.",
        ),
    row("getex", -2, write::get_and_expire).flags(&[Write, Fast]).keys(READS_AND_UPDATES).doc(
        "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-ms | PERSIST]",
        "Gives a string, and changes its expiry.",
    ),
    row("getdel", 2, write::get_and_delete)
        .flags(&[Write, Fast])
        .keys(READS_AND_DELETES)
        .doc("key", "Gives a string, and removes its key."),
    row("delex", -2, condition::delete_if)
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[Rw, Delete, VariableFlags])])
        .find_keys_with(condition::keys_of_delete_if)
        .doc(
            "key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]",
            "Removes a key, if its string meets a condition.",
        ),
    row("append", 3, write::append)
        .flags(&[Write, DenyOom, Fast])
        .keys(INSERTS)
        .doc("key value", "Adds bytes to the end of a string."),
    row("setrange", 4, write::set_range)
        .flags(&[Write, DenyOom])
        .keys(UPDATES)
        .doc("key offset value", "Overwrites part of a string, padding it with zeros if need be."),
    updater("incr", 2, |cx, args| counter::add(cx, args.bytes()?, 1))
        .doc("key", "Adds one to an integer."),
    updater("decr", 2, |cx, args| counter::add(cx, args.bytes()?, -1))
        .doc("key", "Takes one from an integer."),
    updater("incrby", 3, |cx, args| counter::add(cx, args.bytes()?, args.integer()?))
        .doc("key increment", "Adds to an integer."),
    updater("decrby", 3, counter::subtract).doc("key decrement", "Takes from an integer."),
    updater("incrbyfloat", 3, counter::add_float).doc("key increment", "Adds to a decimal number."),
    updater("increx", -2, counter::add_within_bounds).doc(
        "key [BYFLOAT increment | BYINT increment] [SATURATE] [LBOUND lower] [UBOUND upper] \
         [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-ms | PERSIST] [ENX]",
        "Adds to a number within bounds, and changes its expiry.",
    ),
];
