//! Writes a stream, a node for each block.

use std::io;

use super::{UNKNOWN, node, to_raw};
use crate::rdb::format::tag;
use crate::rdb::listpack::{ListpackWriter, is_disputed};
use crate::rdb::sink::Sink;
use crate::stream::{Entries, Group, Pending, Stream, StreamId, Window};

/// The encoding that the most servers read, of those that hold all of the stream.
pub fn tag_of(stream: &Stream) -> u8 {
    let mut fields = stream.entries().blocks().flatten().flat_map(|entry| entry.fields());
    let is_plain = stream.window() == Window::default()
        && stream.idempotence_stats() == Default::default()
        && stream.groups().all(|group| group.ownerless() + group.held_count() == 0)
        && !fields.any(|(name, value)| is_disputed(name) || is_disputed(value));
    if is_plain { tag::STREAM_WITH_ACTIVE_TIMES } else { tag::STREAM_WITH_OWNERLESS }
}

pub fn write(sink: &mut Sink, encoding: u8, stream: &Stream) -> io::Result<()> {
    write_log(sink, stream.entries())?;
    sink.count(stream.group_count())?;
    for group in stream.groups() {
        write_group(sink, group)?;
        if encoding >= tag::STREAM_WITH_OWNERLESS {
            let ownerless = group.exported_ownerless();
            sink.count(ownerless.len())?;
            ownerless.into_iter().try_for_each(|id| sink.raw(&to_raw(id)))?;
        }
    }
    if encoding >= tag::STREAM_WITH_IDEMPOTENCE {
        write_idempotence(sink, stream)?;
    }
    Ok(())
}

fn write_id(sink: &mut Sink, id: StreamId) -> io::Result<()> {
    sink.length(id.ms)?;
    sink.length(id.seq)
}

fn write_log(sink: &mut Sink, entries: &Entries) -> io::Result<()> {
    let blocks = entries.blocks().filter_map(|entries| Some((entries.clone().next()?, entries)));
    sink.count(blocks.clone().count())?;
    let mut pack = ListpackWriter::default();
    for (first, entries) in blocks {
        pack.start();
        node::write(first, entries, &mut pack);
        sink.string(&to_raw(first.id))?;
        sink.string(pack.finish())?;
    }
    sink.length(entries.len())?;
    write_id(sink, entries.last_id())?;
    write_id(sink, entries.first_id())?;
    write_id(sink, entries.counters().max_deleted_id)?;
    sink.length(entries.counters().entries_added)
}

fn write_group(sink: &mut Sink, group: &Group) -> io::Result<()> {
    sink.string(group.name())?;
    write_id(sink, group.position().last_delivered)?;
    sink.length(group.position().entries_read.unwrap_or(UNKNOWN))?;
    let pending = group.exported_pending();
    sink.count(pending.len())?;
    for entry in &pending {
        sink.raw(&to_raw(entry.id))?;
        sink.time(Some(entry.delivered_at()))?;
        sink.length(entry.deliveries)?;
    }
    write_consumers(sink, group, pending)
}

fn write_consumers(sink: &mut Sink, group: &Group, mut pending: Vec<Pending>) -> io::Result<()> {
    pending.sort_by_key(|entry| entry.owner);
    sink.count(group.consumers().len())?;
    for consumer in group.consumers().iter() {
        let start = pending.partition_point(|entry| entry.owner < consumer.owner);
        let end = pending.partition_point(|entry| entry.owner <= consumer.owner);
        sink.string(&consumer.name)?;
        sink.time(Some(consumer.seen_at))?;
        sink.time(consumer.active_at)?;
        sink.count(end - start)?;
        pending[start..end].iter().try_for_each(|entry| sink.raw(&to_raw(entry.id)))?;
    }
    Ok(())
}

fn write_idempotence(sink: &mut Sink, stream: &Stream) -> io::Result<()> {
    let stats = stream.idempotence_stats();
    sink.length(stream.window().seconds.into())?;
    sink.length(stream.window().size.into())?;
    sink.count(stats.producers)?;
    for (producer, records) in stream.producers() {
        sink.string(producer)?;
        sink.count(records.clone().count())?;
        for record in records {
            sink.string(&record.key)?;
            write_id(sink, record.id)?;
        }
    }
    sink.length(stats.added)?;
    sink.length(stats.duplicates)
}
