//! The two ends of a range of ranks, scores or strings.

use std::ops::Range;

use crate::command::collection::span;
use crate::command::prelude::*;
use crate::types::{End, SortedSet, float};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

/// One end of a range, which falls between members.
#[derive(Clone, Copy)]
pub enum Bound<'a> {
    Start,
    End,
    /// Before the members with this score, or after them.
    Score {
        score: f64,
        after: bool,
    },
    Member {
        member: &'a [u8],
        after: bool,
    },
}

impl<'a> Bound<'a> {
    fn parse(by: By, text: &'a [u8], is_upper: bool) -> Option<Self> {
        match (by, text) {
            (By::Lex, b"-") => Some(Self::Start),
            (By::Lex, b"+") => Some(Self::End),
            (By::Lex, [b'[', member @ ..]) => Some(Self::Member { member, after: is_upper }),
            (By::Lex, [b'(', member @ ..]) => Some(Self::Member { member, after: !is_upper }),
            (By::Lex, _) => None,
            (_, [b'(', score @ ..]) => {
                Some(Self::Score { score: float::parse_leniently(score)?, after: !is_upper })
            }
            (_, score) => {
                Some(Self::Score { score: float::parse_leniently(score)?, after: is_upper })
            }
        }
    }

    fn rank(self, set: &SortedSet) -> usize {
        match self {
            Self::Start => 0,
            Self::End => set.len(),
            Self::Score { score, after } => {
                set.count_below(|_, other| if after { other <= score } else { other < score })
            }
            Self::Member { member, after } => {
                set.count_below(|other, _| if after { other <= member } else { other < member })
            }
        }
    }
}

pub enum Bounds<'a> {
    /// Inclusive, and counted from one end.
    Ranks {
        start: i64,
        stop: i64,
        from: End,
    },
    Between {
        lower: Bound<'a>,
        upper: Bound<'a>,
    },
}

impl<'a> Bounds<'a> {
    /// `texts` are in the order of a walk that starts `from` one end.
    pub fn parse(by: By, texts: [&'a [u8]; 2], from: End) -> Result<Self, CommandError> {
        let [first, second] = texts;
        if by == By::Rank {
            return Ok(Self::Ranks { start: integer(first)?, stop: integer(second)?, from });
        }
        let (lower, upper) = if from == End::Front { (first, second) } else { (second, first) };
        match (Bound::parse(by, lower, false), Bound::parse(by, upper, true)) {
            (Some(lower), Some(upper)) => Ok(Self::Between { lower, upper }),
            _ if by == By::Lex => Err(CommandError::err("min or max not valid string range item")),
            _ => Err(CommandError::err("min or max is not a float")),
        }
    }

    pub fn ranks(&self, set: &SortedSet) -> Range<usize> {
        match *self {
            Self::Ranks { start, stop, from: End::Front } => span(start, stop, set.len()),
            Self::Ranks { start, stop, from: End::Back } => {
                let reversed = span(start, stop, set.len());
                set.len() - reversed.end..set.len() - reversed.start
            }
            Self::Between { lower, upper } => {
                let start = lower.rank(set);
                start..upper.rank(set).max(start)
            }
        }
    }
}
