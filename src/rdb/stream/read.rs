//! Reads a stream in any of its five encodings.

use super::{UNKNOWN, from_raw, node};
use crate::base::codec::Damaged;
use crate::rdb::format::tag;
use crate::rdb::reader::RdbReader;
use crate::rdb::{Error, ensure};
use crate::stream::{
    Counters, Entries, GroupBuilder, GroupPosition, Stream, StreamBuilder, StreamId, Window,
};

/// `window` is the idempotence window for an encoding that stores none. `after_node` gets each
/// node's size, and the stream so far.
pub fn read(
    reader: &mut RdbReader,
    encoding: u8,
    window: Window,
    after_node: &mut dyn FnMut(u64, &mut Stream),
) -> Result<Stream, Error> {
    let mut builder = StreamBuilder::default();
    for _ in 0..reader.length()? {
        let base = reader.string()?.try_into().map_err(|_| Damaged("a node's ID is malformed"))?;
        let (start, node) = (reader.offset, reader.string()?);
        node::read(from_raw(base), &node, reader.offset - start, &mut builder)?;
        after_node(node.len() as u64, builder.stream_mut());
    }
    read_counters(reader, encoding, &mut builder)?;
    for _ in 0..reader.length()? {
        read_group(reader, encoding, &mut builder)?;
    }
    if encoding >= tag::STREAM_WITH_IDEMPOTENCE {
        read_idempotence(reader, &mut builder)?;
    } else {
        builder.window(window)?;
    }
    Ok(builder.finish())
}

fn read_id(reader: &mut RdbReader) -> Result<StreamId, Error> {
    Ok(StreamId::new(reader.length()?, reader.length()?))
}

fn read_counters(
    reader: &mut RdbReader,
    encoding: u8,
    builder: &mut StreamBuilder,
) -> Result<(), Error> {
    let (length, last_id) = (reader.length()?, read_id(reader)?);
    ensure(
        length == builder.stream().entries().len(),
        "a stream's length is not that of its nodes",
    )?;
    let mut counters = Counters { last_id, max_deleted_id: StreamId::MIN, entries_added: length };
    if encoding >= tag::STREAM_WITH_COUNTERS {
        let _first_id = read_id(reader)?;
        counters.max_deleted_id = read_id(reader)?;
        counters.entries_added = reader.length()?;
    }
    Ok(builder.counters(counters)?)
}

fn read_group(
    reader: &mut RdbReader,
    encoding: u8,
    builder: &mut StreamBuilder,
) -> Result<(), Error> {
    let (name, last_delivered) = (reader.string()?, read_id(reader)?);
    let entries_read = if encoding >= tag::STREAM_WITH_COUNTERS {
        Some(reader.length()?).filter(|&count| count != UNKNOWN)
    } else {
        infer_entries_read(builder.stream().entries(), last_delivered)
    };
    let mut group = builder.group(&name, GroupPosition { last_delivered, entries_read })?;
    for _ in 0..reader.length()? {
        group.pending(from_raw(reader.array()?), reader.time()?.unwrap_or(0), reader.length()?)?;
    }
    for _ in 0..reader.length()? {
        read_consumer(reader, encoding, &mut group)?;
    }
    if encoding >= tag::STREAM_WITH_OWNERLESS {
        for _ in 0..reader.length()? {
            group.release(from_raw(reader.array()?))?;
        }
    }
    Ok(group.finish()?)
}

/// Redis 6 did not store `entries-read`. It can be inferred at either end of the stream.
fn infer_entries_read(entries: &Entries, last_delivered: StreamId) -> Option<u64> {
    if entries.is_empty() || last_delivered == entries.last_id() {
        return Some(entries.len());
    }
    (last_delivered <= entries.first_id()).then(|| (last_delivered == entries.first_id()).into())
}

fn read_consumer(
    reader: &mut RdbReader,
    encoding: u8,
    group: &mut GroupBuilder,
) -> Result<(), Error> {
    let (name, seen_at) = (reader.string()?, reader.time()?);
    let active_at =
        if encoding >= tag::STREAM_WITH_ACTIVE_TIMES { reader.time()? } else { seen_at };
    let owner = group.consumer(&name, seen_at.unwrap_or(0), active_at)?;
    for _ in 0..reader.length()? {
        group.assign(from_raw(reader.array()?), owner)?;
    }
    Ok(())
}

fn read_idempotence(reader: &mut RdbReader, builder: &mut StreamBuilder) -> Result<(), Error> {
    let mut bound = || reader.length().map(|wide| wide.try_into().unwrap_or(u32::MAX));
    builder.window(Window { seconds: bound()?, size: bound()? })?;
    for _ in 0..reader.length()? {
        let producer = reader.string()?;
        let count = reader.length()?;
        ensure(count <= builder.stream().window().size.into(), "a producer has too many records")?;
        for _ in 0..count {
            builder.idempotence_record(&producer, &reader.string()?, read_id(reader)?)?;
        }
    }
    builder.idempotence_totals(reader.length()?, reader.length()?);
    Ok(())
}
