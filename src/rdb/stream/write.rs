//! Writes a stream, a node for each block.

use std::io;

use super::{UNKNOWN, node, to_raw};
use crate::rdb::format::tag;
use crate::rdb::listpack::{ListpackWriter, has_ambiguous_size};
use crate::rdb::writer::RdbWriter;
use crate::stream::{Entries, Group, Pending, ReadError, Stream, StreamId, Window};

/// The oldest encoding that can hold all of the stream, so that the most servers can read it.
pub fn tag_of(stream: &Stream) -> Result<u8, ReadError> {
    let mut is_plain = stream.window() == Window::default()
        && stream.idempotence_stats() == Default::default()
        && stream.groups().all(|group| group.ownerless() + group.held_count() == 0);
    if is_plain {
        stream.entries().try_for_each_block(|entries| {
            let mut fields = entries.iter().flat_map(|entry| entry.fields());
            is_plain &=
                !fields.any(|(name, value)| has_ambiguous_size(name) || has_ambiguous_size(value));
            Ok::<_, ReadError>(())
        })?;
    }
    Ok(if is_plain { tag::STREAM_WITH_ACTIVE_TIMES } else { tag::STREAM_WITH_OWNERLESS })
}

pub fn write(writer: &mut RdbWriter, encoding: u8, stream: &Stream) -> io::Result<()> {
    write_entries(writer, stream.entries())?;
    writer.count(stream.group_count())?;
    for group in stream.groups() {
        write_group(writer, group)?;
        if encoding >= tag::STREAM_WITH_OWNERLESS {
            let ownerless = group.exported_ownerless();
            writer.count(ownerless.len())?;
            ownerless.into_iter().try_for_each(|id| writer.raw(&to_raw(id)))?;
        }
    }
    if encoding >= tag::STREAM_WITH_IDEMPOTENCE {
        write_idempotence(writer, stream)?;
    }
    Ok(())
}

fn write_id(writer: &mut RdbWriter, id: StreamId) -> io::Result<()> {
    writer.length(id.ms)?;
    writer.length(id.seq)
}

fn write_entries(writer: &mut RdbWriter, entries: &Entries) -> io::Result<()> {
    writer.count(entries.nonempty_block_count())?;
    let mut pack = ListpackWriter::default();
    entries.try_for_each_block(|entries| {
        pack.start();
        node::write(entries, &mut pack);
        writer.string(&to_raw(entries[0].id))?;
        writer.string(pack.finish())
    })?;
    writer.length(entries.len())?;
    write_id(writer, entries.last_id())?;
    write_id(writer, entries.first_id())?;
    write_id(writer, entries.counters().max_deleted_id)?;
    writer.length(entries.counters().entries_added)
}

fn write_group(writer: &mut RdbWriter, group: &Group) -> io::Result<()> {
    writer.string(group.name())?;
    write_id(writer, group.position().last_delivered)?;
    writer.length(group.position().entries_read.unwrap_or(UNKNOWN))?;
    let pending = group.exported_pending();
    writer.count(pending.len())?;
    for entry in &pending {
        writer.raw(&to_raw(entry.id))?;
        writer.time(Some(entry.delivered_at()))?;
        writer.length(entry.deliveries)?;
    }
    write_consumers(writer, group, pending)
}

fn write_consumers(
    writer: &mut RdbWriter,
    group: &Group,
    mut pending: Vec<Pending>,
) -> io::Result<()> {
    pending.sort_by_key(|entry| entry.owner);
    writer.count(group.consumers().len())?;
    for consumer in group.consumers().iter() {
        let start = pending.partition_point(|entry| entry.owner < consumer.owner);
        let end = pending.partition_point(|entry| entry.owner <= consumer.owner);
        writer.string(&consumer.name)?;
        writer.time(Some(consumer.seen_at))?;
        writer.time(consumer.active_at)?;
        writer.count(end - start)?;
        pending[start..end].iter().try_for_each(|entry| writer.raw(&to_raw(entry.id)))?;
    }
    Ok(())
}

fn write_idempotence(writer: &mut RdbWriter, stream: &Stream) -> io::Result<()> {
    let stats = stream.idempotence_stats();
    writer.length(stream.window().seconds.into())?;
    writer.length(stream.window().size.into())?;
    writer.count(stats.producers)?;
    for (producer, records) in stream.producers() {
        writer.string(producer)?;
        writer.count(records.clone().count())?;
        for record in records {
            writer.string(&record.key)?;
            write_id(writer, record.id)?;
        }
    }
    writer.length(stats.added)?;
    writer.length(stats.duplicates)
}
