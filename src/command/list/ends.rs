//! Pushing, popping and moving at the ends of lists.

use crate::command::collection::{
    MultiPop, Timeout, first_present, parse_end, pop_count, wait_for,
};
use crate::command::prelude::*;
use crate::config::EventClasses;
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::types::{End, List};

const ENDS: [&str; 2] = ["LEFT", "RIGHT"];

fn push_event(end: End) -> &'static str {
    if end == End::Front { "lpush" } else { "rpush" }
}

fn pop_event(end: End) -> &'static str {
    if end == End::Front { "lpop" } else { "rpop" }
}

fn push_all(mut list: Edit<List>, items: &mut Args, end: End) -> usize {
    items.for_each(|item| list.push(end, item));
    list.changed(push_event(end));
    list.len()
}

pub fn push(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    cx.reply.integer(push_all(cx.db.edit_or_create(args.bytes()?)?, args, end));
    Ok(())
}

pub fn push_if_present(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    cx.reply.integer(cx.db.edit(args.bytes()?)?.map_or(0, |list| push_all(list, args, end)));
    Ok(())
}

/// Answers with one element, or with an array if there is a count.
fn pop_from(cx: &mut Context, key: &[u8], end: End, count: Option<usize>) -> Outcome {
    let Some(mut list) = cx.db.edit::<List>(key)? else {
        if count.is_some() {
            cx.reply.null_array()
        } else {
            cx.reply.null()
        }
        return Ok(());
    };
    let span = end.span(count.unwrap_or(1), list.len());
    if count.is_some() {
        cx.reply.array(span.len());
    }
    if !span.is_empty() {
        end.walk(list.range(span.clone())).for_each(|item| cx.reply.bulk(item));
        list.remove(span);
        list.changed(pop_event(end));
    }
    Ok(())
}

pub fn pop(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    if args.len() > 2 {
        return Err(args.arity_error());
    }
    pop_from(cx, args.bytes()?, end, pop_count(args)?)
}

fn pop_from_first(cx: &mut Context, args: &Args, request: &MultiPop) -> Outcome {
    let Some(key) = first_present::<List>(&cx.db, request.keys)? else {
        return wait_for::<List>(cx, args, request.keys, request.timeout, Reply::null_array);
    };
    cx.reply.array(2);
    cx.reply.bulk(key);
    pop_from(cx, key, request.end, request.count)
}

pub fn pop_or_wait(cx: &mut Context, args: &mut Args, end: End) -> Outcome {
    let request = MultiPop::parse_single(cx, args, end)?;
    pop_from_first(cx, args, &request)
}

pub fn pop_many(cx: &mut Context, args: &mut Args) -> Outcome {
    let request = MultiPop::parse(cx, args, ENDS)?;
    pop_from_first(cx, args, &request)
}

/// `LMOVE` and its variants. `ends` is for the commands whose names fix them.
pub fn transfer(cx: &mut Context, args: &mut Args, ends: Option<(End, End)>) -> Outcome {
    let (source, target) = (args.bytes()?, args.bytes()?);
    let (from, to) = match ends {
        Some(ends) => ends,
        None => (parse_end(args, ENDS)?, parse_end(args, ENDS)?),
    };
    let timeout = args.next().map(|seconds| Timeout::parse(cx, seconds)).transpose()?;
    if cx.db.inspect::<List>(source)?.is_some() {
        cx.db.inspect::<List>(target)?;
    }
    let Some(item) = cx.db.edit::<List>(source)?.and_then(|mut list| list.pop(from)) else {
        return wait_for::<List>(cx, args, &[source], timeout, Reply::null);
    };
    cx.db.edit_or_create::<List>(target)?.push(to, &item);
    cx.db.changed(target, EventClasses::LIST, push_event(to));
    cx.db.changed(source, EventClasses::LIST, pop_event(from));
    cx.reply.bulk(item);
    Ok(())
}
