//! The commands on the members of one set.

use crate::command::collection::{RandomMembers, pop_count, scan};
use crate::command::prelude::*;
use crate::types::{Blob, Set};

fn add_all<'a>(
    cx: &mut Context,
    key: &[u8],
    members: impl IntoIterator<Item = &'a [u8]>,
) -> Result<usize, CommandError> {
    let mut set = cx.db.edit_or_create::<Set>(key)?;
    let added = members.into_iter().filter(|member| set.add(member)).count();
    if added > 0 {
        set.changed("sadd");
    }
    Ok(added)
}

fn remove_all(
    cx: &mut Context,
    key: &[u8],
    members: impl IntoIterator<Item: AsRef<[u8]>>,
    event: &'static str,
) -> Result<usize, CommandError> {
    let Some(mut set) = cx.db.edit::<Set>(key)? else { return Ok(0) };
    let removed = members.into_iter().filter(|member| set.remove(member.as_ref())).count();
    if removed > 0 {
        set.changed(event);
    }
    Ok(removed)
}

pub fn add(cx: &mut Context, args: &mut Args) -> Outcome {
    add_all(cx, args.bytes()?, args).map(|added| cx.reply.integer(added))
}

pub fn remove(cx: &mut Context, args: &mut Args) -> Outcome {
    remove_all(cx, args.bytes()?, args, "srem").map(|removed| cx.reply.integer(removed))
}

pub fn transfer(cx: &mut Context, args: &mut Args) -> Outcome {
    let (source, target, member) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let mut moves = false;
    if let Some(set) = cx.db.inspect::<Set>(source)? {
        cx.db.inspect::<Set>(target)?;
        moves = set.contains(member);
    }
    if moves && source != target {
        remove_all(cx, source, [member], "srem")?;
        // An emptied source is reported gone before the target gains the member.
        cx.db.remove_emptied_keys();
        add_all(cx, target, [member])?;
    }
    cx.reply.flag(moves);
    Ok(())
}

pub fn pop(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, count) = (args.bytes()?, pop_count(args)?);
    let set = cx.db.inspect::<Set>(key)?;
    let sample = set.map(|set| set.members().sample(count.unwrap_or(1), &mut cx.rng));
    let taken: Vec<Blob> = sample.into_iter().flatten().map(|(member, ())| member.into()).collect();
    if count.is_some() {
        cx.reply.set(taken.len());
        taken.iter().for_each(|member| cx.reply.bulk(member));
    } else {
        cx.reply.bulk_or_null(taken.first());
    }
    remove_all(cx, key, taken, "spop").map(drop)
}

pub fn length(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.integer(cx.db.get(args.bytes()?)?.map_or(0, Set::len));
    Ok(())
}

pub fn contains(cx: &mut Context, args: &mut Args) -> Outcome {
    let set = cx.db.get::<Set>(args.bytes()?)?;
    args.for_each(|member| cx.reply.flag(set.is_some_and(|set| set.contains(member))));
    Ok(())
}

pub fn contains_each(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.array(args.len() - 1);
    contains(cx, args)
}

pub fn list(cx: &mut Context, args: &mut Args) -> Outcome {
    let set = cx.db.get::<Set>(args.bytes()?)?;
    cx.reply.set(set.map_or(0, Set::len));
    set.into_iter().flat_map(Set::iter).for_each(|member| cx.reply.bulk(member));
    Ok(())
}

pub fn random(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, request) = (args.bytes()?, RandomMembers::parse(args, None)?);
    request.reply(&mut cx.reply, &mut cx.rng, cx.db.get(key)?.map(Set::members), |_, ()| {})
}

pub fn scan_members(cx: &mut Context, args: &mut Args) -> Outcome {
    scan(cx, args, |set: &Set, cursor, options, items| {
        set.members().scan(cursor, options.count, |member, ()| {
            items.extend(options.matches(member).then_some(member.into()));
        })
    })
}
