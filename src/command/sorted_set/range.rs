//! Listing, counting, storing and removing a range of a sorted set.

use super::bounds::{Bounds, By};
use super::reply_members;
use crate::command::collection::store;
use crate::command::prelude::*;
use crate::types::{End, SortedSet};

/// The arguments of `ZRANGE` and its variants, after the key.
struct RangeQuery<'a> {
    bounds: Bounds<'a>,
    from: End,
    offset: usize,
    limit: usize,
    with_scores: bool,
}

impl<'a> RangeQuery<'a> {
    /// `fixed` is for the commands whose names fix the kind of range and the direction.
    fn parse(args: &mut Args<'a>, fixed: Option<(By, End)>) -> Result<Self, CommandError> {
        let texts = [args.bytes()?, args.bytes()?];
        let (mut by, mut from) = fixed.unzip();
        let (mut offset, mut limit, mut with_scores) = (0, -1, false);
        while let Some(option) = args.next() {
            match &*keyword(option) {
                b"WITHSCORES" if args.command().has(ReadOnly) => with_scores = true,
                b"LIMIT" if args.len() >= 2 => (offset, limit) = (args.integer()?, args.integer()?),
                b"REV" if from.is_none() => from = Some(End::Back),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Lex),
                _ => return Err(CommandError::SYNTAX),
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Front));
        if by == By::Rank && limit != -1 {
            return Err(CommandError::err(
                "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            ));
        }
        if by == By::Lex && with_scores {
            let message = "syntax error, WITHSCORES not supported in combination with BYLEX";
            return Err(CommandError::err(message));
        }
        // A negative offset skips everything, and a negative limit is none.
        let [offset, limit] = [if by == By::Rank { 0 } else { offset }, limit]
            .map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        Ok(Self { bounds: Bounds::parse(by, texts, from)?, from, offset, limit, with_scores })
    }

    fn run<'s>(
        &self,
        set: &'s SortedSet,
    ) -> impl ExactSizeIterator<Item = (&'s [u8], f64)> + use<'s> {
        let ranks = self.bounds.ranks(set);
        let skipped = self.offset.min(ranks.len());
        let count = self.limit.min(ranks.len() - skipped);
        let start = match self.from {
            End::Front => ranks.start + skipped,
            End::Back => ranks.end - skipped - count,
        };
        self.from.walk(set.range(start..start + count))
    }
}

pub fn list(cx: &mut Context, args: &mut Args, fixed: Option<(By, End)>) -> Outcome {
    let (key, query) = (args.bytes()?, RangeQuery::parse(args, fixed)?);
    match cx.db.get(key)? {
        Some(set) => reply_members(&mut cx.reply, query.run(set), query.with_scores),
        None => cx.reply.array(0),
    }
    Ok(())
}

pub fn store_range(cx: &mut Context, args: &mut Args) -> Outcome {
    let (target, source, query) = (args.bytes()?, args.bytes()?, RangeQuery::parse(args, None)?);
    let result: SortedSet = cx.db.get(source)?.into_iter().flat_map(|set| query.run(set)).collect();
    cx.reply.integer(result.len());
    store(cx, target, result, "zrangestore");
    Ok(())
}

pub fn count(cx: &mut Context, args: &mut Args, by: By) -> Outcome {
    let key = args.bytes()?;
    let bounds = Bounds::parse(by, [args.bytes()?, args.bytes()?], End::Front)?;
    cx.reply.integer(cx.db.get(key)?.map_or(0, |set| bounds.ranks(set).len()));
    Ok(())
}

pub fn remove(cx: &mut Context, args: &mut Args, by: By) -> Outcome {
    let (key, mut removed) = (args.bytes()?, 0);
    let bounds = Bounds::parse(by, [args.bytes()?, args.bytes()?], End::Front)?;
    if let Some(mut set) = cx.db.edit::<SortedSet>(key)? {
        let ranks = bounds.ranks(&set);
        removed = ranks.len();
        if removed > 0 {
            set.remove_ranks(ranks);
            set.changed(args.command().name);
        }
    }
    cx.reply.integer(removed);
    Ok(())
}
