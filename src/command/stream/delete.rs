//! `XTRIM`, `XDEL`, `XDELEX` and `XACKDEL`.

use super::parse::{self, Ids, TrimOptions};
use crate::command::prelude::*;
use crate::config::Config;
use crate::keyspace::Edit;
use crate::resp::Reply;
use crate::stream::{Deletion, References, Stream, Trim};

/// What follows the key.
pub fn parse_xtrim(
    args: &mut Args,
    config: &Config,
    is_replay: bool,
) -> Result<Option<Trim>, CommandError> {
    let mut options = TrimOptions::default();
    while let Some(option) = args.next() {
        if !options.accept(&keyword(option), args)? {
            return Err(CommandError::SYNTAX);
        }
    }
    options.drop_limit_if(is_replay);
    options.finish(config, true)
}

pub fn xtrim(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, trim) = (args.bytes()?, parse_xtrim(args, &cx.config, cx.db.is_replaying())?);
    let mut removed = 0;
    if let (Some(trim), Some(mut stream)) = (trim, cx.db.edit::<Stream>(key)?) {
        removed = stream.trim(&trim)?;
        if removed > 0 {
            stream.changed("xtrim");
        }
    }
    cx.reply.integer(removed);
    Ok(())
}

pub fn xdel(cx: &mut Context, args: &mut Args) -> Outcome {
    let (mut ids, mut deleted) = (Ids::new(), 0);
    if let Some(mut stream) = cx.db.edit::<Stream>(args.bytes()?)? {
        parse::ids(args.rest(), &mut ids)?;
        stream.entries().check_deletable(&ids)?;
        for &id in &ids {
            deleted += usize::from(stream.delete(id, References::Keep)? == Deletion::Deleted);
        }
        if deleted > 0 {
            stream.changed("xdel");
        }
    }
    cx.reply.integer(deleted);
    Ok(())
}

pub fn xdelex(cx: &mut Context, args: &mut Args) -> Outcome {
    let stream = cx.db.edit::<Stream>(args.bytes()?)?;
    delete_each(&mut cx.reply, stream, None, args)
}

pub fn xackdel(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, group) = (args.bytes()?, args.bytes()?);
    let stream = cx.db.edit_as_read::<Stream>(key)?.filter(|stream| stream.group(group).is_some());
    delete_each(&mut cx.reply, stream, Some(group), args)
}

/// With a `group`, an entry is deleted only if that group can acknowledge it first.
fn delete_each(
    reply: &mut Reply,
    stream: Option<Edit<Stream>>,
    group: Option<&[u8]>,
    args: &mut Args,
) -> Outcome {
    let (references, texts) = parse_options(args)?;
    reply.array(texts.len());
    let Some(mut stream) = stream else {
        texts.iter().for_each(|_| reply.integer(-1));
        return Ok(());
    };
    let (mut ids, length) = (Ids::new(), stream.entries().len());
    parse::ids(texts, &mut ids)?;
    stream.entries().check_deletable(&ids)?;
    for &id in &ids {
        let acknowledged = group
            .and_then(|name| stream.edit_group(name))
            .map(|mut group| group.acknowledge(&[id]));
        let deletion =
            (acknowledged != Some(0)).then(|| stream.delete(id, references)).transpose()?;
        reply.integer(match deletion {
            Some(Deletion::Deleted) => 1,
            Some(Deletion::StillNeeded) => 2,
            Some(Deletion::Missing) if acknowledged.is_some() => 1,
            Some(Deletion::Missing) | None => -1,
        });
    }
    if stream.entries().len() < length {
        stream.changed("xdel");
    }
    Ok(())
}

fn parse_options<'a>(args: &mut Args<'a>) -> Result<(References, &'a [&'a [u8]]), CommandError> {
    let (mut references, mut ids) = (None, None);
    while let Some(option) = args.next() {
        match &*keyword(option) {
            b"IDS" if args.len() > 0 => {
                ids = Some(parse::counted_ids(
                    args,
                    i64::MAX,
                    "ERR Number of IDs must be a positive integer",
                    "ERR The `numids` parameter must match the number of arguments",
                )?);
            }
            option if references.is_none() => {
                references = Some(parse::references(option).ok_or(CommandError::SYNTAX)?)
            }
            _ => return Err(CommandError::SYNTAX),
        }
    }
    Ok((references.unwrap_or_default(), ids.ok_or(CommandError::SYNTAX)?))
}
