//! Reads a stream in any of its five encodings.

use super::{UNKNOWN, from_raw, node};
use crate::base::codec::Damaged;
use crate::rdb::format::tag;
use crate::rdb::source::Source;
use crate::rdb::{Error, ensure};
use crate::stream::{
    Counters, Entries, GroupBuilder, GroupPosition, Stream, StreamBuilder, StreamId, Window,
};

/// `window` is for an encoding that has none.
pub fn read(source: &mut Source, encoding: u8, window: Window) -> Result<Stream, Error> {
    let mut builder = StreamBuilder::default();
    for _ in 0..source.length()? {
        let base = source.string()?.try_into().map_err(|_| Damaged("a node's ID is malformed"))?;
        let (start, node) = (source.offset, source.string()?);
        node::read(from_raw(base), &node, source.offset - start, &mut builder)?;
    }
    read_counters(source, encoding, &mut builder)?;
    for _ in 0..source.length()? {
        read_group(source, encoding, &mut builder)?;
    }
    if encoding >= tag::STREAM_WITH_IDEMPOTENCE {
        read_idempotence(source, &mut builder)?;
    } else {
        builder.window(window)?;
    }
    Ok(builder.finish())
}

fn read_id(source: &mut Source) -> Result<StreamId, Error> {
    Ok(StreamId::new(source.length()?, source.length()?))
}

fn read_counters(
    source: &mut Source,
    encoding: u8,
    builder: &mut StreamBuilder,
) -> Result<(), Error> {
    let (length, last_id) = (source.length()?, read_id(source)?);
    ensure(
        length == builder.stream().entries().len(),
        "a stream's length is not that of its nodes",
    )?;
    let mut counters = Counters { last_id, max_deleted_id: StreamId::MIN, entries_added: length };
    if encoding >= tag::STREAM_WITH_COUNTERS {
        let _first_id = read_id(source)?;
        counters.max_deleted_id = read_id(source)?;
        counters.entries_added = source.length()?;
    }
    Ok(builder.counters(counters)?)
}

fn read_group(source: &mut Source, encoding: u8, builder: &mut StreamBuilder) -> Result<(), Error> {
    let (name, last_delivered) = (source.string()?, read_id(source)?);
    let entries_read = if encoding >= tag::STREAM_WITH_COUNTERS {
        Some(source.length()?).filter(|&count| count != UNKNOWN)
    } else {
        evident_entries_read(builder.stream().entries(), last_delivered)
    };
    let mut group = builder.group(&name, GroupPosition { last_delivered, entries_read })?;
    for _ in 0..source.length()? {
        group.pending(from_raw(source.array()?), source.time()?.unwrap_or(0), source.length()?)?;
    }
    for _ in 0..source.length()? {
        read_consumer(source, encoding, &mut group)?;
    }
    if encoding >= tag::STREAM_WITH_OWNERLESS {
        for _ in 0..source.length()? {
            group.release(from_raw(source.array()?))?;
        }
    }
    Ok(group.finish()?)
}

/// Redis 6 did not count what a group had read. At either end of the stream it is evident.
fn evident_entries_read(entries: &Entries, last_delivered: StreamId) -> Option<u64> {
    if entries.is_empty() || last_delivered == entries.last_id() {
        return Some(entries.len());
    }
    (last_delivered <= entries.first_id()).then(|| (last_delivered == entries.first_id()).into())
}

fn read_consumer(source: &mut Source, encoding: u8, group: &mut GroupBuilder) -> Result<(), Error> {
    let (name, seen_at) = (source.string()?, source.time()?);
    let active_at =
        if encoding >= tag::STREAM_WITH_ACTIVE_TIMES { source.time()? } else { seen_at };
    let owner = group.consumer(&name, seen_at.unwrap_or(0), active_at)?;
    for _ in 0..source.length()? {
        group.assign(from_raw(source.array()?), owner)?;
    }
    Ok(())
}

fn read_idempotence(source: &mut Source, builder: &mut StreamBuilder) -> Result<(), Error> {
    let mut bound = || source.length().map(|wide| wide.try_into().unwrap_or(u32::MAX));
    builder.window(Window { seconds: bound()?, size: bound()? })?;
    for _ in 0..source.length()? {
        let producer = source.string()?;
        let count = source.length()?;
        ensure(count <= builder.stream().window().size.into(), "a producer has too many records")?;
        for _ in 0..count {
            builder.idempotence_record(&producer, &source.string()?, read_id(source)?)?;
        }
    }
    builder.idempotence_totals(source.length()?, source.length()?);
    Ok(())
}
