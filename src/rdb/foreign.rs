//! Steps over the data of types that xrill lacks.

use super::Error;
use super::source::Source;
use crate::base::codec::Damaged;

/// A module's ID, then values that each start with their kind, then zero. Gives the module's name.
pub fn skip_module_data(source: &mut Source) -> Result<String, Error> {
    let id = source.length()?;
    loop {
        match source.length()? {
            0 => return Ok(module_name(id)),
            1 | 2 => drop(source.length()?),
            3 => drop(source.array::<4>()?),
            4 => drop(source.array::<8>()?),
            5 => drop(source.string()?),
            _ => return Err(Damaged("a module's data is malformed").into()),
        }
    }
}

/// Nine letters of six bits each lie above ten bits of version.
fn module_name(id: u64) -> String {
    let letter = |place: u64| match (id >> (10 + 6 * place)) as u8 & 0x3f {
        index @ 0..26 => b'A' + index,
        index @ 26..52 => b'a' + index - 26,
        index @ 52..62 => b'0' + index - 52,
        62 => b'-',
        _ => b'_',
    };
    (0..9).rev().map(letter).map(char::from).collect()
}

/// A count, an optional insertion point, then each element's index, kind and value.
pub fn skip_array(source: &mut Source) -> Result<(), Error> {
    let count = source.length()?;
    if source.length()? != 0 {
        source.length()?;
    }
    for _ in 0..count {
        source.length()?;
        match source.length()? {
            0 | 3 => drop(source.string()?),
            1 | 2 => drop(source.array::<8>()?),
            _ => return Err(Damaged("an array is malformed").into()),
        }
    }
    Ok(())
}
