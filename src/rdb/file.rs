//! Writes an RDB file.
//!
//! ```text
//! "REDIS", four digits of version, properties, libraries
//! each database: its number, its sizes, then each key: [expiry] tag, name, value
//! 0xff, checksum
//! ```

use std::io::{self, Write};

use super::format::{PORTABLE_VERSION, opcode};
use super::sink::Sink;
use super::value;
use crate::base::time::UnixMs;
use crate::collections::table::Table;
use crate::keyspace::{Frozen, Slot};

/// It declares the oldest version that holds the data, so that the most servers can load it.
pub fn write_file(frozen: &Frozen, now: UnixMs, output: &mut dyn Write) -> io::Result<()> {
    let slots = frozen.databases.iter().flat_map(Table::iter);
    let version = slots.map(|(_, slot)| value::version_for(value::tag_of(&slot.value))).max();
    let mut sink = Sink::new(output);
    sink.raw(format!("REDIS{:04}", version.unwrap_or(PORTABLE_VERSION)).as_bytes())?;
    let created = (now / 1000).to_string();
    for (name, text) in [("xrill-ver", env!("CARGO_PKG_VERSION")), ("ctime", &created)] {
        sink.byte(opcode::PROPERTY)?;
        sink.string(name.as_bytes())?;
        sink.string(text.as_bytes())?;
    }
    for source in frozen.libraries.values() {
        sink.byte(opcode::LIBRARY)?;
        sink.string(source)?;
    }
    for (index, keys) in frozen.databases.iter().enumerate().filter(|(_, keys)| !keys.is_empty()) {
        write_database(&mut sink, index, keys)?;
    }
    sink.byte(opcode::END)?;
    sink.finish()
}

fn write_database(sink: &mut Sink, index: usize, keys: &Table<Slot>) -> io::Result<()> {
    sink.byte(opcode::DATABASE)?;
    sink.count(index)?;
    sink.byte(opcode::DATABASE_SIZES)?;
    sink.count(keys.len())?;
    sink.count(keys.iter().filter(|(_, slot)| slot.expires_at().is_some()).count())?;
    for (key, slot) in keys.iter() {
        if slot.expires_at().is_some() {
            sink.byte(opcode::EXPIRY_MS)?;
            sink.time(slot.expires_at())?;
        }
        let encoding = value::tag_of(&slot.value);
        sink.byte(encoding)?;
        sink.string(key)?;
        value::write(sink, encoding, &slot.value)?;
    }
    Ok(())
}
