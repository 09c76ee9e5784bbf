//! The list commands.

mod ends;
mod middle;

use super::collection::*;
use super::prelude::*;
use crate::context::spec::Handler;
use crate::types::End::{Back, Front};

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).categories(&[Category::List])
}

const fn reader(name: &'static str, arity: i32, handler: Handler) -> Command {
    row(name, arity, handler).flags(&[ReadOnly]).keys(READS)
}

const fn pusher(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    let row = row(name, -3, handler).flags(&[Write, DenyOom, Fast]);
    row.keys(INSERTS).doc("key element [element ...]", summary)
}

const fn mover(name: &'static str, arity: i32, handler: Handler) -> Command {
    row(name, arity, handler).flags(&[Write, DenyOom]).keys(MOVES)
}

pub const COMMANDS: &[Command] = &[
    pusher("lpush", |cx, args| ends::push(cx, args, Front), "Adds elements at the head."),
    pusher("rpush", |cx, args| ends::push(cx, args, Back), "Adds elements at the tail."),
    pusher(
        "lpushx",
        |cx, args| ends::push_if_present(cx, args, Front),
        "Adds elements at the head, if the list exists.",
    ),
    pusher(
        "rpushx",
        |cx, args| ends::push_if_present(cx, args, Back),
        "Adds elements at the tail, if the list exists.",
    ),
    row("lpop", -2, |cx, args| ends::pop(cx, args, Front))
        .flags(&[Write, Fast])
        .keys(READS_AND_DELETES)
        .doc("key [count]", "Takes elements from the head."),
    row("rpop", -2, |cx, args| ends::pop(cx, args, Back))
        .flags(&[Write, Fast])
        .keys(READS_AND_DELETES)
        .doc("key [count]", "Takes elements from the tail."),
    row("blpop", -3, |cx, args| ends::pop_or_wait(cx, args, Front))
        .flags(&[Write, Blocking])
        .keys(POPS_FROM_ANY)
        .doc("key [key ...] timeout", "Takes the head of the first list that has one, or waits."),
    row("brpop", -3, |cx, args| ends::pop_or_wait(cx, args, Back))
        .flags(&[Write, Blocking])
        .keys(POPS_FROM_ANY)
        .doc("key [key ...] timeout", "Takes the tail of the first list that has one, or waits."),
    row("lmpop", -4, ends::pop_many)
        .flags(&[Write])
        .keys(&[Keys::counted(1, 1, &[Rw, Access, Delete])])
        .doc(
            "numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
            "Takes elements from the first list that has any.",
        ),
    row("blmpop", -5, ends::pop_many)
        .flags(&[Write, Blocking])
        .keys(&[Keys::counted(2, 1, &[Rw, Access, Delete])])
        .doc(
            "timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
            "The same as LMPOP, but waits for an element.",
        ),
    mover("lmove", 5, |cx, args| ends::transfer(cx, args, None)).doc(
        "source destination <LEFT | RIGHT> <LEFT | RIGHT>",
        "Moves an element from an end of one list to an end of another.",
    ),
    mover("blmove", 6, |cx, args| ends::transfer(cx, args, None)).flags(&[Blocking]).doc(
        "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout",
        "The same as LMOVE, but waits for an element.",
    ),
    mover("rpoplpush", 3, |cx, args| ends::transfer(cx, args, Some((Back, Front))))
        .doc("source destination", "The same as LMOVE with RIGHT LEFT."),
    mover("brpoplpush", 4, |cx, args| ends::transfer(cx, args, Some((Back, Front))))
        .flags(&[Blocking])
        .doc("source destination timeout", "The same as BLMOVE with RIGHT LEFT."),
    reader("llen", 2, middle::length)
        .flags(&[Fast])
        .keys(READS_METADATA)
        .doc("key", "Counts the elements."),
    reader("lindex", 3, middle::get).doc("key index", "Gives the element at an index."),
    reader("lrange", 4, middle::range)
        .doc("key start stop", "Gives the elements between two indexes, both included."),
    reader("lpos", -3, middle::find).doc(
        "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
        "Gives the indexes at which an element is.",
    ),
    row("lset", 4, middle::replace)
        .flags(&[Write, DenyOom])
        .keys(UPDATES)
        .doc("key index element", "Replaces the element at an index."),
    row("linsert", 5, middle::insert)
        .flags(&[Write, DenyOom])
        .keys(INSERTS)
        .doc("key <BEFORE | AFTER> pivot element", "Adds an element next to another."),
    row("lrem", 4, middle::remove).flags(&[Write]).keys(DELETES).doc(
        "key count element",
        "Removes copies of an element: from the head, from the tail if negative, or all if 0.",
    ),
    row("ltrim", 4, middle::trim)
        .flags(&[Write])
        .keys(DELETES)
        .doc("key start stop", "Keeps only the elements between two indexes."),
];
