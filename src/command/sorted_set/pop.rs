//! Taking members from a sorted set.

use super::reply_score;
use crate::command::collection::{MultiPop, first_present, pop_count, wait_for};
use crate::command::prelude::*;
use crate::resp::Reply;
use crate::types::{End, SortedSet};

pub fn remove(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut removed = 0;
    if let Some(mut set) = cx.db.edit::<SortedSet>(args.bytes()?)? {
        removed = args.filter(|member| set.remove(member)).count();
        if removed > 0 {
            set.changed("zrem");
        }
    }
    cx.reply.integer(removed);
    Ok(())
}

/// Takes up to `count` members, and writes each with its score, as an array of two if `nested`.
fn take(cx: &mut Context, key: &[u8], end: End, count: usize, nested: bool) -> Outcome {
    let Some(mut set) = cx.db.edit::<SortedSet>(key)?.filter(|_| count > 0) else { return Ok(()) };
    let ranks = end.span(count, set.len());
    for (member, score) in end.walk(set.range(ranks.clone())) {
        if nested {
            cx.reply.array(2);
        }
        cx.reply.bulk(member);
        reply_score(&mut cx.reply, score);
    }
    set.remove_ranks(ranks);
    set.changed(if end == End::Front { "zpopmin" } else { "zpopmax" });
    Ok(())
}

fn available(cx: &Context, key: &[u8], wanted: usize) -> Result<usize, CommandError> {
    Ok(cx.db.inspect(key)?.map_or(0, SortedSet::len).min(wanted))
}

pub fn pop(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    let (key, wanted) = (args.bytes()?, pop_count(args)?);
    let count = available(cx, key, wanted.unwrap_or(1))?;
    let nested = wanted.is_some() && cx.reply.is_resp3();
    cx.reply.array(if nested { count } else { count * 2 });
    take(cx, key, end, count, nested)
}

fn pop_from_first(cx: &mut Context, args: &Args, request: &MultiPop) -> Outcome {
    let Some(key) = first_present::<SortedSet>(&cx.db, request.keys)? else {
        return wait_for::<SortedSet>(cx, args, request.keys, request.timeout, Reply::null_array);
    };
    let (count, nested) =
        (available(cx, key, request.count.unwrap_or(1))?, request.count.is_some());
    cx.reply.array(if nested { 2 } else { 3 });
    cx.reply.bulk(key);
    if nested {
        cx.reply.array(count);
    }
    take(cx, key, request.end, count, nested)
}

pub fn pop_or_wait(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    let request = MultiPop::parse_single(cx, args, end)?;
    pop_from_first(cx, args, &request)
}

pub fn pop_many(cx: &mut Context, args: &mut Args) -> Outcome {
    let request = MultiPop::parse(cx, args, ["MIN", "MAX"])?;
    pop_from_first(cx, args, &request)
}
