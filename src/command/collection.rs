//! What the commands on strings, hashes, lists, sets and sorted sets have in common.

use std::borrow::Cow;
use std::ops::Range;

use super::prelude::*;
use super::scan::{ScanOptions, parse_cursor, reply_page};
use crate::base::limits::{MAX_RANDOM_DRAWS, MAX_REPEATING_REPLY_BYTES};
use crate::base::number::parse_integer;
use crate::client::blocking::Wait;
use crate::collections::table::Name;
use crate::config::EventClasses;
use crate::keyspace::{Expiry, Keyspace, Typed};
use crate::resp::Reply;
use crate::types::{End, Members, float};

// Key specs for commands whose only key is the first argument.
pub const READS_METADATA: &[Keys] = &[Keys::at(1, &[Ro])];
pub const READS: &[Keys] = &[Keys::at(1, &[Ro, Access])];
pub const INSERTS: &[Keys] = &[Keys::at(1, &[Rw, Insert])];
pub const UPDATES: &[Keys] = &[Keys::at(1, &[Rw, Update])];
pub const READS_AND_UPDATES: &[Keys] = &[Keys::at(1, &[Rw, Access, Update])];
pub const DELETES: &[Keys] = &[Keys::at(1, &[Rw, Delete])];
pub const READS_AND_DELETES: &[Keys] = &[Keys::at(1, &[Rw, Access, Delete])];

/// Key specs for moving an element from the first key to the second.
pub const MOVES: &[Keys] = &[Keys::at(1, &[Rw, Access, Delete]), Keys::at(2, &[Rw, Insert])];
/// Key specs for popping from any key before the final timeout.
pub const POPS_FROM_ANY: &[Keys] = &[Keys::range(1, -2, 1, &[Rw, Access, Delete])];

pub const OUT_OF_RANGE: CommandError = CommandError::fixed("ERR value is out of range");
pub const NOT_FLOAT: CommandError = CommandError::fixed("ERR value is not a valid float");
pub const OVERFLOW: CommandError = CommandError::fixed("ERR increment or decrement would overflow");
pub const NOT_FINITE: CommandError =
    CommandError::fixed("ERR increment would produce NaN or Infinity");
pub const REPLY_TOO_LARGE: CommandError = CommandError::fixed("ERR the reply would be too large");

/// Parses an integer of at least `minimum`. Anything else gives the error `line`.
pub fn at_least(minimum: usize, text: &[u8], line: &'static str) -> Result<usize, CommandError> {
    let number = parse_integer(text).and_then(|number| usize::try_from(number).ok());
    number.filter(|&number| number >= minimum).ok_or(CommandError::fixed(line))
}

/// An integer that can be negated.
pub fn negatable_integer(text: &[u8]) -> Result<i64, CommandError> {
    Some(integer(text)?).filter(|&number| number != i64::MIN).ok_or(CommandError::fixed(
        "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
    ))
}

/// The optional count that ends a pop.
pub fn pop_count(args: &mut Args) -> Result<Option<usize>, CommandError> {
    let count = args.next();
    args.finish()?;
    count.map(|text| at_least(0, text, "ERR value is out of range, must be positive")).transpose()
}

/// The optional `LIMIT` that ends `SINTERCARD` and `ZINTERCARD`.
pub fn cardinality_limit(args: &mut Args) -> Result<usize, CommandError> {
    let mut limit = 0;
    while args.accept("LIMIT") {
        limit = at_least(0, args.bytes()?, "ERR LIMIT can't be negative")?;
    }
    args.finish()?;
    Ok(if limit == 0 { usize::MAX } else { limit })
}

/// Takes the next `count` arguments, if there are so many.
pub fn take<'a>(args: &mut Args<'a>, count: usize) -> Option<&'a [&'a [u8]]> {
    let taken = args.rest().get(..count)?;
    args.by_ref().take(count).for_each(drop);
    Some(taken)
}

/// The positions from `start` to `stop` inclusive, where negative ones count from the end.
pub fn span(start: i64, stop: i64, length: usize) -> Range<usize> {
    let length = length as i64;
    let from_front = |index: i64| if index < 0 { index + length } else { index };
    let (start, end) = (from_front(start).max(0), from_front(stop).saturating_add(1).min(length));
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// Stores a command's result under `key`, or removes the key if the result is empty.
pub fn store<T: Typed>(cx: &mut Context, key: &[u8], value: T, event: &'static str) {
    if !value.is_vacant() {
        cx.db.put(key, value, Expiry::Never);
        cx.db.changed(key, T::EVENTS, event);
    } else {
        delete(cx, key);
    }
}

/// Returns whether there was such a key.
pub fn delete(cx: &mut Context, key: &[u8]) -> bool {
    let existed = cx.db.delete(key);
    if existed {
        cx.db.changed(key, EventClasses::GENERIC, "del");
    }
    existed
}

/// The first of the keys that exists.
pub fn first_present<'a, T: Typed>(
    db: &Keyspace,
    keys: &[&'a [u8]],
) -> Result<Option<&'a [u8]>, CommandError> {
    for key in keys {
        if db.inspect::<T>(key)?.is_some() {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

/// How long a blocking command may wait, in milliseconds. `None` is for ever.
#[derive(Clone, Copy)]
pub struct Timeout(Option<u64>);

impl Timeout {
    pub fn parse(cx: &Context, seconds: &[u8]) -> Result<Self, CommandError> {
        let not_float = CommandError::fixed("ERR timeout is not a float or out of range");
        let milliseconds = (float::parse(seconds).ok_or(not_float)? * 1000.0).ceil();
        if milliseconds < 0.0 {
            return Err(CommandError::err("timeout is negative"));
        }
        if (milliseconds as i64).checked_add_unsigned(cx.db.now()).is_none() {
            return Err(CommandError::err("timeout is out of range"));
        }
        Ok(Self((milliseconds > 0.0).then_some(milliseconds as u64)))
    }
}

/// For a command that found none of its keys. If it has a timeout and may block, it runs again once
/// one holds a `T`, and `empty_reply` is discarded.
pub fn wait_for<T: Typed>(
    cx: &mut Context,
    args: &Args,
    keys: &[&[u8]],
    timeout: Option<Timeout>,
    empty_reply: fn(&mut Reply),
) -> Outcome {
    empty_reply(&mut cx.reply);
    if let Some(Timeout(timeout_ms)) = timeout.filter(|_| cx.may_block()) {
        cx.block(Wait {
            keys: keys.iter().map(|key| Name::from_slice(key)).collect(),
            kind: T::KIND,
            wakes_when_gone: false,
            class: Some(Name::new()),
            member: None,
            timeout_ms,
            retry_at: None,
            request: args.argv().iter().collect(),
        });
    }
    Ok(())
}

/// Reads one of two words, for the front and the back.
pub fn parse_end(args: &mut Args, [front, back]: [&str; 2]) -> Result<End, CommandError> {
    if args.accept(front) {
        return Ok(End::Front);
    }
    if args.accept(back) { Ok(End::Back) } else { Err(CommandError::SYNTAX) }
}

/// The arguments of a pop from the first of several keys.
pub struct MultiPop<'a> {
    pub keys: &'a [&'a [u8]],
    pub end: End,
    /// `None` takes one element, which the reply does not wrap in an array.
    pub count: Option<usize>,
    pub timeout: Option<Timeout>,
}

impl<'a> MultiPop<'a> {
    /// `BLPOP`, `BZPOPMIN` and their counterparts for the other end.
    pub fn parse_single(cx: &Context, args: &Args<'a>, end: End) -> Result<Self, CommandError> {
        let (seconds, keys) = args.rest().split_last().ok_or(CommandError::SYNTAX)?;
        Ok(Self { keys, end, count: None, timeout: Some(Timeout::parse(cx, seconds)?) })
    }

    /// `LMPOP`, `ZMPOP` and their blocking forms.
    pub fn parse(cx: &Context, args: &mut Args<'a>, ends: [&str; 2]) -> Result<Self, CommandError> {
        let timeout = if args.command().has(Blocking) { args.next() } else { None };
        let key_count = at_least(1, args.bytes()?, "ERR numkeys should be greater than 0")?;
        let keys = take(args, key_count).ok_or(CommandError::SYNTAX)?;
        let (end, mut count) = (parse_end(args, ends)?, 1);
        if args.accept("COUNT") {
            count = at_least(1, args.bytes()?, "ERR count should be greater than 0")?;
        }
        args.finish()?;
        let timeout = timeout.map(|seconds| Timeout::parse(cx, seconds)).transpose()?;
        Ok(Self { keys, end, count: Some(count), timeout })
    }
}

/// Starts an array of members, each with a value if `with_values`. RESP3 nests the pairs, so each member
/// is then to be written by [`reply_member`].
pub fn reply_members_header(reply: &mut Reply, count: usize, with_values: bool) {
    reply.array(if with_values && !reply.is_resp3() { count * 2 } else { count });
}

pub fn reply_member(reply: &mut Reply, member: &[u8], with_values: bool) {
    if with_values && reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(member);
}

/// The arguments of `SRANDMEMBER`, `HRANDFIELD` and `ZRANDMEMBER`, after the key.
pub struct RandomMembers {
    /// If negative, members may repeat.
    count: Option<i64>,
    with_values: bool,
}

impl RandomMembers {
    /// `with_values_option` is the keyword that requests each member's value.
    pub fn parse(args: &mut Args, with_values_option: Option<&str>) -> Result<Self, CommandError> {
        if with_values_option.is_none() && args.len() > 1 {
            return Err(CommandError::SYNTAX);
        }
        let count = args.next().map(negatable_integer).transpose()?;
        let with_values = with_values_option.is_some_and(|word| args.accept(word));
        args.finish()?;
        if with_values && count.is_some_and(|count| count.abs() > i64::MAX / 2) {
            return Err(OUT_OF_RANGE);
        }
        Ok(Self { count, with_values })
    }

    pub fn reply<V: Clone, const MAX_SMALL: usize>(
        &self,
        reply: &mut Reply,
        rng: &mut fastrand::Rng,
        members: Option<&Members<V, MAX_SMALL>>,
        reply_value: impl Fn(&mut Reply, &V),
    ) -> Outcome {
        let reply_one = |reply: &mut Reply, (member, value)| {
            reply_member(reply, member, self.with_values);
            if self.with_values {
                reply_value(reply, value);
            }
        };
        match (self.count, members) {
            (None, _) => {
                reply.bulk_or_null(members.and_then(|all| all.random(rng)).map(|one| one.0));
            }
            (Some(_), None) => reply.array(0),
            (Some(count @ 0..), Some(members)) => {
                let sample = members.sample(count as usize, rng);
                reply_members_header(reply, sample.len(), self.with_values);
                sample.into_iter().for_each(|one| reply_one(reply, one));
            }
            (Some(count), Some(members)) => {
                let (count, start) = (count.unsigned_abs() as usize, reply.bytes.len());
                if count > MAX_RANDOM_DRAWS {
                    return Err(OUT_OF_RANGE);
                }
                reply_members_header(reply, count, self.with_values);
                for one in std::iter::from_fn(|| members.random(rng)).take(count) {
                    if reply.bytes.len() - start > MAX_REPEATING_REPLY_BYTES {
                        return Err(REPLY_TOO_LARGE);
                    }
                    reply_one(reply, one);
                }
            }
        }
        Ok(())
    }
}

/// `HSCAN`, `SSCAN` or `ZSCAN`. `page` adds the items and returns the next cursor.
pub fn scan<T: Typed>(
    cx: &mut Context,
    args: &mut Args,
    page: impl for<'a> FnOnce(&'a T, u64, &ScanOptions, &mut Vec<Cow<'a, [u8]>>) -> u64,
) -> Outcome {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let mut items = Vec::new();
    let next = match cx.db.get::<T>(key)? {
        Some(value) => page(value, cursor, &ScanOptions::parse(args)?, &mut items),
        None => 0,
    };
    reply_page(&mut cx.reply, next, items);
    Ok(())
}
