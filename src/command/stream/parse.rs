//! Arguments that several stream commands share.

use smallvec::SmallVec;

use crate::base::number::parse_integer;
use crate::command::prelude::*;
use crate::config::Config;
use crate::stream::{References, StreamId, Threshold, Trim};

pub const INVALID_ID: CommandError =
    CommandError::fixed("ERR Invalid stream ID specified as stream command argument");

/// Without `LIMIT`, approximate trimming removes at most this many blocks' worth of entries.
const DEFAULT_LIMIT_BLOCKS: u64 = 100;
const DEFAULT_LIMIT_OF_UNBOUNDED_BLOCKS: u64 = 10_000;
const MAX_DEFAULT_LIMIT: u64 = 1_000_000;

pub type Ids = SmallVec<[StreamId; 128]>;

#[inline]
pub fn id(text: &[u8]) -> Result<StreamId, CommandError> {
    StreamId::parse(text).ok_or(INVALID_ID)
}

/// The list is the caller's, since it is too large to move cheaply.
#[inline]
pub fn ids(texts: &[&[u8]], ids: &mut Ids) -> Outcome {
    for text in texts {
        ids.push(id(text)?);
    }
    Ok(())
}

/// An ID, `-`, `+`, or `(` and an ID to leave that one out.
fn bound(
    text: &[u8],
    missing_seq: u64,
    inward: fn(StreamId) -> Option<StreamId>,
    at_the_edge: &'static str,
) -> Result<StreamId, CommandError> {
    let parse = |text| StreamId::parse_bound(text, missing_seq).ok_or(INVALID_ID);
    match text {
        b"(-" | b"(+" => Err(INVALID_ID),
        [b'(', excluded @ ..] => inward(parse(excluded)?).ok_or(CommandError::fixed(at_the_edge)),
        _ => parse(text),
    }
}

pub fn range_start(text: &[u8]) -> Result<StreamId, CommandError> {
    bound(text, 0, StreamId::next, "ERR invalid start ID for the interval")
}

pub fn range_end(text: &[u8]) -> Result<StreamId, CommandError> {
    bound(text, u64::MAX, StreamId::previous, "ERR invalid end ID for the interval")
}

/// An integer of which any negative value means zero.
pub fn clamped(value: i64) -> u64 {
    value.max(0).unsigned_abs()
}

pub fn not_negative(text: &[u8], otherwise: &'static str) -> Result<u64, CommandError> {
    u64::try_from(integer(text)?).map_err(|_| CommandError::fixed(otherwise))
}

/// Takes `numids` and that many IDs, as yet unparsed.
pub fn counted_ids<'a>(
    args: &mut Args<'a>,
    most: i64,
    not_positive: &'static str,
    too_few: &'static str,
) -> Result<&'a [&'a [u8]], CommandError> {
    let count = parse_integer(args.bytes()?).filter(|count| (1..=most).contains(count));
    let count = count.ok_or(CommandError::fixed(not_positive))? as usize;
    let texts = args.rest().get(..count).ok_or(CommandError::fixed(too_few))?;
    args.nth(count - 1);
    Ok(texts)
}

pub fn references(keyword: &[u8]) -> Option<References> {
    match keyword {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Acked),
        _ => None,
    }
}

/// The trimming options of `XADD` and `XTRIM`, as they are met.
#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<u64>,
    references: Option<References>,
}

impl TrimOptions {
    /// Takes the option that `keyword` opens, and returns whether it was one of these.
    #[inline]
    pub fn accept(&mut self, keyword: &[u8], args: &mut Args) -> Result<bool, CommandError> {
        match keyword {
            b"MAXLEN" | b"MINID" if args.len() > 0 => {
                if self.threshold.is_some() {
                    return Err(CommandError::fixed(
                        "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                    ));
                }
                self.approximate = args.len() > 1 && !args.accept("=") && args.accept("~");
                self.threshold = Some(match keyword {
                    b"MINID" => Threshold::MinId(id(args.bytes()?)?),
                    _ => Threshold::MaxLen(not_negative(
                        args.bytes()?,
                        "ERR The MAXLEN argument must be >= 0.",
                    )?),
                });
            }
            b"LIMIT" if args.len() > 0 => {
                self.limit =
                    Some(not_negative(args.bytes()?, "ERR The LIMIT argument must be >= 0.")?);
            }
            _ if self.references.is_some() => return Ok(false),
            _ => {
                self.references = references(keyword);
                return Ok(self.references.is_some());
            }
        }
        Ok(true)
    }

    /// Redis logs a `~` trim as the exact trim that it came to, but leaves its `LIMIT` in place.
    #[inline]
    pub fn drop_limit_if(&mut self, is_replay: bool) {
        self.limit.take_if(|_| is_replay);
    }

    /// `None` if no trimming was asked for, which is an error if it is `required`.
    #[inline(always)]
    pub fn finish(&self, config: &Config, required: bool) -> Result<Option<Trim>, CommandError> {
        let fault = match (self.threshold, self.limit) {
            (None, Some(1..)) => {
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy"
            }
            (None, _) if required => {
                "ERR syntax error, XTRIM must be called with a trimming strategy"
            }
            (_, Some(_)) if !self.approximate => {
                "ERR syntax error, LIMIT cannot be used without the special ~ option"
            }
            (threshold, _) => {
                let (approximate, references) =
                    (self.approximate, self.references.unwrap_or_default());
                return Ok(threshold.map(|threshold| Trim {
                    threshold,
                    approximate,
                    limit: self.limit(config),
                    references,
                }));
            }
        };
        Err(CommandError::fixed(fault))
    }

    fn limit(&self, config: &Config) -> u64 {
        match (self.limit, super::block_limits(config).entries) {
            (Some(limit @ 1..), _) => limit,
            (None, 0) if self.approximate => DEFAULT_LIMIT_OF_UNBOUNDED_BLOCKS,
            (None, entries) if self.approximate => {
                entries.saturating_mul(DEFAULT_LIMIT_BLOCKS).min(MAX_DEFAULT_LIMIT)
            }
            _ => u64::MAX,
        }
    }
}
