//! `XLEN`, `XRANGE` and `XREVRANGE`.

use super::{parse, write};
use crate::command::prelude::*;
use crate::stream::{Stream, StreamId};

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

/// What follows the key.
pub struct RangeRequest {
    pub start: StreamId,
    pub end: StreamId,
    pub count: usize,
}

impl RangeRequest {
    #[inline]
    pub fn parse(args: &mut Args, backward: bool) -> Result<Self, CommandError> {
        let (first, second) = (args.bytes()?, args.bytes()?);
        let (start, end) = if backward { (second, first) } else { (first, second) };
        let (start, end, mut count) =
            (parse::range_start(start)?, parse::range_end(end)?, usize::MAX);
        while args.accept("COUNT") {
            count = parse::clamped(args.integer()?) as usize;
        }
        args.finish()?;
        Ok(Self { start, end, count })
    }
}

fn range(cx: &mut Context, args: &mut Args, backward: bool) -> Outcome {
    let key = args.bytes()?;
    let RangeRequest { start, end, count } = RangeRequest::parse(args, backward)?;
    match cx.db.get::<Stream>(key)?.map(Stream::entries) {
        None => cx.reply.array(0),
        Some(_) if count == 0 => cx.reply.null_array(),
        Some(entries) if backward => {
            write::entries(&mut cx.reply, entries.read_range_backward(start, end), count)?
        }
        Some(entries) => write::entries(&mut cx.reply, entries.read_range(start, end), count)?,
    }
    Ok(())
}
