//! The expiry of a hash's fields.

use super::ChangedFields;
use super::fields_clause::{ExpireRequest, GetOrSetRequest, trailing_fields};
use super::read::{live_hash, value_of};
use crate::base::budget::cost;
use crate::base::limits::FIELD_EXPIRIES_PER_STEP;
use crate::base::time::UnixMs;
use crate::command::lifetime::Unit;
use crate::command::prelude::*;
use crate::keyspace::{Edit, Keyspace};
use crate::types::{Field, Hash};

// The reply codes for one field.
const NO_FIELD: i64 = -2;
const NO_EXPIRY: i64 = -1;
const CONDITION_NOT_MET: i64 = 0;
const CHANGED: i64 = 1;
const REMOVED: i64 = 2;

/// Fields with an earlier expiry than this are gone. It is 0 while expiry is suspended.
pub fn expiry_cutoff(db: &Keyspace) -> UnixMs {
    if db.has_passed(0) { db.now() } else { 0 }
}

fn remove_expired(cx: &mut Context, key: &[u8], limit: usize) {
    let now = expiry_cutoff(&cx.db);
    let Ok(Some(mut hash)) = cx.db.edit::<Hash>(key) else { return };
    let removed = hash.remove_expired(now, limit);
    cx.budget.spend(removed.len() * cost::INDEX);
    if !removed.is_empty() {
        hash.changed_fields("hexpired", &removed);
        cx.stats.totals.expired_fields += removed.len() as u64;
    }
}

/// Removes some of the fields that have expired.
pub fn on_alarm(cx: &mut Context, key: &[u8]) {
    remove_expired(cx, key, FIELD_EXPIRIES_PER_STEP);
}

/// Takes a write command's key. Timers do not run during a busy script, so this removes the key's
/// expired fields instead.
#[inline]
pub fn key_to_write<'a>(cx: &mut Context, args: &mut Args<'a>) -> Result<&'a [u8], CommandError> {
    let key = args.bytes()?;
    if cx.busy.is_some() && cx.db.due_alarm(key).is_some() {
        remove_expired(cx, key, usize::MAX);
        cx.db.remove_emptied_keys();
    }
    Ok(key)
}

/// What a command does to the expiry of each of its fields.
#[derive(Clone, Copy)]
enum ExpiryAction {
    Persist,
    ExpireAt(UnixMs),
    Remove,
}

impl ExpiryAction {
    fn at(db: &Keyspace, time: i64) -> Self {
        if db.has_passed(time) { Self::Remove } else { Self::ExpireAt(time as UnixMs) }
    }

    /// Returns the reply code for the field.
    fn apply(self, hash: &mut Edit<Hash>, name: &[u8]) -> i64 {
        match self {
            _ if hash.get(name).is_none() => NO_FIELD,
            Self::Persist if hash.set_expiry(name, None) => CHANGED,
            Self::Persist => NO_EXPIRY,
            Self::ExpireAt(time) => {
                hash.set_expiry(name, Some(time));
                CHANGED
            }
            Self::Remove => {
                hash.remove(name);
                REMOVED
            }
        }
    }

    fn event(self) -> &'static str {
        match self {
            Self::Persist => "hpersist",
            Self::ExpireAt(_) => "hexpire",
            Self::Remove => "hdel",
        }
    }
}

/// Applies `action` to each field whose current expiry is `allowed`, and replies with a code for
/// each.
fn change_each(
    cx: &mut Context,
    key: &[u8],
    names: &[&[u8]],
    action: ExpiryAction,
    allowed: impl Fn(Option<UnixMs>) -> bool,
) -> Outcome {
    cx.reply.array(names.len());
    let Some(mut hash) = cx.db.edit::<Hash>(key)? else {
        names.iter().for_each(|_| cx.reply.integer(NO_FIELD));
        return Ok(());
    };
    let mut changed = ChangedFields::new();
    for name in names {
        let is_refused = hash.get(name).is_some_and(|field| !allowed(field.expires_at()));
        let code = if is_refused { CONDITION_NOT_MET } else { action.apply(&mut hash, name) };
        changed.extend((code >= CHANGED).then_some(*name));
        cx.reply.integer(code);
    }
    if !changed.is_empty() {
        hash.changed_fields(action.event(), changed);
    }
    Ok(())
}

pub fn set(cx: &mut Context, args: &mut Args, unit: Unit) -> Outcome {
    let key = key_to_write(cx, args)?;
    cx.db.inspect::<Hash>(key)?;
    let request = ExpireRequest::parse(cx, args, unit)?;
    let action = ExpiryAction::at(&cx.db, request.time);
    change_each(cx, key, request.names, action, |present| request.allows(present))
}

pub fn persist(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = key_to_write(cx, args)?;
    cx.db.inspect::<Hash>(key)?;
    change_each(cx, key, trailing_fields(args)?, ExpiryAction::Persist, |_| true)
}

pub fn get(cx: &mut Context, args: &mut Args, unit: Unit) -> Outcome {
    let hash = live_hash(&cx.db, args.bytes()?)?.unwrap_or_default();
    let names = trailing_fields(args)?;
    cx.reply.array(names.len());
    for name in names {
        match hash.get(name).map(Field::expires_at) {
            None => cx.reply.integer(NO_FIELD),
            Some(None) => cx.reply.integer(NO_EXPIRY),
            Some(Some(time)) => cx.reply.integer(unit.to_amount(cx.db.now(), time)),
        }
    }
    Ok(())
}

pub fn get_and_expire(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = key_to_write(cx, args)?;
    cx.db.inspect::<Hash>(key)?;
    let request = GetOrSetRequest::parse(cx, args, false)?;
    let action = request.time.map(|time| ExpiryAction::at(&cx.db, time));
    let action = action.or(request.has_flag.then_some(ExpiryAction::Persist));
    cx.reply.array(request.words.len());
    let Some(mut hash) = cx.db.edit::<Hash>(key)? else {
        request.words.iter().for_each(|_| cx.reply.null());
        return Ok(());
    };
    let mut changed = ChangedFields::new();
    for name in request.words {
        cx.reply.bulk_or_null(value_of(Some(&hash), name));
        if action.is_some_and(|action| action.apply(&mut hash, name) >= CHANGED) {
            changed.push(name);
        }
    }
    if let Some(action) = action.filter(|_| !changed.is_empty()) {
        hash.changed_fields(action.event(), changed);
    }
    Ok(())
}

pub fn set_and_expire(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = key_to_write(cx, args)?;
    let request = GetOrSetRequest::parse(cx, args, true)?;
    let (pairs, present) = (request.words.as_chunks().0, cx.db.inspect::<Hash>(key)?);
    let allowed = request.must_exist.is_none_or(|must_exist| {
        pairs.iter().all(|[name, _]| value_of(present, name).is_some() == must_exist)
    });
    cx.reply.flag(allowed);
    if !allowed {
        return Ok(());
    }
    let action = request.time.map(|time| ExpiryAction::at(&cx.db, time));
    let mut hash = cx.db.edit_or_create::<Hash>(key)?;
    for [name, value] in pairs {
        if request.has_flag || action.is_some() {
            hash.put(name, value);
        } else {
            hash.overwrite(name, value);
        }
        if let Some(action) = action {
            action.apply(&mut hash, name);
        }
    }
    for event in ["hset"].into_iter().chain(action.map(ExpiryAction::event)) {
        hash.changed_fields(event, pairs.iter().map(|[name, _]| name));
    }
    Ok(())
}
