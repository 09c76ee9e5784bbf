//! Reading strings.

use super::condition::digest_of;
use crate::command::collection::span;
use crate::command::prelude::*;
use crate::resp::Reply;
use crate::types::Text;

#[inline]
pub fn reply_text(reply: &mut Reply, text: Option<&Text>) {
    let Some(text) = text else { return reply.null() };
    if let Some(bytes) = text.as_short() {
        return reply.bulk(bytes);
    }
    reply.raw(format!("${}\r\n", text.len()).as_bytes());
    text.chunks().for_each(|chunk| reply.raw(chunk));
    reply.raw(b"\r\n");
}

pub fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    reply_text(&mut cx.reply, cx.db.get(args.bytes()?)?);
    Ok(())
}

pub fn get_many(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.array(args.len());
    args.for_each(|key| reply_text(&mut cx.reply, cx.db.get(key).unwrap_or(None)));
    Ok(())
}

pub fn length(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.integer(cx.db.get(args.bytes()?)?.map_or(0, Text::len));
    Ok(())
}

pub fn range(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, start, end) = (args.bytes()?, args.integer()?, args.integer()?);
    let text = cx.db.get::<Text>(key)?.filter(|_| !(start < 0 && start > end));
    // Unlike a list's, an end that lies before the string means its first byte.
    let part = text.map(|text| text.range(span(start, end.max(-(text.len() as i64)), text.len())));
    cx.reply.bulk(part.unwrap_or_default());
    Ok(())
}

pub fn digest(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.bulk_or_null(cx.db.get(args.bytes()?)?.map(digest_of));
    Ok(())
}
