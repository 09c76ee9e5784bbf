//! Skips the data of types that xrill lacks.

use super::Error;
use super::reader::RdbReader;
use crate::base::codec::Damaged;

/// A module's ID, then values that each start with their kind, then zero. Returns the module's
/// name.
pub fn skip_module_data(reader: &mut RdbReader) -> Result<String, Error> {
    let id = reader.length()?;
    loop {
        match reader.length()? {
            0 => return Ok(module_name(id)),
            1 | 2 => drop(reader.length()?),
            3 => drop(reader.array::<4>()?),
            4 => drop(reader.array::<8>()?),
            5 => drop(reader.string()?),
            _ => return Err(Damaged("a module's data is malformed").into()),
        }
    }
}

/// A module ID is nine 6-bit letters, followed by a 10-bit version.
fn module_name(id: u64) -> String {
    let letter = |position: u64| match (id >> (10 + 6 * position)) as u8 & 0x3f {
        index @ 0..26 => b'A' + index,
        index @ 26..52 => b'a' + index - 26,
        index @ 52..62 => b'0' + index - 52,
        62 => b'-',
        _ => b'_',
    };
    (0..9).rev().map(letter).map(char::from).collect()
}

/// A count, an optional insertion point, then each element's index, kind and value.
pub fn skip_array(reader: &mut RdbReader) -> Result<(), Error> {
    let count = reader.length()?;
    if reader.length()? != 0 {
        reader.length()?;
    }
    for _ in 0..count {
        reader.length()?;
        match reader.length()? {
            0 | 3 => drop(reader.string()?),
            1 | 2 => drop(reader.array::<8>()?),
            _ => return Err(Damaged("an array is malformed").into()),
        }
    }
    Ok(())
}
