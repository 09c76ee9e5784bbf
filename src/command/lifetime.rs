//! The options with which a write sets how long a key or a field lasts.

use super::prelude::*;

/// How to read an expiry argument: its unit, and whether it is relative to now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unit {
    milliseconds: i64,
    from_now: bool,
}

impl Unit {
    pub const EX: Self = Self { milliseconds: 1000, from_now: true };
    pub const PX: Self = Self { milliseconds: 1, from_now: true };
    pub const EXAT: Self = Self { milliseconds: 1000, from_now: false };
    pub const PXAT: Self = Self { milliseconds: 1, from_now: false };

    pub fn from_keyword(word: &[u8]) -> Option<Self> {
        match word {
            b"EX" => Some(Self::EX),
            b"PX" => Some(Self::PX),
            b"EXAT" => Some(Self::EXAT),
            b"PXAT" => Some(Self::PXAT),
            _ => None,
        }
    }

    fn origin(self, now: u64) -> u64 {
        if self.from_now { now } else { 0 }
    }

    /// Unix milliseconds, unless they overflow.
    pub fn to_time(self, cx: &Context, amount: i64) -> Option<i64> {
        amount.checked_mul(self.milliseconds)?.checked_add_unsigned(self.origin(cx.db.now()))
    }

    /// The inverse of [`Self::to_time`], rounded up.
    pub fn to_amount(self, now: u64, time: u64) -> u64 {
        time.saturating_sub(self.origin(now)).div_ceil(self.milliseconds as u64)
    }
}

pub fn invalid_time(args: &Args) -> CommandError {
    CommandError::err(format_args!("invalid expire time in '{}' command", args.command().name))
}

/// The expiry option of a string command.
#[derive(Clone, Copy, Default)]
pub enum Lifetime<'a> {
    #[default]
    Unspecified,
    /// `KEEPTTL` or `PERSIST`, whichever the command has.
    Flag,
    Timed(Unit, &'a [u8]),
}

impl<'a> Lifetime<'a> {
    /// Adds an option, given in upper case. It may repeat an earlier one, but not contradict it.
    pub fn add(&mut self, option: &[u8], flag: &str, args: &mut Args<'a>) -> Outcome {
        *self = match (Unit::from_keyword(option), *self) {
            (Some(unit), Self::Unspecified) => Self::Timed(unit, args.bytes()?),
            (Some(unit), Self::Timed(old, _)) if unit == old => Self::Timed(unit, args.bytes()?),
            (None, Self::Unspecified | Self::Flag) if option == flag.as_bytes() => Self::Flag,
            _ => return Err(CommandError::SYNTAX),
        };
        Ok(())
    }

    /// The expiry time, if the option gives one. It is positive, but may have passed.
    pub fn time(self, cx: &Context, args: &Args) -> Result<Option<i64>, CommandError> {
        let Self::Timed(unit, amount) = self else { return Ok(None) };
        let amount = Some(integer(amount)?).filter(|&amount| amount > 0);
        let time = amount.and_then(|amount| unit.to_time(cx, amount));
        time.map(Some).ok_or_else(|| invalid_time(args))
    }
}
