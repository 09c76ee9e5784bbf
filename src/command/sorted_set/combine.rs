//! Unions, intersections and differences of sorted sets. A plain set's members each score 1.

use either::Either;

use super::reply_members;
use crate::collections::hash::{HashMap, HashSet};
use crate::command::collection::{cardinality_limit, store, take};
use crate::command::prelude::*;
use crate::keyspace::{Keyspace, WrongType};
use crate::types::{Set, SortedSet, compare, float};

type Scored<'a> = (&'a [u8], f64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SortedSetOperation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy)]
struct WeightedSet<'a> {
    members: Option<Either<&'a SortedSet, &'a Set>>,
    weight: f64,
}

impl<'a> WeightedSet<'a> {
    fn open(db: &'a Keyspace, key: &[u8]) -> Result<Self, WrongType> {
        let members = match db.get(key) {
            Ok(sorted) => sorted.map(Either::Left),
            Err(WrongType) => db.inspect(key)?.map(Either::Right),
        };
        Ok(Self { members, weight: 1.0 })
    }

    fn len(&self) -> usize {
        self.members.map_or(0, |members| members.either(SortedSet::len, Set::len))
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        self.members?.either(|set| set.score(member), |set| set.contains(member).then_some(1.0))
    }

    fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        let of_plain = |set: &'a Set| set.iter().map(|member| (member, 1.0));
        self.members.into_iter().flat_map(move |set| set.map_either(SortedSet::iter, of_plain))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

fn nan_as_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

impl Aggregate {
    fn parse(word: &[u8]) -> Result<Self, CommandError> {
        match &*keyword(word) {
            b"SUM" => Ok(Self::Sum),
            b"MIN" => Ok(Self::Min),
            b"MAX" => Ok(Self::Max),
            b"COUNT" => Ok(Self::Count),
            _ => Err(CommandError::SYNTAX),
        }
    }

    fn weigh(self, source: &WeightedSet, score: f64) -> f64 {
        if self == Self::Count { source.weight } else { source.weight * score }
    }

    fn merge(self, total: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => nan_as_zero(total + next),
            Self::Min if next < total => next,
            Self::Max if next > total => next,
            Self::Min | Self::Max => total,
        }
    }
}

struct CombineRequest<'a> {
    /// Never empty.
    sources: Vec<WeightedSet<'a>>,
    aggregate: Aggregate,
    with_scores: bool,
}

impl<'a> CombineRequest<'a> {
    fn parse_keys(db: &'a Keyspace, args: &mut Args) -> Result<Self, CommandError> {
        let Ok(count @ 1..) = usize::try_from(args.integer()?) else {
            let name = args.command().name;
            return Err(CommandError::err(format_args!(
                "at least 1 input key is needed for '{name}' command"
            )));
        };
        let keys = take(args, count).ok_or(CommandError::SYNTAX)?;
        let sources =
            keys.iter().map(|key| WeightedSet::open(db, key)).collect::<Result<_, _>>()?;
        Ok(Self { sources, aggregate: Aggregate::Sum, with_scores: false })
    }

    fn parse(
        db: &'a Keyspace,
        args: &mut Args,
        operation: SortedSetOperation,
    ) -> Result<Self, CommandError> {
        let mut request = Self::parse_keys(db, args)?;
        let merges = operation != SortedSetOperation::Difference;
        while let Some(option) = args.next() {
            match &*keyword(option) {
                b"WEIGHTS" if merges && args.len() >= request.sources.len() => {
                    for source in &mut request.sources {
                        let not_float = CommandError::fixed("ERR weight value is not a float");
                        source.weight = float::parse(args.bytes()?).ok_or(not_float)?;
                    }
                }
                b"AGGREGATE" if merges => request.aggregate = Aggregate::parse(args.bytes()?)?,
                b"WITHSCORES" if args.command().has(ReadOnly) => request.with_scores = true,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(request)
    }

    /// Smallest first. Sums of floats depend on their order, and this is Redis's.
    fn by_size(&self) -> Vec<WeightedSet<'a>> {
        let mut sources = self.sources.clone();
        sources.sort_by_key(WeightedSet::len);
        sources
    }

    fn union(&self) -> Vec<Scored<'a>> {
        let mut totals = HashMap::default();
        for source in self.by_size() {
            for (member, score) in source.iter() {
                let score = nan_as_zero(self.aggregate.weigh(&source, score));
                let merge = |total: &mut f64| *total = self.aggregate.merge(*total, score);
                totals.entry(member).and_modify(merge).or_insert(score);
            }
        }
        totals.into_iter().collect()
    }

    fn intersection(&self) -> impl Iterator<Item = Scored<'a>> {
        let (sources, aggregate) = (self.by_size(), self.aggregate);
        sources[0].iter().filter_map(move |(member, score)| {
            let first = nan_as_zero(aggregate.weigh(&sources[0], score));
            let total = sources[1..].iter().try_fold(first, |total, source| {
                Some(aggregate.merge(total, aggregate.weigh(source, source.score(member)?)))
            });
            Some((member, total?))
        })
    }

    fn difference(&self) -> Vec<Scored<'a>> {
        let first = self.sources[0];
        // Collecting the smaller sets, and only probing the larger, keeps the work linear.
        let (small, large): (Vec<WeightedSet>, _) =
            self.sources[1..].iter().partition(|source| source.len() < first.len());
        let excluded: HashSet<&[u8]> =
            small.into_iter().flat_map(WeightedSet::iter).map(|(member, _)| member).collect();
        let members = first.iter().filter(|(member, _)| !excluded.contains(member));
        members.filter(|(member, _)| large.iter().all(|set| set.score(member).is_none())).collect()
    }

    /// The resulting members, sorted by score.
    fn result(&self, operation: SortedSetOperation) -> Vec<Scored<'a>> {
        let mut members = match operation {
            SortedSetOperation::Union => self.union(),
            SortedSetOperation::Intersection => self.intersection().collect(),
            SortedSetOperation::Difference => self.difference(),
        };
        members.sort_unstable_by(|left, right| compare((left.1, left.0), (right.1, right.0)));
        members
    }
}

pub fn list(cx: &mut Context, args: &mut Args, operation: SortedSetOperation) -> Outcome {
    let request = CombineRequest::parse(&cx.db, args, operation)?;
    reply_members(&mut cx.reply, request.result(operation).into_iter(), request.with_scores);
    Ok(())
}

pub fn store_result(cx: &mut Context, args: &mut Args, operation: SortedSetOperation) -> Outcome {
    let (target, request) = (args.bytes()?, CombineRequest::parse(&cx.db, args, operation)?);
    let set: SortedSet = request.result(operation).into_iter().collect();
    cx.reply.integer(set.len());
    store(cx, target, set, args.command().name);
    Ok(())
}

pub fn count_intersection(cx: &mut Context, args: &mut Args) -> Outcome {
    let (request, limit) = (CombineRequest::parse_keys(&cx.db, args)?, cardinality_limit(args)?);
    cx.reply.integer(request.intersection().take(limit).count());
    Ok(())
}
