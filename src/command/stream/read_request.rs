//! The arguments of `XREAD` and `XREADGROUP`, which Redis parses as one command.

use super::parse;
use crate::base::time::UnixMs;
use crate::command::prelude::*;

#[derive(Default)]
pub struct ReadRequest<'a> {
    /// The group's name and the consumer's.
    pub member: Option<(&'a [u8], &'a [u8])>,
    pub count: usize,
    /// The timeout of `BLOCK`, where 0 is none.
    pub block: Option<u64>,
    /// The least idle time of `CLAIM`.
    pub claim: Option<u64>,
    pub no_ack: bool,
    pub keys: &'a [&'a [u8]],
    pub ids: &'a [&'a [u8]],
}

impl<'a> ReadRequest<'a> {
    #[inline]
    pub fn parse(args: &mut Args<'a>, in_group: bool, now: UnixMs) -> Result<Self, CommandError> {
        let mut request = Self { count: usize::MAX, ..Self::default() };
        loop {
            match (&*keyword(args.bytes()?), args.len()) {
                (b"STREAMS", 1..) => break,
                (b"COUNT", 1..) => {
                    request.count = args
                        .integer()?
                        .try_into()
                        .ok()
                        .filter(|&count| count > 0)
                        .unwrap_or(usize::MAX);
                }
                (b"BLOCK", 1..) => request.block = Some(timeout(args, now)?),
                (b"GROUP", 2..) if !in_group => return Err(only_in_groups("GROUP")),
                (b"CLAIM", 1..) if !in_group => return Err(only_in_groups("CLAIM")),
                (b"NOACK", _) if !in_group => return Err(only_in_groups("NOACK")),
                (b"GROUP", 2..) => request.member = Some((args.bytes()?, args.bytes()?)),
                (b"CLAIM", 1..) => request.claim = Some(min_idle(args)?),
                (b"NOACK", _) => request.no_ack = true,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        if args.len() % 2 == 1 {
            let (name, ids) =
                (args.command().name, if in_group { " or '>'" } else { ", '+', or '$'" });
            return Err(CommandError::err(format_args!(
                "Unbalanced '{name}' list of streams: for each stream key an ID{ids} must be specified."
            )));
        }
        (request.keys, request.ids) = args.rest().split_at(args.len() / 2);
        Ok(request)
    }
}

fn only_in_groups(option: &str) -> CommandError {
    CommandError::err(format_args!(
        "The {option} option is only supported by XREADGROUP. You called XREAD instead."
    ))
}

fn timeout(args: &mut Args, now: UnixMs) -> Result<u64, CommandError> {
    match args.integer_or(CommandError::fixed("ERR timeout is not an integer or out of range"))? {
        ..0 => Err(CommandError::err("timeout is negative")),
        ms if ms.checked_add_unsigned(now).is_none() => {
            Err(CommandError::err("timeout is out of range"))
        }
        ms => Ok(parse::clamped(ms)),
    }
}

fn min_idle(args: &mut Args) -> Result<u64, CommandError> {
    let ms = args
        .integer_or(CommandError::fixed("ERR min-idle-time is not an integer or out of range"))?;
    ms.try_into().map_err(|_| CommandError::err("min-idle-time must be a positive integer"))
}

/// The keys of a request, wherever its options put them and whatever its group is called.
pub fn find_keys(argv: &[&[u8]]) -> std::ops::Range<usize> {
    let mut at = 1;
    while let Some(word) = argv.get(at) {
        at += match &*keyword(word) {
            b"STREAMS" if (argv.len() - at) % 2 == 1 => {
                return at + 1..at + 1 + (argv.len() - at) / 2;
            }
            b"GROUP" => 3,
            b"COUNT" | b"BLOCK" | b"CLAIM" => 2,
            b"NOACK" => 1,
            _ => break,
        };
    }
    0..0
}
