//! Strings as numbers.

use super::write::change_expiry;
use crate::base::number::parse_integer;
use crate::command::collection::{NOT_FINITE, NOT_FLOAT, OVERFLOW, delete};
use crate::command::lifetime::Lifetime;
use crate::command::prelude::*;
use crate::resp::Reply;
use crate::types::Text;
use crate::types::extended::Extended;

/// What a counter can hold.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: &'static str;
    /// Completes the error "value is not ...".
    const DESCRIPTION: &'static str;

    fn parse(text: &[u8]) -> Option<Self>;
    fn limits() -> (Self, Self);
    fn is_finite(self) -> bool;
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn with_formatted<R>(self, then: impl FnOnce(&[u8]) -> R) -> R;
    fn reply(self, reply: &mut Reply);
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: &'static str = "incrby";
    const DESCRIPTION: &'static str = "an integer or out of range";

    fn parse(text: &[u8]) -> Option<Self> {
        parse_integer(text)
    }

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn is_finite(self) -> bool {
        true
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn with_formatted<R>(self, then: impl FnOnce(&[u8]) -> R) -> R {
        then(itoa::Buffer::new().format(self).as_bytes())
    }

    fn reply(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for Extended {
    const ZERO: Self = Self::ZERO;
    const EVENT: &'static str = "incrbyfloat";
    const DESCRIPTION: &'static str = "a valid float";

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn is_finite(self) -> bool {
        self.is_finite()
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.plus(-other)
    }

    fn with_formatted<R>(self, then: impl FnOnce(&[u8]) -> R) -> R {
        then(self.format().as_bytes())
    }

    fn reply(self, reply: &mut Reply) {
        reply.double(self.format());
    }
}

fn parse_named<N: Number>(name: &str, text: &[u8]) -> Result<N, CommandError> {
    N::parse(text)
        .ok_or_else(|| CommandError::err(format_args!("{name} is not {}", N::DESCRIPTION)))
}

fn load<N: Number>(cx: &Context, key: &[u8]) -> Result<N, CommandError> {
    let Some(text) = cx.db.inspect::<Text>(key)? else { return Ok(N::ZERO) };
    parse_named("value", &text.range(0..text.len().min(Extended::MAX_TEXT_BYTES + 1)))
}

fn save<N: Number>(cx: &mut Context, key: &[u8], number: N) -> Outcome {
    let mut text = cx.db.edit_or_create::<Text>(key)?;
    number.with_formatted(|digits| text.replace(digits));
    text.changed(N::EVENT);
    Ok(())
}

pub fn add(cx: &mut Context, key: &[u8], increment: i64) -> Outcome {
    let sum = load::<i64>(cx, key)?.plus(increment).ok_or(OVERFLOW)?;
    cx.reply.integer(sum);
    save(cx, key, sum)
}

pub fn subtract(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, increment) = (args.bytes()?, args.integer()?.checked_neg());
    add(cx, key, increment.ok_or(CommandError::fixed("ERR decrement would overflow"))?)
}

pub fn add_float(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.bytes()?;
    let value: Extended = load(cx, key)?;
    let sum = value.plus(Extended::parse(args.bytes()?).ok_or(NOT_FLOAT)?).ok_or(NOT_FINITE)?;
    cx.reply.bulk(sum.format());
    save(cx, key, sum)
}

/// The options of `INCREX`.
#[derive(Default)]
struct IncrexOptions<'a> {
    increment: Option<&'a [u8]>,
    is_float: bool,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturates: bool,
    lifetime: Lifetime<'a>,
    keeps_any_expiry: bool,
}

impl<'a> IncrexOptions<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.next() {
            let persists = matches!(options.lifetime, Lifetime::Flag);
            match &*keyword(option) {
                b"BYINT" if options.increment.is_none() => {
                    options.increment = Some(args.bytes()?);
                    parse_named::<i64>("Increment", options.increment.unwrap_or_default())?;
                }
                b"BYFLOAT" if options.increment.is_none() => {
                    let text = args.bytes()?;
                    if !parse_named::<Extended>("Increment", text)?.is_finite() {
                        return Err(CommandError::err("BYFLOAT increment cannot be Infinity"));
                    }
                    (options.increment, options.is_float) = (Some(text), true);
                }
                b"LBOUND" if options.lower.is_none() => options.lower = Some(args.bytes()?),
                b"UBOUND" if options.upper.is_none() => options.upper = Some(args.bytes()?),
                b"SATURATE" if !options.saturates => options.saturates = true,
                b"ENX" if !options.keeps_any_expiry && !persists => options.keeps_any_expiry = true,
                b"PERSIST" if options.keeps_any_expiry => return Err(CommandError::SYNTAX),
                word if matches!(options.lifetime, Lifetime::Unspecified) => {
                    options.lifetime.add(word, "PERSIST", args)?;
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(options)
    }

    fn bounds<N: Number>(&self) -> Result<(N, N), CommandError> {
        let lower = self.lower.map_or(Ok(N::limits().0), |text| parse_named("LBOUND", text))?;
        let upper = self.upper.map_or(Ok(N::limits().1), |text| parse_named("UBOUND", text))?;
        if lower > upper {
            return Err(CommandError::err("LBOUND can't be greater than UBOUND"));
        }
        Ok((lower, upper))
    }

    /// The new value and the increment that gives it, or `None` if the bounds refuse.
    fn step<N: Number>(&self, value: N, bounds: (N, N)) -> Result<Option<(N, N)>, CommandError> {
        if !value.is_finite() {
            return Err(CommandError::err("value cannot be Infinity"));
        }
        let increment: N = parse_named("Increment", self.increment.unwrap_or(b"1"))?;
        let sum = match value.plus(increment) {
            Some(sum) if (bounds.0..=bounds.1).contains(&sum) => sum,
            _ if !self.saturates => return Ok(None),
            Some(sum) if sum < bounds.0 => bounds.0,
            None if increment < N::ZERO => bounds.0,
            _ => bounds.1,
        };
        let applied = sum.minus(value).ok_or_else(|| {
            let problem = if self.is_float { "be Infinity" } else { "overflow" };
            CommandError::err(format_args!("applied increment would {problem}"))
        })?;
        Ok(Some((sum, applied)))
    }

    fn run<N: Number>(&self, cx: &mut Context, args: &Args, key: &[u8]) -> Outcome {
        let bounds = self.bounds::<N>()?;
        if self.keeps_any_expiry && matches!(self.lifetime, Lifetime::Unspecified) {
            return Err(CommandError::err("ENX flag requires an expiration"));
        }
        let (time, value) = (self.lifetime.time(cx, args)?, load::<N>(cx, key)?);
        let step = self.step(value, bounds)?;
        let (sum, applied) = step.unwrap_or((value, N::ZERO));
        cx.reply.array(2);
        sum.reply(&mut cx.reply);
        applied.reply(&mut cx.reply);
        if step.is_none() {
            return Ok(());
        }
        let expires = cx.db.peek(key).is_some_and(|slot| slot.expires_at().is_some());
        let keeps =
            matches!(self.lifetime, Lifetime::Unspecified) || self.keeps_any_expiry && expires;
        if !keeps && time.is_some_and(|time| cx.db.has_passed(time)) {
            delete(cx, key);
            return Ok(());
        }
        save(cx, key, sum)?;
        if !keeps {
            change_expiry(cx, key, time);
        }
        Ok(())
    }
}

pub fn add_within_bounds(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, options) = (args.bytes()?, IncrexOptions::parse(args)?);
    if options.is_float {
        options.run::<Extended>(cx, args, key)
    } else {
        options.run::<i64>(cx, args, key)
    }
}
