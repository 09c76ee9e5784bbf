//! The arguments of the commands that list their fields after `FIELDS numfields`.

use crate::base::limits::LATEST_FIELD_EXPIRY;
use crate::command::collection::{at_least, take};
use crate::command::lifetime::{Unit, invalid_time};
use crate::command::prelude::*;

const REPEATED: CommandError = CommandError::fixed("ERR FIELDS keyword specified multiple times");
const MISSING: CommandError = CommandError::fixed("ERR missing FIELDS argument");
const TOO_FEW: CommandError = CommandError::fixed("ERR wrong number of arguments");

type Words<'a> = &'a [&'a [u8]];

fn unknown(word: &[u8]) -> CommandError {
    CommandError::from_parts(&[b"ERR unknown argument: ", word])
}

fn parse_time(cx: &Context, args: &mut Args, unit: Unit) -> Result<i64, CommandError> {
    let amount = args.integer()?;
    if amount < 0 {
        return Err(CommandError::err("invalid expire time, must be >= 0"));
    }
    // Valkey's append-only file may hold a later time.
    let latest = LATEST_FIELD_EXPIRY as i64;
    let time = unit.to_time(cx, amount).filter(|&time| time <= latest || cx.db.is_replaying());
    Ok(time.ok_or_else(|| invalid_time(args))?.min(latest))
}

/// Parses a `FIELDS` clause that ends the request.
pub fn trailing_fields<'a>(args: &mut Args<'a>) -> Result<Words<'a>, CommandError> {
    if !args.accept("FIELDS") {
        let message = "Mandatory argument FIELDS is missing or not at the right position";
        return Err(CommandError::err(message));
    }
    if at_least(1, args.bytes()?, "ERR Number of fields must be a positive integer")? != args.len()
    {
        let message = "The `numfields` parameter must match the number of arguments";
        return Err(CommandError::err(message));
    }
    Ok(args.rest())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Unset,
    Set,
    Later,
    Earlier,
}

/// `HEXPIRE` and its variants.
pub struct ExpireRequest<'a> {
    pub time: i64,
    pub names: Words<'a>,
    condition: Option<Condition>,
}

impl<'a> ExpireRequest<'a> {
    pub fn parse(cx: &Context, args: &mut Args<'a>, unit: Unit) -> Result<Self, CommandError> {
        let mut request = Self { time: parse_time(cx, args, unit)?, names: &[], condition: None };
        let mut is_contradictory = false;
        while let Some(word) = args.next() {
            let condition = match &*keyword(word) {
                b"NX" => Condition::Unset,
                b"XX" => Condition::Set,
                b"GT" => Condition::Later,
                b"LT" => Condition::Earlier,
                b"FIELDS" if !request.names.is_empty() => return Err(REPEATED),
                b"FIELDS" if args.len() < 2 => {
                    let message = "FIELDS requires at least numfields and one field argument";
                    return Err(CommandError::err(message));
                }
                b"FIELDS" => {
                    let line = "ERR Parameter `numFields` should be greater than 0";
                    let count = at_least(1, args.bytes()?, line)?;
                    i32::try_from(count).or(Err(CommandError::fixed(line)))?;
                    request.names = take(args, count).ok_or(TOO_FEW)?;
                    continue;
                }
                _ => return Err(unknown(word)),
            };
            is_contradictory |=
                request.condition.replace(condition).is_some_and(|c| c != condition);
        }
        if request.names.is_empty() {
            return Err(MISSING);
        }
        if is_contradictory {
            return Err(CommandError::err("Multiple condition flags specified"));
        }
        Ok(request)
    }

    pub fn allows(&self, current: Option<u64>) -> bool {
        let time = self.time as u64;
        match self.condition {
            None => true,
            Some(Condition::Unset) => current.is_none(),
            Some(Condition::Set) => current.is_some(),
            Some(Condition::Later) => current.is_some_and(|current| time > current),
            Some(Condition::Earlier) => current.is_none_or(|current| time < current),
        }
    }
}

/// `HGETEX` and `HSETEX`.
#[derive(Default)]
pub struct GetOrSetRequest<'a> {
    /// Names, each followed by its value in `HSETEX`.
    pub words: Words<'a>,
    pub time: Option<i64>,
    /// `KEEPTTL` or `PERSIST`, whichever the command has.
    pub has_flag: bool,
    /// `FXX` or `FNX`.
    pub must_exist: Option<bool>,
}

impl<'a> GetOrSetRequest<'a> {
    pub fn parse(cx: &Context, args: &mut Args<'a>, sets: bool) -> Result<Self, CommandError> {
        let (mut request, flag) = (Self::default(), if sets { "KEEPTTL" } else { "PERSIST" });
        while let Some(word) = args.next() {
            let option = keyword(word);
            let unit = Unit::from_keyword(&option);
            if unit.is_some() || *option == *flag.as_bytes() {
                request.add_lifetime(cx, args, unit, flag)?;
                continue;
            }
            match &*option {
                b"FIELDS" if !request.words.is_empty() => return Err(REPEATED),
                b"FIELDS" => {
                    const INVALID: &str = "ERR invalid number of fields";
                    let count =
                        at_least(1, args.next().ok_or_else(|| args.arity_error())?, INVALID)?;
                    i32::try_from(count).or(Err(CommandError::fixed(INVALID)))?;
                    request.words =
                        take(args, if sets { count * 2 } else { count }).ok_or(TOO_FEW)?;
                }
                b"FNX" | b"FXX" if sets => {
                    if request.must_exist.replace(*option == *b"FXX").is_some() {
                        let message = "Only one of FXX or FNX arguments can be specified";
                        return Err(CommandError::err(message));
                    }
                }
                _ => return Err(unknown(word)),
            }
        }
        if request.words.is_empty() { Err(MISSING) } else { Ok(request) }
    }

    fn add_lifetime(
        &mut self,
        cx: &Context,
        args: &mut Args,
        unit: Option<Unit>,
        flag: &str,
    ) -> Outcome {
        if self.has_flag || self.time.is_some() {
            return Err(CommandError::err(format_args!(
                "Only one of EX, PX, EXAT, PXAT or {flag} arguments can be specified"
            )));
        }
        match unit {
            None => self.has_flag = true,
            Some(_) if args.rest().is_empty() => {
                return Err(CommandError::err("missing expire time"));
            }
            Some(unit) => self.time = Some(parse_time(cx, args, unit)?),
        }
        Ok(())
    }
}
