//! Options' values, with errors that name the option.

use crate::base::number::parse_integer;
use crate::command::prelude::*;
use crate::context::excerpt;

const MAX_QUOTED_BYTES: usize = 128;

pub fn text<'a>(args: &mut Args<'a>, option: &str) -> Result<&'a [u8], CommandError> {
    args.next().ok_or_else(|| CommandError::err(format_args!("{option} is missing a value")))
}

pub fn number(args: &mut Args, option: &str, least: u64) -> Result<u64, CommandError> {
    let number = parse_integer(text(args, option)?).and_then(|number| u64::try_from(number).ok());
    number.filter(|&number| number >= least).ok_or_else(|| {
        CommandError::err(format_args!("{option} must be an integer of {least} or more"))
    })
}

/// Stores the value of an option that may be given once.
pub fn once<T>(slot: &mut Option<T>, option: &[u8], value: T) -> Outcome {
    let error = || {
        let option = option.to_ascii_uppercase();
        CommandError::from_parts(&[b"ERR ", &option, b" repeats or contradicts an earlier option"])
    };
    slot.replace(value).map_or(Ok(()), |_| Err(error()))
}

pub fn unknown(option: &[u8]) -> CommandError {
    CommandError::from_parts(&[b"ERR unknown option '", excerpt(option, MAX_QUOTED_BYTES), b"'"])
}
