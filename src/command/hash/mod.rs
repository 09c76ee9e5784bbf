//! The hash commands.

mod expiry;
mod fields_clause;
mod read;
mod write;

pub use expiry::{expiry_cutoff, on_alarm};

use super::collection::*;
use super::lifetime::Unit;
use super::prelude::*;
use crate::context::spec::Handler;

/// The fields that a command has changed.
type ChangedFields<'a> = smallvec::SmallVec<[&'a [u8]; 8]>;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).categories(&[Category::Hash])
}

const fn reader(name: &'static str, arity: i32, handler: Handler) -> Command {
    row(name, arity, handler).flags(&[ReadOnly]).keys(READS)
}

const fn writer(name: &'static str, arity: i32, handler: Handler) -> Command {
    row(name, arity, handler).flags(&[Write, Fast]).keys(UPDATES)
}

const KEY_AND_FIELDS: &str = "key FIELDS numfields field [field ...]";

pub const COMMANDS: &[Command] = &[
    writer("hset", -4, write::set)
        .flags(&[DenyOom])
        .doc("key field value [field value ...]", "Sets fields, and counts those that are new."),
    writer("hmset", -4, write::set_and_reply_ok)
        .flags(&[DenyOom])
        .doc("key field value [field value ...]", "The same as HSET, but answers OK."),
    writer("hsetnx", 4, write::set_if_absent)
        .flags(&[DenyOom])
        .keys(INSERTS)
        .doc("key field value", "Sets a field, if it is absent."),
    writer("hincrby", 4, write::add)
        .flags(&[DenyOom])
        .keys(READS_AND_UPDATES)
        .doc("key field increment", "Adds to a field's integer."),
    writer("hincrbyfloat", 4, write::add_float)
        .flags(&[DenyOom])
        .keys(READS_AND_UPDATES)
        .doc("key field increment", "Adds to a field's decimal number."),
    writer("hdel", -3, write::delete).keys(DELETES).doc("key field [field ...]", "Removes fields."),
    writer("hgetdel", -5, write::get_and_delete)
        .keys(READS_AND_DELETES)
        .doc(KEY_AND_FIELDS, "Gives fields' values, and removes them."),
    reader("hget", 3, read::get).flags(&[Fast]).doc("key field", "Gives a field's value."),
    reader("hmget", -3, read::get_many)
        .flags(&[Fast])
        .doc("key field [field ...]", "Gives several fields' values."),
    reader("hexists", 3, read::exists)
        .flags(&[Fast])
        .keys(READS_METADATA)
        .doc("key field", "Tells whether a field exists."),
    reader("hstrlen", 3, read::value_length)
        .flags(&[Fast])
        .keys(READS_METADATA)
        .doc("key field", "Counts the bytes of a field's value."),
    reader("hlen", 2, read::length).flags(&[Fast]).keys(READS_METADATA).doc("key", "Counts the fields."),
    reader("hgetall", 2, read::get_all).doc("key", "Gives every field and its value."),
    reader("hkeys", 2, read::names).doc("key", "Gives every field's name."),
    reader("hvals", 2, read::values).doc("key", "Gives every field's value."),
    reader("hrandfield", -2, read::random)
        .doc("key [count [WITHVALUES]]", "Draws fields at random. A negative count allows repeats."),
    reader("hscan", -3, read::scan_fields)
        .doc("key cursor [MATCH pattern] [COUNT count] [NOVALUES]", "Lists fields a few at a time."),
    writer("hexpire", -6, |cx, args| expiry::set(cx, args, Unit::EX)).doc(
        "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        "Has fields expire in so many seconds.",
    ),
    writer("hpexpire", -6, |cx, args| expiry::set(cx, args, Unit::PX)).doc(
        "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        "Has fields expire in so many milliseconds.",
    ),
    writer("hexpireat", -6, |cx, args| expiry::set(cx, args, Unit::EXAT)).doc(
        "key unix-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        "Has fields expire at a time in seconds.",
    ),
    writer("hpexpireat", -6, |cx, args| expiry::set(cx, args, Unit::PXAT)).doc(
        "key unix-ms [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        "Has fields expire at a time in milliseconds.",
    ),
    writer("hpersist", -5, expiry::persist).doc(KEY_AND_FIELDS, "Takes away fields' expiries."),
    reader("httl", -5, |cx, args| expiry::get(cx, args, Unit::EX))
        .flags(&[Fast])
        .doc(KEY_AND_FIELDS, "Gives fields' seconds left."),
    reader("hpttl", -5, |cx, args| expiry::get(cx, args, Unit::PX))
        .flags(&[Fast])
        .doc(KEY_AND_FIELDS, "Gives fields' milliseconds left."),
    reader("hexpiretime", -5, |cx, args| expiry::get(cx, args, Unit::EXAT))
        .flags(&[Fast])
        .doc(KEY_AND_FIELDS, "Gives fields' expiries in seconds."),
    reader("hpexpiretime", -5, |cx, args| expiry::get(cx, args, Unit::PXAT))
        .flags(&[Fast])
        .doc(KEY_AND_FIELDS, "Gives fields' expiries in milliseconds."),
    writer("hgetex", -5, expiry::get_and_expire).keys(READS_AND_UPDATES).doc(
        "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-ms | PERSIST] \
         FIELDS numfields field [field ...]",
        "Gives fields' values, and changes their expiries.",
    ),
    writer("hsetex", -6, expiry::set_and_expire).flags(&[DenyOom]).doc(
        "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-ms | KEEPTTL] \
         FIELDS numfields field value [field value ...]",
        "Sets fields with one expiry.",
    ),
];
