//! `XREAD` and `XREADGROUP`.

use smallvec::SmallVec;

use super::read_request::ReadRequest;
use super::{as_consumer, no_key_or_group, parse, write};
use crate::base::time::UnixMs;
use crate::client::blocking::Wait;
use crate::collections::table::Name;
use crate::command::prelude::*;
use crate::keyspace::Kind;
use crate::resp::{OwnedRequest, Reply};
use crate::stream::{ActiveConsumer, Entries, Entry, GroupEditor, Stream, StreamId};

/// The reply's streams: a map in RESP3, and an array of pairs in RESP2.
fn streams(reply: &mut Reply, count: usize) {
    if reply.is_resp3() { reply.map(count) } else { reply.array(count) }
}

/// Writes one stream's part of the reply, unless `entries` returns `None` in place of a count.
#[inline]
fn write_stream(
    reply: &mut Reply,
    key: &[u8],
    count: usize,
    entries: impl FnOnce(&mut Reply) -> Option<usize>,
) -> bool {
    let start = reply.bytes.len();
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key);
    let open = reply.open(Reply::array, write::likely_length(count));
    let written = entries(reply);
    match written {
        Some(length) => reply.close(open, length),
        None => reply.bytes.truncate(start),
    }
    written.is_some()
}

impl ReadRequest<'_> {
    /// Blocks if the request says so and the caller may, and otherwise answers that there is nothing.
    fn wait(
        &self,
        cx: &mut Context,
        retry_at: Option<UnixMs>,
        request: impl FnOnce() -> OwnedRequest,
    ) {
        let Some(timeout) = self.block.filter(|_| cx.may_block()) else {
            return cx.reply.null_array();
        };
        let competes = self.member.filter(|_| self.claim.is_none());
        cx.block(Wait {
            keys: self.keys.iter().map(|key| Name::from_slice(key)).collect(),
            kind: Kind::Stream,
            wakes_when_gone: self.member.is_some(),
            class: competes.map(|(group, _)| Name::from_slice(group)),
            member: self.member.map(|(group, consumer)| (group.into(), consumer.into())),
            timeout_ms: (timeout > 0).then_some(timeout),
            retry_at,
            request: request(),
        });
    }
}

pub fn xread(cx: &mut Context, args: &mut Args) -> Outcome {
    let argv = args.argv();
    let request = ReadRequest::parse(args, false, cx.db.now())?;
    let (mut starts, mut served) = (SmallVec::<[StreamId; 4]>::new(), 0);
    let open = cx.reply.open(streams, request.keys.len());
    for (key, id) in request.keys.iter().zip(request.ids) {
        let entries = cx.db.get::<Stream>(key)?.map(Stream::entries);
        let after = plain_start(id, entries)?;
        starts.push(after);
        served += usize::from(write_stream(&mut cx.reply, key, request.count, |reply| {
            let entries = entries?.forward_after(after).take(request.count);
            Some(entries.map(|entry| write::entry(reply, entry)).count()).filter(|&count| count > 0)
        }));
    }
    if served > 0 {
        cx.reply.close(open, served);
        return Ok(());
    }
    cx.reply.abandon(open);
    request.wait(cx, None, || {
        let ids = request.ids.iter().zip(&starts).map(|(&id, start)| match id {
            b"$" => start.to_string().into_bytes(),
            _ => id.to_vec(),
        });
        let ids: Vec<_> = ids.collect();
        let others = &argv[..argv.len() - ids.len()];
        others.iter().copied().chain(ids.iter().map(Vec::as_slice)).collect()
    });
    Ok(())
}

/// The ID after which `XREAD` starts.
fn plain_start(id: &[u8], entries: Option<&Entries>) -> Result<StreamId, CommandError> {
    Ok(match id {
        b"$" => entries.map(Entries::last_id).unwrap_or_default(),
        b"+" => entries.and_then(|entries| entries.last()?.id.previous()).unwrap_or_default(),
        b">" => {
            return Err(CommandError::err(
                "The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
            ));
        }
        _ => parse::id(id)?,
    })
}

pub fn xreadgroup(cx: &mut Context, args: &mut Args) -> Outcome {
    let (now, argv) = (cx.db.now(), args.argv());
    let mut request = ReadRequest::parse(args, true, now)?;
    let (group, consumer) =
        request.member.ok_or(CommandError::fixed("ERR Missing GROUP option for XREADGROUP"))?;
    for (key, id) in request.keys.iter().zip(request.ids) {
        let found = cx.db.get::<Stream>(key)?.and_then(|stream| stream.group(group));
        let found =
            found.ok_or_else(|| no_key_or_group(key, group, " in XREADGROUP with GROUP option"))?;
        if request.no_ack && found.is_ordered() {
            return Err(CommandError::err(
                "NOACK cannot be used in a group whose policy has ORDERBY",
            ));
        }
        history_start(id)?;
    }
    let (mut served, mut retry_at) = (0, None);
    let open = cx.reply.open(streams, request.keys.len());
    for (&key, id) in request.keys.iter().zip(request.ids) {
        let history = history_start(id)?;
        // In Redis, a history read turns CLAIM off for the keys that follow it too.
        request.claim = request.claim.filter(|_| history.is_none());
        as_consumer(&mut cx.db, [key, group, consumer], |group, consumer| {
            served +=
                usize::from(write_stream(
                    &mut cx.reply,
                    key,
                    request.count,
                    |reply| match history {
                        Some(after) => {
                            Some(read_history(reply, group, consumer, after, request.count))
                        }
                        None => Some(read_new(reply, group, consumer, &request))
                            .filter(|&count| count > 0),
                    },
                ));
            if let (0, Some(min_idle), Some(_)) = (served, request.claim, request.block) {
                retry_at = retry_at.into_iter().chain(group.next_claimable(min_idle, now)).min();
            }
        })?;
    }
    if served > 0 {
        cx.reply.close(open, served);
    } else {
        cx.reply.abandon(open);
        request.wait(cx, retry_at, || argv.iter().collect());
    }
    Ok(())
}

/// The ID after which a history read starts, or `None` for `>`.
#[inline]
fn history_start(id: &[u8]) -> Result<Option<StreamId>, CommandError> {
    let sign = match id {
        b">" => return Ok(None),
        b"$" => '$',
        b"+" => '+',
        _ => return parse::id(id).map(Some),
    };
    Err(CommandError::err(format_args!(
        "The {sign} ID is meaningless in the context of XREADGROUP: you want to read the history of \
         this consumer by specifying a proper ID, or use the > ID to get new messages. The {sign} ID \
         would just return an empty result set."
    )))
}

fn read_history(
    reply: &mut Reply,
    group: &mut GroupEditor,
    consumer: ActiveConsumer,
    after: StreamId,
    count: usize,
) -> usize {
    group.read_history(consumer, after, count, |id, entry| match entry {
        Some(entry) => write::entry(reply, entry),
        None => {
            reply.array(2);
            write::id(reply, id);
            reply.null_array();
        }
    })
}

#[inline]
fn read_new(
    reply: &mut Reply,
    group: &mut GroupEditor,
    consumer: ActiveConsumer,
    request: &ReadRequest,
) -> usize {
    let (count, track) = (request.count, !request.no_ack);
    let Some(min_idle) = request.claim else {
        return group.read_new(consumer, count, track, |entry| write::entry(reply, entry));
    };
    let mut write = |entry: Entry, idle: u64, deliveries: u64| {
        reply.array(4);
        write::entry_parts(reply, entry);
        reply.integer(idle);
        reply.integer(deliveries);
    };
    let claimed = group.claim_idlest(consumer, min_idle, count, &mut write);
    claimed + group.read_new(consumer, count - claimed, track, |entry| write(entry, 0, 0))
}
