//! Reading hashes.

use std::borrow::Cow;

use super::expiry::expiry_cutoff;
use crate::base::effect::edit_detached;
use crate::command::collection::{RandomMembers, scan};
use crate::command::prelude::*;
use crate::keyspace::Keyspace;
use crate::types::{Field, Hash};

/// The alarm removes expired fields before a command sees them, unless timers have stopped, as they
/// do while the log cannot be written. A read then gets a copy without those fields.
#[inline]
pub fn live_hash<'a>(db: &'a Keyspace, key: &[u8]) -> Result<Option<Cow<'a, Hash>>, CommandError> {
    let Some(hash) = db.get::<Hash>(key)? else { return Ok(None) };
    let mut hash = Cow::Borrowed(hash);
    if hash.first_expiry().is_some_and(|time| time < expiry_cutoff(db)) {
        edit_detached(hash.to_mut(), |copy| copy.remove_expired(expiry_cutoff(db), usize::MAX));
    }
    Ok(Some(hash))
}

#[inline]
pub fn value_of<'a>(hash: Option<&'a Hash>, name: &[u8]) -> Option<&'a [u8]> {
    Some(&hash?.get(name)?.value)
}

pub fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    let hash = live_hash(&cx.db, args.bytes()?)?;
    cx.reply.bulk_or_null(value_of(hash.as_deref(), args.bytes()?));
    Ok(())
}

pub fn get_many(cx: &mut Context, args: &mut Args) -> Outcome {
    let hash = live_hash(&cx.db, args.bytes()?)?;
    cx.reply.array(args.len());
    args.for_each(|name| cx.reply.bulk_or_null(value_of(hash.as_deref(), name)));
    Ok(())
}

pub fn exists(cx: &mut Context, args: &mut Args) -> Outcome {
    let hash = live_hash(&cx.db, args.bytes()?)?;
    cx.reply.flag(value_of(hash.as_deref(), args.bytes()?).is_some());
    Ok(())
}

pub fn value_length(cx: &mut Context, args: &mut Args) -> Outcome {
    let hash = live_hash(&cx.db, args.bytes()?)?;
    cx.reply.integer(value_of(hash.as_deref(), args.bytes()?).map_or(0, <[u8]>::len));
    Ok(())
}

pub fn length(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.integer(live_hash(&cx.db, args.bytes()?)?.map_or(0, |hash| hash.len()));
    Ok(())
}

pub fn get_all(cx: &mut Context, args: &mut Args) -> Outcome {
    let hash = live_hash(&cx.db, args.bytes()?)?.unwrap_or_default();
    cx.reply.map(hash.len());
    for (name, value, _) in hash.iter() {
        cx.reply.bulk(name);
        cx.reply.bulk(value);
    }
    Ok(())
}

pub fn names(cx: &mut Context, args: &mut Args) -> Outcome {
    let hash = live_hash(&cx.db, args.bytes()?)?.unwrap_or_default();
    cx.reply.array(hash.len());
    hash.iter().for_each(|(name, ..)| cx.reply.bulk(name));
    Ok(())
}

pub fn values(cx: &mut Context, args: &mut Args) -> Outcome {
    let hash = live_hash(&cx.db, args.bytes()?)?.unwrap_or_default();
    cx.reply.array(hash.len());
    hash.iter().for_each(|(_, value, _)| cx.reply.bulk(value));
    Ok(())
}

pub fn random(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, request) = (args.bytes()?, RandomMembers::parse(args, Some("WITHVALUES"))?);
    let hash = live_hash(&cx.db, key)?.filter(|hash| hash.len() > 0);
    let fields = hash.as_deref().map(Hash::members);
    request.reply(&mut cx.reply, &mut cx.rng, fields, |reply, field| reply.bulk(&field.value))
}

pub fn scan_fields(cx: &mut Context, args: &mut Args) -> Outcome {
    let expiry_cutoff = expiry_cutoff(&cx.db);
    scan(cx, args, |hash: &Hash, cursor, options, items| {
        hash.members().scan(cursor, options.count, |name, field: &Field| {
            if field.is_live(expiry_cutoff) && options.matches(name) {
                items.push(name.into());
                items.extend((!options.without_values).then(|| (*field.value).into()));
            }
        })
    })
}
