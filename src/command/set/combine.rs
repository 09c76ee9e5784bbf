//! Unions, intersections and differences of sets.

use crate::base::number::parse_integer;
use crate::collections::hash::HashSet;
use crate::command::collection::{at_least, cardinality_limit, store, take};
use crate::command::prelude::*;
use crate::keyspace::Keyspace;
use crate::types::Set;

/// Takes one or more sets, with `None` for a key that is absent.
type SetOperation = for<'a> fn(&[Option<&'a Set>]) -> Vec<&'a [u8]>;

fn sources<'a>(db: &'a Keyspace, keys: &[&[u8]]) -> Result<Vec<Option<&'a Set>>, CommandError> {
    keys.iter().map(|key| Ok(db.get(key)?)).collect()
}

pub fn union<'a>(sets: &[Option<&'a Set>]) -> Vec<&'a [u8]> {
    let (mut seen, sets) = (HashSet::default(), sets.iter().flatten());
    let members = sets.clone().flat_map(|set| set.iter());
    let mut members: Vec<_> = members.filter(|member| seen.insert(*member)).collect();
    if sets.clone().all(|set| set.is_numeric() && set.members().is_small()) {
        members.sort_by_cached_key(|member| parse_integer(member));
    }
    members
}

/// Walks the smallest set, and checks the others in order of size.
fn common_members<'a>(sets: &[Option<&'a Set>]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let mut sets: Vec<&Set> = sets.iter().copied().collect::<Option<_>>().unwrap_or_default();
    sets.sort_by_key(|set| set.len());
    let candidates = sets.first().copied().into_iter().flat_map(Set::iter);
    candidates.filter(move |member| sets[1..].iter().all(|set| set.contains(member)))
}

pub fn intersection<'a>(sets: &[Option<&'a Set>]) -> Vec<&'a [u8]> {
    common_members(sets).collect()
}

pub fn difference<'a>(sets: &[Option<&'a Set>]) -> Vec<&'a [u8]> {
    let [Some(first), others @ ..] = sets else { return Vec::new() };
    // Collecting the smaller sets, and only probing the larger, keeps the work linear.
    let (small, large): (Vec<&Set>, _) =
        others.iter().flatten().partition(|set| set.len() < first.len());
    let excluded: HashSet<&[u8]> = small.into_iter().flat_map(Set::iter).collect();
    let members = first.iter().filter(|member| !excluded.contains(member));
    members.filter(|member| !large.iter().any(|set| set.contains(member))).collect()
}

pub fn reply_result(cx: &mut Context, args: &mut Args, operation: SetOperation) -> Outcome {
    let members = operation(&sources(&cx.db, args.rest())?);
    cx.reply.set(members.len());
    members.into_iter().for_each(|member| cx.reply.bulk(member));
    Ok(())
}

pub fn store_result(cx: &mut Context, args: &mut Args, operation: SetOperation) -> Outcome {
    let target = args.bytes()?;
    let set: Set = operation(&sources(&cx.db, args.rest())?).into_iter().collect();
    cx.reply.integer(set.len());
    store(cx, target, set, args.command().name);
    Ok(())
}

pub fn count_intersection(cx: &mut Context, args: &mut Args) -> Outcome {
    let count = at_least(1, args.bytes()?, "ERR numkeys should be greater than 0")?;
    let too_few = CommandError::fixed("ERR Number of keys can't be greater than number of args");
    let (keys, limit) = (take(args, count).ok_or(too_few)?, cardinality_limit(args)?);
    cx.reply.integer(common_members(&sources(&cx.db, keys)?).take(limit).count());
    Ok(())
}
