//! What `DUMP` and `FUNCTION DUMP` give: a body, a `u16` version and a `u64` checksum.

use std::io;

use super::format::{self, PORTABLE_VERSION, opcode};
use super::sink::Sink;
use super::source::Source;
use super::value::{self, Found};
use super::{Error, ensure};
use crate::keyspace::Value;
use crate::stream::Window;

/// The most that the libraries of one payload may expand to.
const MAX_LIBRARY_BYTES: u64 = 512 * 1024 * 1024;

pub fn dump(value: &Value) -> Vec<u8> {
    let encoding = value::tag_of(value);
    seal(value::version_for(encoding), |sink| {
        sink.byte(encoding)?;
        value::write(sink, encoding, value)
    })
}

/// `window` is for a stream that has none. Compressed parts may expand to `allowance` bytes.
pub fn restore(payload: &[u8], window: Window, allowance: u64) -> Result<Value, Error> {
    let (mut body, version) = unseal(payload)?;
    let mut source = Source::new(&mut body, allowance);
    let encoding = source.byte()?;
    match value::read(&mut source, encoding, version, window)? {
        Found::Unsupported(what) => Err(Error::Refused(format!("xrill cannot hold {what}"))),
        Found::Value(value) => {
            ensure(!value.is_vacant(), "a collection is empty")?;
            ensure(body.is_empty(), "bytes follow the value")?;
            Ok(value)
        }
    }
}

pub fn dump_libraries<'a>(mut sources: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    seal(PORTABLE_VERSION, |sink| {
        sources.try_for_each(|source| {
            sink.byte(opcode::LIBRARY)?;
            sink.string(source)
        })
    })
}

/// Gives each library's source.
pub fn restore_libraries(payload: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let (mut body, _) = unseal(payload)?;
    let end = body.len() as u64;
    let mut source = Source::new(&mut body, MAX_LIBRARY_BYTES);
    let mut libraries = Vec::new();
    while source.offset < end {
        ensure(source.byte()? == opcode::LIBRARY, "given type is not a function")?;
        libraries.push(source.string()?);
    }
    Ok(libraries)
}

fn seal(version: u16, write_body: impl FnOnce(&mut Sink) -> io::Result<()>) -> Vec<u8> {
    let mut payload = Vec::new();
    let mut sink = Sink::new(&mut payload);
    write_body(&mut sink)
        .and_then(|()| sink.raw(&version.to_le_bytes()))
        .and_then(|()| sink.finish())
        .expect("writing to memory cannot fail");
    payload
}

/// As in a file, a checksum of zero stands for none.
fn unseal(payload: &[u8]) -> Result<(&[u8], u16), Error> {
    let (summed, checksum) = payload.split_last_chunk().ok_or(Error::Footer)?;
    let (body, version) = summed.split_last_chunk().ok_or(Error::Footer)?;
    let (version, checksum) = (u16::from_le_bytes(*version), u64::from_le_bytes(*checksum));
    let is_intact = checksum == 0 || checksum == crc_fast::checksum(format::CHECKSUM, summed);
    if is_intact && format::is_readable(version) { Ok((body, version)) } else { Err(Error::Footer) }
}
