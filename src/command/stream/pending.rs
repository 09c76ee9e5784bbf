//! `XPENDING`.

use super::{find_group, parse, write};
use crate::base::time::UnixMs;
use crate::command::prelude::*;
use crate::resp::Reply;
use crate::stream::{Group, Pending, StreamId};

struct Listing<'a> {
    min_idle: u64,
    start: StreamId,
    end: StreamId,
    count: usize,
    consumer: Option<&'a [u8]>,
}

pub fn xpending(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let listing = match args.len() {
        0 => None,
        3..=6 => Some(Listing::parse(args)?),
        _ => return Err(CommandError::SYNTAX),
    };
    let (_, group) = find_group(&cx.db, key, name)?;
    let (reply, now) = (&mut cx.reply, cx.db.now());
    let Some(listing) = listing else {
        write_summary(reply, group);
        return Ok(());
    };
    match listing.consumer.map(|name| group.consumers().named(name)) {
        None => listing.write(reply, group, group.pel().iter_from(listing.start), now),
        Some(Some(consumer)) => {
            listing.write(reply, group, group.pending_of(consumer, listing.start), now)
        }
        Some(None) => reply.array(0),
    }
    Ok(())
}

fn write_summary(reply: &mut Reply, group: &Group) {
    reply.array(4);
    reply.integer(group.pel().len());
    let (Some(first), Some(last)) = (group.pel().first(), group.pel().last()) else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    write::id(reply, first.id);
    write::id(reply, last.id);
    let busy = group.consumers().iter().filter(|consumer| consumer.pending > 0);
    write::list(reply, busy, usize::MAX, |reply, consumer| {
        reply.array(2);
        reply.bulk(&consumer.name);
        reply.bulk_integer(consumer.pending);
    });
}

impl<'a> Listing<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let min_idle = if args.accept("IDLE") { parse::clamped(args.integer()?) } else { 0 };
        let (start, end, count) =
            (args.bytes()?, args.bytes()?, parse::clamped(args.integer()?) as usize);
        let (start, end) = (parse::range_start(start)?, parse::range_end(end)?);
        Ok(Self { min_idle, start, end, count, consumer: args.next() })
    }

    fn write(
        &self,
        reply: &mut Reply,
        group: &Group,
        entries: impl Iterator<Item = Pending>,
        now: UnixMs,
    ) {
        let entries = entries.take_while(|pending| pending.id <= self.end);
        let entries =
            entries.filter(|pending| pending.idle(now).is_none_or(|idle| idle >= self.min_idle));
        write::list(reply, entries, self.count, |reply, pending| {
            reply.array(4);
            write::id(reply, pending.id);
            reply.bulk(group.owner_name(&pending));
            reply.integer(pending.idle(now).map_or(-1, |idle| idle as i64));
            reply.integer(pending.deliveries);
        });
    }
}
