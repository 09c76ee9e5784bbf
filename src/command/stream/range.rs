//! `XLEN`, `XRANGE` and `XREVRANGE`.

use super::{parse, write};
use crate::command::prelude::*;
use crate::stream::Stream;

pub fn xlen(cx: &mut Context, args: &mut Args) -> Outcome {
    let stream = cx.db.get::<Stream>(args.bytes()?)?;
    cx.reply.integer(stream.map_or(0, |stream| stream.entries().len()));
    Ok(())
}

pub fn xrange(cx: &mut Context, args: &mut Args) -> Outcome {
    range(cx, args, false)
}

pub fn xrevrange(cx: &mut Context, args: &mut Args) -> Outcome {
    range(cx, args, true)
}

fn range(cx: &mut Context, args: &mut Args, backward: bool) -> Outcome {
    let (key, first, second) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (start, end) = if backward { (second, first) } else { (first, second) };
    let (start, end, mut count) = (parse::range_start(start)?, parse::range_end(end)?, usize::MAX);
    while args.accept("COUNT") {
        count = parse::clamped(args.integer()?) as usize;
    }
    args.finish()?;
    match cx.db.get::<Stream>(key)?.map(Stream::entries) {
        None => cx.reply.array(0),
        Some(_) if count == 0 => cx.reply.null_array(),
        Some(entries) if backward => {
            let entries = entries.backward_from(end).take_while(|entry| entry.id >= start);
            write::list(&mut cx.reply, entries, count, write::entry);
        }
        Some(entries) => {
            let entries = entries.forward_from(start).take_while(|entry| entry.id <= end);
            write::list(&mut cx.reply, entries, count, write::entry);
        }
    }
    Ok(())
}
