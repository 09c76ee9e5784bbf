//! `XRILL.POLICY`.

use super::options::{number, once, text, unknown};
use crate::command::prelude::*;
use crate::command::stream::{find_group, no_key_or_group};
use crate::resp::Reply;
use crate::stream::{Backoff, DeadLetter, Policy, Stream};

/// Where the options of `SET` start.
const FIRST_OPTION: usize = 4;

pub fn set(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, group) = (args.bytes()?, args.bytes()?);
    let policy = parse(args, key)?;
    store(cx, key, group, Some(policy))
}

pub fn clear(cx: &mut Context, args: &mut Args) -> Outcome {
    store(cx, args.bytes()?, args.bytes()?, None)
}

fn store(cx: &mut Context, key: &[u8], group: &[u8], policy: Option<Policy>) -> Outcome {
    let (now, missing) = (cx.db.now(), || no_key_or_group(key, group, ""));
    let mut stream = cx.db.edit::<Stream>(key)?.ok_or_else(missing)?;
    stream.edit_group(group).ok_or_else(missing)?.set_policy(policy, now);
    cx.reply.ok();
    Ok(())
}

pub fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    let (_, group) = find_group(&cx.db, args.bytes()?, args.bytes()?)?;
    write(&mut cx.reply, group.policy().unwrap_or(&Policy::default()));
    Ok(())
}

fn write(reply: &mut Reply, policy: &Policy) {
    let (open, dead) = (reply.open(Reply::map, 0), policy.dead_letter.as_ref());
    let written = [
        policy.order_by.as_ref().map(|field| reply.field("orderby").bulk(field)),
        policy.ack_wait.map(|wait| reply.field("ackwait").integer(wait)),
        policy.backoff.map(|backoff| {
            reply.field("backoff").array(2);
            reply.integer(backoff.first);
            reply.integer(backoff.max);
        }),
        dead.map(|dead| reply.field("maxdeliveries").integer(dead.max_deliveries)),
        dead.map(|dead| reply.field("deadletter").bulk(&dead.key)),
        policy.not_before.as_ref().map(|field| reply.field("notbefore").bulk(field)),
        policy.max_pending.map(|count| reply.field("maxpending").integer(count)),
        policy.consumer_ttl.map(|ttl| reply.field("consumerttl").integer(ttl)),
    ];
    reply.close(open, written.iter().flatten().count());
}

fn parse(args: &mut Args, key: &[u8]) -> Result<Policy, CommandError> {
    let (mut policy, mut limit, mut target) = (Policy::default(), None, None);
    while let Some(word) = args.next() {
        match &*keyword(word) {
            b"ORDERBY" => once(&mut policy.order_by, word, text(args, "ORDERBY")?.into()),
            b"ACKWAIT" => once(&mut policy.ack_wait, word, number(args, "ACKWAIT", 1)?),
            b"BACKOFF" => once(&mut policy.backoff, word, parse_backoff(args)?),
            b"MAXDELIVERIES" => once(&mut limit, word, number(args, "MAXDELIVERIES", 1)?),
            b"DEADLETTER" => once(&mut target, word, text(args, "DEADLETTER")?),
            b"NOTBEFORE" => once(&mut policy.not_before, word, text(args, "NOTBEFORE")?.into()),
            b"MAXPENDING" => once(&mut policy.max_pending, word, number(args, "MAXPENDING", 1)?),
            b"CONSUMERTTL" => once(&mut policy.consumer_ttl, word, number(args, "CONSUMERTTL", 1)?),
            _ => Err(unknown(word)),
        }?;
    }
    policy.dead_letter = match (limit, target) {
        (None, None) => None,
        (Some(_), None) => return Err(CommandError::err("MAXDELIVERIES needs DEADLETTER")),
        (None, Some(_)) => return Err(CommandError::err("DEADLETTER needs MAXDELIVERIES")),
        (_, Some(target)) if target == key => {
            return Err(CommandError::err("DEADLETTER cannot be the stream itself"));
        }
        (Some(max_deliveries), Some(key)) => Some(DeadLetter { max_deliveries, key: key.into() }),
    };
    Ok(policy)
}

fn parse_backoff(args: &mut Args) -> Result<Backoff, CommandError> {
    let (first, max) = (number(args, "BACKOFF", 0)?, number(args, "BACKOFF", 0)?);
    if first > max {
        return Err(CommandError::err("BACKOFF's first delay cannot be above its maximum"));
    }
    Ok(Backoff { first, max })
}

/// The dead-letter key's place in a request that [`parse`] accepts.
pub fn find_dead_letter_key(argv: &[&[u8]]) -> Option<usize> {
    let mut at = FIRST_OPTION;
    while let [option, _, ..] = argv.get(at..)? {
        at += match &*keyword(option) {
            b"DEADLETTER" => return Some(at + 1),
            b"BACKOFF" => 3,
            _ => 2,
        };
    }
    None
}
