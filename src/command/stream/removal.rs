//! `XGROUP DELCONSUMER`, which under a policy fails the consumer's entries in slices.
//!
//! The consumer must get nothing between two slices, or the next would fail that delivery too. So a
//! read or claim in its name first works on the removal, and is put off until that is done. Inside
//! `EXEC` or a script, where the budget has no limit, it finishes the removal there and then.

use super::group::edit_with_group;
use super::no_group;
use crate::client::deferred::{Awaited, Removal};
use crate::command::prelude::*;
use crate::stream::Consumer;

/// The command's saved progress. The rest is in `Context::removals`, where other clients reach it.
struct Begun;

pub fn delete_consumer(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, group, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let earlier = cx.take_progress::<Begun>().and_then(|Begun| cx.removals.remove(&cx.caller()));
    if earlier.is_none() && waits_for_removal(cx, &[key], group, consumer) {
        return Ok(());
    }
    let mut removal = earlier.unwrap_or_else(|| Removal {
        key: (cx.db.selected(), key.into()),
        member: (group.into(), consumer.into()),
        taken: 0,
        is_done: false,
    });
    if !removal.is_done {
        advance(cx, &mut removal)?;
    }
    if removal.is_done {
        cx.reply.integer(removal.taken);
    } else {
        cx.removals.insert(cx.caller(), removal);
        cx.put_off_with(Awaited::Turn, Begun);
    }
    Ok(())
}

/// Returns whether the running command is put off, because its consumer is still being removed.
#[inline]
pub(super) fn waits_for_removal(
    cx: &mut Context,
    keys: &[&[u8]],
    group: &[u8],
    consumer: &[u8],
) -> bool {
    !cx.removals.is_empty() && advance_or_put_off(cx, keys, group, consumer)
}

#[cold]
fn advance_or_put_off(cx: &mut Context, keys: &[&[u8]], group: &[u8], consumer: &[u8]) -> bool {
    let (database, member) = (cx.db.selected(), (group.into(), consumer.into()));
    let mut removals = std::mem::take(&mut cx.removals);
    let mut in_the_way = removals.values_mut().filter(|removal| {
        !removal.is_done
            && removal.member == member
            && removal.key.0 == database
            && keys.contains(&&removal.key.1[..])
    });
    // If the group has gone, each command gives its own error.
    let must_wait = in_the_way.any(|removal| advance(cx, removal).is_ok() && !removal.is_done);
    cx.removals = removals;
    if must_wait {
        cx.put_off(Awaited::Turn);
    }
    must_wait
}

/// Goes on as far as the budget allows.
fn advance(cx: &mut Context, removal: &mut Removal) -> Outcome {
    let ((_, key), (name, consumer)) = (&removal.key, &removal.member);
    let mut stream = edit_with_group(&mut cx.db, key, name)?;
    let mut group = stream.edit_group(name).ok_or_else(|| no_group(key, name))?;
    if let Some(&Consumer { owner, pending, .. }) =
        group.consumers().named(consumer).filter(|_| group.policy().is_some())
    {
        let has_none_left = group.fail_entries_of(owner, &mut cx.budget);
        let left = group.consumers().get(owner).map_or(0, |consumer| consumer.pending);
        removal.taken += pending - left;
        if !has_none_left {
            return Ok(());
        }
    }
    if let Some(pending) = group.remove_consumer(consumer) {
        removal.taken += pending;
        stream.announce("xgroup-delconsumer");
    }
    removal.is_done = true;
    Ok(())
}
