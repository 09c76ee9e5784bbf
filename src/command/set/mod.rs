//! The set commands.

mod combine;
mod members;

use combine::{difference, intersection, reply_result, store_result, union};

use super::collection::*;
use super::prelude::*;
use crate::context::spec::Handler;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).categories(&[Category::Set])
}

const fn reader(name: &'static str, arity: i32, handler: Handler) -> Command {
    row(name, arity, handler).flags(&[ReadOnly]).keys(READS)
}

const fn combiner(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    let keys = const { &[Keys::all_from(1, &[Ro, Access])] };
    reader(name, -2, handler).keys(keys).doc("key [key ...]", summary)
}

const fn storer(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    let keys = const { &[Keys::at(1, &[Ow, Update]), Keys::all_from(2, &[Ro, Access])] };
    let row = row(name, -3, handler).flags(&[Write, DenyOom]);
    row.keys(keys).doc("destination key [key ...]", summary)
}

pub const COMMANDS: &[Command] = &[
    row("sadd", -3, members::add)
        .flags(&[Write, DenyOom, Fast])
        .keys(INSERTS)
        .doc("key member [member ...]", "Adds members, and counts those that are new."),
    row("srem", -3, members::remove)
        .flags(&[Write, Fast])
        .keys(DELETES)
        .doc("key member [member ...]", "Removes members."),
    row("smove", 4, members::transfer)
        .flags(&[Write, Fast])
        .keys(MOVES)
        .doc("source destination member", "Moves a member from one set to another."),
    row("spop", -2, members::pop)
        .flags(&[Write, Fast])
        .keys(READS_AND_DELETES)
        .doc("key [count]", "Takes members at random."),
    reader("scard", 2, members::length)
        .flags(&[Fast])
        .keys(READS_METADATA)
        .doc("key", "Counts the members."),
    reader("sismember", 3, members::contains)
        .flags(&[Fast])
        .keys(READS_METADATA)
        .doc("key member", "Tells whether a set has a member."),
    reader("smismember", -3, members::contains_each)
        .flags(&[Fast])
        .doc("key member [member ...]", "Tells which of several members a set has."),
    reader("smembers", 2, members::list).doc("key", "Gives every member."),
    reader("srandmember", -2, members::random)
        .doc("key [count]", "Draws members at random. A negative count allows repeats."),
    reader("sscan", -3, members::scan_members)
        .doc("key cursor [MATCH pattern] [COUNT count]", "Lists members a few at a time."),
    combiner(
        "sunion",
        |cx, args| reply_result(cx, args, union),
        "Gives the members that are in any of the sets.",
    ),
    combiner(
        "sinter",
        |cx, args| reply_result(cx, args, intersection),
        "Gives the members that are in all of the sets.",
    ),
    combiner(
        "sdiff",
        |cx, args| reply_result(cx, args, difference),
        "Gives the members that are only in the first set.",
    ),
    storer("sunionstore", |cx, args| store_result(cx, args, union), "Stores what SUNION gives."),
    storer(
        "sinterstore",
        |cx, args| store_result(cx, args, intersection),
        "Stores what SINTER gives.",
    ),
    storer("sdiffstore", |cx, args| store_result(cx, args, difference), "Stores what SDIFF gives."),
    reader("sintercard", -3, combine::count_intersection)
        .keys(&[Keys::counted(1, 1, &[Ro, Access])])
        .doc("numkeys key [key ...] [LIMIT limit]", "Counts the members that all the sets have."),
];
