//! Reading single members of a sorted set.

use super::{reply_score, reply_score_or_null};
use crate::command::collection::{RandomMembers, scan};
use crate::command::prelude::*;
use crate::types::{End, SortedSet, float};

pub fn length(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.integer(cx.db.get(args.bytes()?)?.map_or(0, SortedSet::len));
    Ok(())
}

pub fn score(cx: &mut Context, args: &mut Args) -> Outcome {
    let set = cx.db.get::<SortedSet>(args.bytes()?)?;
    for member in args {
        reply_score_or_null(&mut cx.reply, set.and_then(|set| set.score(member)));
    }
    Ok(())
}

pub fn scores(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.array(args.len() - 1);
    score(cx, args)
}

pub fn rank(cx: &mut Context, args: &mut Args, from: End) -> Outcome {
    if args.len() > 3 {
        return Err(args.arity_error());
    }
    let (key, member, with_score) = (args.bytes()?, args.bytes()?, args.accept("WITHSCORE"));
    args.finish()?;
    let found = cx.db.get::<SortedSet>(key)?.and_then(|set| {
        let score = set.score(member)?;
        let rank = set.rank(member, score);
        Some((if from == End::Front { rank } else { set.len() - 1 - rank }, score))
    });
    match found {
        _ if !with_score => cx.reply.integer_or_null(found.map(|(rank, _)| rank)),
        None => cx.reply.null_array(),
        Some((rank, score)) => {
            cx.reply.array(2);
            cx.reply.integer(rank);
            reply_score(&mut cx.reply, score);
        }
    }
    Ok(())
}

pub fn random(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, request) = (args.bytes()?, RandomMembers::parse(args, Some("WITHSCORES"))?);
    let members = cx.db.get(key)?.map(SortedSet::members);
    request.reply(&mut cx.reply, &mut cx.rng, members, |reply, &score| reply_score(reply, score))
}

pub fn scan_members(cx: &mut Context, args: &mut Args) -> Outcome {
    scan(cx, args, |set: &SortedSet, cursor, options, items| {
        let mut visit = |member, score| {
            if options.matches(member) {
                items.extend([member.into(), float::format(score).into_vec().into()]);
            }
        };
        if !set.members().is_small() {
            return set
                .members()
                .scan(cursor, options.count, |member, &score| visit(member, score));
        }
        set.iter().for_each(|(member, score)| visit(member, score));
        0
    })
}
