//! Which frames each stream command will read, so that they can be loaded before it runs.
//!
//! These are forecasts. A handler reads whatever they miss on the spot.

use super::add::trim_of_xadd;
use super::delete::parse_xtrim;
use super::range::RangeRequest;
use super::read_request::ReadRequest;
use super::{claim, parse};
use crate::command::prelude::*;
use crate::stream::{Prefetch, Stream, StreamId, Trim};

fn with_frames<'a>(cx: &'a Context, key: &[u8]) -> Option<&'a Stream> {
    cx.db.inspect::<Stream>(key).ok()?.filter(|stream| stream.entries().has_frames())
}

pub fn xrange(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    let Some(stream) = with_frames(cx, args.bytes()?) else { return Ok(()) };
    let RangeRequest { start, end, count } = RangeRequest::parse(args, false)?;
    stream.entries().prefetch_range((start, end), count, false, prefetch);
    Ok(())
}

pub fn xrevrange(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    let Some(stream) = with_frames(cx, args.bytes()?) else { return Ok(()) };
    let RangeRequest { start, end, count } = RangeRequest::parse(args, true)?;
    stream.entries().prefetch_range_backward((start, end), count, prefetch);
    Ok(())
}

/// `XREAD` and `XREADGROUP`.
pub fn read(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    let request = ReadRequest::parse(args, args.command().name == "xreadgroup", cx.db.now())?;
    for (key, &id) in request.keys.iter().zip(request.ids) {
        let Some(stream) = with_frames(cx, key) else { continue };
        let (entries, count) = (stream.entries(), request.count);
        let Some((group, consumer)) = request.member else {
            if let Some(start) = StreamId::parse(id).and_then(StreamId::next) {
                entries.prefetch_range((start, StreamId::MAX), count, true, prefetch);
            }
            continue;
        };
        let Some(group) = stream.group(group) else { continue };
        if id == b">" {
            group.prefetch_new(entries, count, request.claim, cx.db.now(), prefetch);
        } else if let Some((consumer, start)) =
            group.consumers().named(consumer).zip(parse::id(id)?.next())
        {
            entries.prefetch_ids(
                group.pending_of(consumer, start).map(|pending| pending.id).take(count),
                prefetch,
            );
        }
    }
    Ok(())
}

/// For a command whose IDs follow its key and `skipped` more words. Any number among its options
/// is taken for an ID too, which at worst loads a frame in vain.
pub fn named_ids<const SKIPPED: usize>(
    cx: &Context,
    args: &mut Args,
    prefetch: &mut Prefetch,
) -> Outcome {
    if let Some(stream) = with_frames(cx, args.bytes()?) {
        stream.entries().prefetch_ids(args.skip(SKIPPED).filter_map(StreamId::parse), prefetch);
    }
    Ok(())
}

pub fn xautoclaim(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    let Some(stream) = with_frames(cx, args.bytes()?) else { return Ok(()) };
    let (group, _consumer) = (args.bytes()?, args.bytes()?);
    let (start, count, _) = claim::parse_xautoclaim(args)?;
    if let Some(group) = stream.group(group) {
        let scanned = group.pel().iter_from(start).map(|pending| pending.id);
        stream.entries().prefetch_ids(scanned.take(count), prefetch);
    }
    Ok(())
}

pub fn xadd(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    let key = args.bytes()?;
    // With no options there is no trim.
    if args.rest()[0] != b"*"
        && let Some(stream) = with_frames(cx, key)
    {
        prefetch_trim(stream, trim_of_xadd(args, &cx.config)?, 1, prefetch);
    }
    Ok(())
}

pub fn xtrim(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    if let Some(stream) = with_frames(cx, args.bytes()?) {
        prefetch_trim(stream, parse_xtrim(args, &cx.config, false)?, 0, prefetch);
    }
    Ok(())
}

fn prefetch_trim(stream: &Stream, trim: Option<Trim>, added: u64, prefetch: &mut Prefetch) {
    if let Some(trim) = trim {
        trim.prefetch(stream.entries(), added, prefetch);
    }
}

pub fn xinfo_stream(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    if let Some(stream) = with_frames(cx, args.bytes()?) {
        stream.entries().prefetch_ids([stream.entries().first_id()], prefetch);
    }
    Ok(())
}

/// A group's exact lag takes the frame that its position lies in.
pub fn stats(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    if let Some(stream) = with_frames(cx, args.bytes()?) {
        stream.groups().for_each(|group| group.prefetch_stats(stream.entries(), prefetch));
    }
    Ok(())
}

/// For `DUMP`.
pub fn whole_stream(cx: &Context, args: &mut Args, prefetch: &mut Prefetch) -> Outcome {
    if let Some(stream) = with_frames(cx, args.bytes()?) {
        stream.entries().prefetch_range(
            (StreamId::MIN, StreamId::MAX),
            usize::MAX,
            false,
            prefetch,
        );
    }
    Ok(())
}
