//! Strings in the order of their scores, and of their bytes where scores are equal.

use std::ops::Range;

use super::blob::compare;
use super::{Blob, Members, NO_SUCH_ITEM, UNKNOWN_EFFECT, decode_span};
use crate::base::codec::{Damaged, Decoder, Encode};
use crate::base::effect::{Editor, Effect, Stored};
use crate::collections::rope::Rope;

/// Redis's default `zset-max-listpack-entries`.
const MAX_SMALL: usize = 128;

/// No score is NaN or negative zero.
#[derive(Debug, Clone, Default)]
pub struct SortedSet {
    scores: Members<f64, MAX_SMALL>,
    order: Rope<(f64, Blob)>,
}

impl SortedSet {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn members(&self) -> &Members<f64, MAX_SMALL> {
        &self.scores
    }

    pub fn score(&self, member: &[u8]) -> Option<f64> {
        self.scores.get(member).copied()
    }

    /// How many members are `below`, which should hold for a prefix of them.
    pub fn count_below(&self, below: impl Fn(&[u8], f64) -> bool) -> usize {
        self.order.partition_point(|(score, member)| below(member, *score))
    }

    /// The rank that a member with this score has, or would have.
    pub fn rank(&self, member: &[u8], score: f64) -> usize {
        self.count_below(|other, its_score| compare((its_score, other), (score, member)).is_lt())
    }

    /// The ranks must lie within the set.
    pub fn range(
        &self,
        ranks: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (&[u8], f64)> + ExactSizeIterator {
        self.order.range(ranks).map(|(score, member)| (&**member, *score))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], f64)> + ExactSizeIterator {
        self.range(0..self.len())
    }

    /// Adds a member or changes its score, which must not be NaN. Returns whether it is new.
    pub fn insert(&mut self, member: &[u8], score: f64) -> bool {
        // Adding zero turns negative zero into zero, and changes nothing else.
        let score = score + 0.0;
        let old = self.scores.get_mut(member).map(|old| std::mem::replace(old, score));
        match old {
            Some(old) => self.remove_from_order(member, old),
            None => self.scores.add(member, score),
        }
        self.order.insert(self.rank(member, score), (score, member.into()));
        old.is_none()
    }

    fn remove_from_order(&mut self, member: &[u8], score: f64) {
        let rank = self.rank(member, score);
        self.order.remove(rank..rank + 1);
    }

    fn remove(&mut self, member: &[u8]) -> Option<()> {
        let score = self.scores.remove(member)?;
        self.remove_from_order(member, score);
        Some(())
    }

    fn remove_ranks(&mut self, ranks: Range<usize>) {
        for (_, member) in self.order.range(ranks.clone()) {
            self.scores.remove(member);
        }
        self.order.remove(ranks);
    }
}

impl<'a> FromIterator<(&'a [u8], f64)> for SortedSet {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], f64)>>(members: I) -> Self {
        let mut set = Self::default();
        for (member, score) in members {
            set.insert(member, score);
        }
        set
    }
}

const PUT: u8 = 1;
const REMOVE: u8 = 2;
const REMOVE_RANKS: u8 = 3;

enum SortedSetEffect<'a> {
    Put { member: &'a [u8], score: f64 },
    Remove { member: &'a [u8] },
    RemoveRanks { ranks: Range<usize> },
}

impl Effect for SortedSetEffect<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Put { member, score } => {
                out.push(PUT);
                out.put_bytes(member);
                out.put_float(*score);
            }
            Self::Remove { member } => {
                out.push(REMOVE);
                out.put_bytes(member);
            }
            Self::RemoveRanks { ranks } => {
                out.push(REMOVE_RANKS);
                out.put_uint(ranks.start as u64);
                out.put_uint(ranks.len() as u64);
            }
        }
    }
}

impl Editor<'_, SortedSet> {
    /// The score must not be NaN.
    pub fn put(&mut self, member: &[u8], score: f64) {
        let (set, recorder) = self.parts();
        recorder.record(&SortedSetEffect::Put { member, score });
        set.insert(member, score);
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let (set, recorder) = self.parts();
        let removed = set.remove(member).is_some();
        if removed {
            recorder.record(&SortedSetEffect::Remove { member });
        }
        removed
    }

    /// The ranks must lie within the set.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        if !ranks.is_empty() {
            let (set, recorder) = self.parts();
            recorder.record(&SortedSetEffect::RemoveRanks { ranks: ranks.clone() });
            set.remove_ranks(ranks);
        }
    }
}

impl Stored for SortedSet {
    fn replay(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        match input.byte()? {
            PUT => {
                let (member, score) = (input.bytes()?, input.float()?);
                if score.is_nan() {
                    return Err(Damaged("a score is not a number"));
                }
                self.insert(member, score);
            }
            REMOVE => self.remove(input.bytes()?).ok_or(NO_SUCH_ITEM)?,
            REMOVE_RANKS => self.remove_ranks(decode_span(input, self.len())?),
            _ => return Err(UNKNOWN_EFFECT),
        }
        Ok(())
    }

    fn rebuild(&self, emit: &mut dyn FnMut(&dyn Effect)) {
        self.iter().for_each(|(member, score)| emit(&SortedSetEffect::Put { member, score }));
    }

    fn is_vacant(&self) -> bool {
        self.len() == 0
    }

    fn drop_effort(&self) -> usize {
        self.len()
    }

    fn memory_usage(&self) -> usize {
        // The order holds each member and score a second time.
        size_of::<Self>() + 2 * self.scores.memory_usage(size_of_val)
    }
}
