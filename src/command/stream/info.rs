//! `XINFO`.

use super::{no_group, write};
use crate::command::prelude::*;
use crate::keyspace::Keyspace;
use crate::resp::Reply;
use crate::stream::{Consumer, Cursor, Entries, Group, Stream, StreamId};

/// How many entries of each list `XINFO STREAM ... FULL` shows by default.
const DEFAULT_COUNT: usize = 10;

fn find<'a>(db: &'a Keyspace, key: &[u8]) -> Result<&'a Stream, CommandError> {
    db.get::<Stream>(key)?.ok_or(CommandError::NO_SUCH_KEY)
}

pub fn stream(cx: &mut Context, args: &mut Args) -> Outcome {
    let (stream, reply) = (find(&cx.db, args.bytes()?)?, &mut cx.reply);
    let entries = stream.entries();
    if args.len() == 0 {
        write_overview(reply, stream, 3);
        reply.field("groups").integer(stream.group_count());
        write::entry_or_null(
            reply.field("first-entry"),
            entries.read_range(StreamId::MIN, StreamId::MAX).next()?,
        );
        write::entry_or_null(
            reply.field("last-entry"),
            entries.read_range_backward(StreamId::MIN, StreamId::MAX).next()?,
        );
        return Ok(());
    }
    let count = match (args.accept("FULL"), args.len()) {
        (true, 0) => DEFAULT_COUNT,
        (true, 2) if args.accept("COUNT") => match args.integer()? {
            0 => usize::MAX,
            count => count.try_into().unwrap_or(DEFAULT_COUNT),
        },
        _ => return Err(args.subcommand_syntax_error()),
    };
    write_overview(reply, stream, 2);
    write::entries(
        reply.field("entries"),
        entries.read_range(StreamId::MIN, StreamId::MAX),
        count,
    )?;
    reply.field("groups").array(stream.group_count());
    stream.groups().for_each(|group| write_full_group(reply, entries, group, count));
    Ok(())
}

/// Opens a map that has `more` pairs after these.
fn write_overview(reply: &mut Reply, stream: &Stream, more: usize) {
    let (entries, idempotence) = (stream.entries(), stream.idempotence_stats());
    reply.map(13 + more);
    reply.field("length").integer(entries.len());
    reply.field("radix-tree-keys").integer(entries.block_count());
    reply.field("radix-tree-nodes").integer(entries.block_count() + 1);
    write::id(reply.field("last-generated-id"), entries.last_id());
    write::id(reply.field("max-deleted-entry-id"), entries.counters().max_deleted_id);
    reply.field("entries-added").integer(entries.counters().entries_added as i64);
    write::id(reply.field("recorded-first-entry-id"), entries.first_id());
    reply.field("idmp-duration").integer(stream.window().seconds);
    reply.field("idmp-maxsize").integer(stream.window().size);
    reply.field("pids-tracked").integer(idempotence.producers);
    reply.field("iids-tracked").integer(idempotence.records);
    reply.field("iids-added").integer(idempotence.added as i64);
    reply.field("iids-duplicates").integer(idempotence.duplicates as i64);
}

/// Three pairs of a map.
fn write_progress(reply: &mut Reply, entries: &Entries, group: &Group) {
    let signed = |count: Option<u64>| count.map(|count| count as i64);
    write::id(reply.field("last-delivered-id"), group.position().last_delivered);
    reply.field("entries-read").integer_or_null(signed(group.position().entries_read));
    reply.field("lag").integer_or_null(signed(group.reported_lag(entries)));
}

fn write_full_group(reply: &mut Reply, entries: &Entries, group: &Group, count: usize) {
    reply.map(8);
    reply.field("name").bulk(group.name());
    write_progress(reply, entries, group);
    reply.field("pel-count").integer(group.pel().len());
    reply.field("nacked-count").integer(group.ownerless());
    write::list(reply.field("pending"), group.pel().iter(), count, |reply, pending| {
        reply.array(4);
        write::id(reply, pending.id);
        reply.bulk(group.owner_name(&pending));
        reply.integer(pending.delivered_at() as i64);
        reply.integer(pending.deliveries);
    });
    reply.field("consumers").array(group.consumers().len());
    group
        .consumers()
        .iter()
        .for_each(|consumer| write_full_consumer(reply, group, consumer, count));
}

fn write_full_consumer(reply: &mut Reply, group: &Group, consumer: &Consumer, count: usize) {
    reply.map(5);
    reply.field("name").bulk(&consumer.name);
    reply.field("seen-time").integer(consumer.seen_at as i64);
    reply.field("active-time").integer(consumer.active_at.map_or(-1, |at| at as i64));
    reply.field("pel-count").integer(consumer.pending);
    let entries = group.pending_of(consumer, StreamId::MIN);
    write::list(reply.field("pending"), entries, count, |reply, pending| {
        reply.array(3);
        write::id(reply, pending.id);
        reply.integer(pending.delivered_at() as i64);
        reply.integer(pending.deliveries);
    });
}

pub fn groups(cx: &mut Context, args: &mut Args) -> Outcome {
    let (stream, reply) = (find(&cx.db, args.bytes()?)?, &mut cx.reply);
    reply.array(stream.group_count());
    for group in stream.groups() {
        reply.map(6);
        reply.field("name").bulk(group.name());
        reply.field("consumers").integer(group.consumers().len());
        reply.field("pending").integer(group.pel().len());
        write_progress(reply, stream.entries(), group);
    }
    Ok(())
}

pub fn consumers(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let group = find(&cx.db, key)?.group(name).ok_or_else(|| no_group(key, name))?;
    let (reply, since) = (&mut cx.reply, |time| cx.db.now().saturating_sub(time) as i64);
    reply.array(group.consumers().len());
    for consumer in group.consumers().iter() {
        reply.map(4);
        reply.field("name").bulk(&consumer.name);
        reply.field("pending").integer(consumer.pending);
        reply.field("idle").integer(since(consumer.seen_at));
        reply.field("inactive").integer(consumer.active_at.map_or(-1, since));
    }
    Ok(())
}
