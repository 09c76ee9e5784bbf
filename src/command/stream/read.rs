//! `XREAD` and `XREADGROUP`.

use smallvec::SmallVec;

use super::read_request::ReadRequest;
use super::removal::waits_for_removal;
use super::{as_consumer, no_key_or_group, parse, write};
use crate::base::time::UnixMs;
use crate::client::blocking::Wait;
use crate::collections::table::Name;
use crate::command::prelude::*;
use crate::keyspace::Kind;
use crate::resp::{OwnedRequest, Reply};
use crate::stream::{
    ActiveConsumer, Cursor, Entries, Entry, GroupEditor, ReadLimits, Stream, StreamId,
};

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
        let mut read = Ok(0);
        served += usize::from(write_stream(&mut cx.reply, key, request.count, |reply| {
            read =
                entries?.read_after(after).visit(request.count, |entry| write::entry(reply, entry));
            read.clone().ok().filter(|&count| count > 0)
        }));
        read?;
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
        b"+" => {
            let last = entries.map_or(Ok(None), Entries::last_live_id)?;
            last.and_then(StreamId::previous).unwrap_or_default()
        }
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
    let request = ReadRequest::parse(args, true, now)?;
    let (group, consumer) =
        request.member.ok_or(CommandError::fixed("ERR Missing GROUP option for XREADGROUP"))?;
    if waits_for_removal(cx, request.keys, group, consumer) {
        return Ok(());
    }
    // In Redis, a history read turns CLAIM off for the keys that follow it too.
    let claiming =
        request.claim.map_or(0, |_| request.ids.iter().take_while(|id| **id == b">").count());
    let claim_at = |at: usize| request.claim.filter(|_| at < claiming);
    // A stream with a last retry is read first. Behind a busy stream, it would never be alone.
    let mut first = None;
    for (at, (key, id)) in request.keys.iter().zip(request.ids).enumerate() {
        let found =
            cx.db.get::<Stream>(key)?.and_then(|stream| Some((stream, stream.group(group)?)));
        let (stream, found) =
            found.ok_or_else(|| no_key_or_group(key, group, " in XREADGROUP with GROUP option"))?;
        if request.no_ack && found.is_ordered() {
            return Err(CommandError::err(
                "NOACK cannot be used in a group whose policy has ORDERBY",
            ));
        }
        if history_start(id)?.is_none()
            && at > 0
            && first.is_none()
            && found.has_last_retry_due(stream.entries(), claim_at(at), now)
        {
            first = Some(at);
        }
    }
    let (mut served, mut retry_at) = (0, None);
    let mut limits = ReadLimits::new(&mut cx.budget);
    let open = cx.reply.open(streams, request.keys.len());
    for at in first.into_iter().chain((0..request.keys.len()).filter(|&at| Some(at) != first)) {
        let (key, history, claim) =
            (request.keys[at], history_start(request.ids[at])?, claim_at(at));
        as_consumer(&mut cx.db, [key, group, consumer], |group, consumer| {
            let limits = &mut limits;
            let read = |reply: &mut Reply| match history {
                Some(after) => read_history(reply, group, consumer, after, request.count, limits),
                None => read_new(reply, group, consumer, &request, claim, limits),
            };
            served += usize::from(write_stream(&mut cx.reply, key, request.count, read));
            if let (0, Some(min_idle), Some(_)) = (served, claim, request.block) {
                retry_at = retry_at.into_iter().chain(group.next_claimable(min_idle, now)).min();
            }
        })?;
        if limits.must_restart {
            // The next try counts the hits again.
            cx.db.counters.hits.update(|hits| hits - request.keys.len() as u64);
            cx.put_off_read(key);
            return Ok(());
        }
        if let Some(error) = limits.failure.take().filter(|_| !limits.has_entries()) {
            return Err(error.into());
        }
        if Some(at) == first && served > 0 {
            limits.close();
        }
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

/// An empty list would say that the history has ended, so a stream that has to wait gets none.
fn read_history(
    reply: &mut Reply,
    group: &mut GroupEditor,
    consumer: ActiveConsumer,
    after: StreamId,
    count: usize,
    limits: &mut ReadLimits,
) -> Option<usize> {
    limits.has_withheld = false;
    let read = group.read_history(consumer, after, count, limits, |id, entry| match entry {
        Some(entry) => write::entry(reply, entry),
        None => {
            reply.array(2);
            write::id(reply, id);
            reply.null_array();
        }
    });
    (read > 0 || !limits.has_withheld).then_some(read)
}

#[inline]
fn read_new(
    reply: &mut Reply,
    group: &mut GroupEditor,
    consumer: ActiveConsumer,
    request: &ReadRequest,
    claim: Option<u64>,
    limits: &mut ReadLimits,
) -> Option<usize> {
    let room =
        |limits: &ReadLimits, used| if limits.is_closed() { 0 } else { request.count - used };
    let (count, track) = (room(limits, 0), !request.no_ack);
    let Some(min_idle) = claim else {
        let read =
            group.read_new(consumer, count, track, limits, |entry| write::entry(reply, entry));
        return (read > 0).then_some(read);
    };
    let mut write = |entry: Entry, idle: u64, deliveries: u64| {
        reply.array(4);
        write::entry_parts(reply, entry);
        reply.integer(idle);
        reply.integer(deliveries);
    };
    let claimed = group.claim_idlest(consumer, min_idle, count, limits, &mut write);
    let count = room(limits, claimed);
    let read = claimed + group.read_new(consumer, count, track, limits, |entry| write(entry, 0, 0));
    (read > 0).then_some(read)
}
