//! `XGROUP`.

use std::ops::RangeInclusive;

use super::parse::INVALID_ID;
use super::{as_consumer, create, no_group};
use crate::base::limits::INLINE_DROP_EFFORT;
use crate::command::prelude::*;
use crate::keyspace::{Edit, Keyspace};
use crate::stream::{Entries, GroupPosition, Stream, StreamId};

const NO_KEY: CommandError = CommandError::fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
     the MKSTREAM option to create an empty stream automatically.",
);

/// The arguments of `CREATE` and `SETID` that follow the group's name.
struct Placement<'a> {
    id: &'a [u8],
    entries_read: Option<u64>,
    may_create: bool,
}

impl<'a> Placement<'a> {
    fn parse(args: &mut Args<'a>, creating: bool) -> Result<Self, CommandError> {
        let mut placement = Self { id: args.bytes()?, entries_read: None, may_create: false };
        while let Some(option) = args.next() {
            match &*keyword(option) {
                b"MKSTREAM" if creating => placement.may_create = true,
                b"ENTRIESREAD" if args.len() > 0 => match args.integer()? {
                    read @ -1.. => placement.entries_read = read.try_into().ok(),
                    _ => {
                        return Err(CommandError::err(
                            "value for ENTRIESREAD must be positive or -1",
                        ));
                    }
                },
                _ => return Err(args.subcommand_syntax_error()),
            }
        }
        Ok(placement)
    }

    fn position(
        &self,
        entries: &Entries,
        parse: impl Fn(&[u8]) -> Option<StreamId>,
    ) -> Result<GroupPosition, CommandError> {
        Ok(GroupPosition {
            last_delivered: if self.id == b"$" {
                entries.last_id()
            } else {
                parse(self.id).ok_or(INVALID_ID)?
            },
            entries_read: self.entries_read.map(|read| read.min(entries.counters().entries_added)),
        })
    }
}

/// Redis counts the words only after it has looked for the key and the group.
fn check_length(args: &Args, words: RangeInclusive<usize>) -> Outcome {
    if words.contains(&args.argv().len()) { Ok(()) } else { Err(args.subcommand_syntax_error()) }
}

pub(super) fn edit_with_group<'a>(
    db: &'a mut Keyspace,
    key: &'a [u8],
    name: &[u8],
) -> Result<Edit<'a, Stream>, CommandError> {
    let stream = db.edit::<Stream>(key)?.ok_or(NO_KEY)?;
    if stream.group(name).is_some() { Ok(stream) } else { Err(no_group(key, name)) }
}

pub fn create_group(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name, placement) = (args.bytes()?, args.bytes()?, Placement::parse(args, true)?);
    let (existing, empty) =
        (cx.db.inspect::<Stream>(key)?.map(Stream::entries), Entries::default());
    let entries = existing.or(placement.may_create.then_some(&empty)).ok_or(NO_KEY)?;
    check_length(args, 5..=8)?;
    let position = placement.position(entries, StreamId::parse)?;
    if existing.is_none() {
        create(&mut cx.db, &cx.config, key)?.break_watches();
    }
    let mut stream = cx.db.edit::<Stream>(key)?.ok_or(NO_KEY)?;
    if !stream.create_group(name, position) {
        return Err(CommandError::fixed("BUSYGROUP Consumer Group name already exists"));
    }
    stream.announce("xgroup-create");
    cx.reply.ok();
    Ok(())
}

pub fn set_id(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name, placement) = (args.bytes()?, args.bytes()?, Placement::parse(args, false)?);
    let mut stream = edit_with_group(&mut cx.db, key, name)?;
    check_length(args, 5..=7)?;
    let position = placement.position(stream.entries(), |text| StreamId::parse_bound(text, 0))?;
    if let Some(mut group) = stream.edit_group(name) {
        group.set_position(position);
    }
    stream.announce("xgroup-setid");
    cx.reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let mut stream = cx.db.edit::<Stream>(key)?.ok_or(NO_KEY)?;
    let destroyed = stream.destroy_group(name);
    cx.reply.flag(destroyed.is_some());
    let Some(group) = destroyed else { return Ok(()) };
    stream.announce("xgroup-destroy");
    stream.wake();
    drop(stream);
    if group.drop_effort() > INLINE_DROP_EFFORT {
        cx.db.garbage.push(Box::new(group));
    }
    Ok(())
}

pub fn create_consumer(cx: &mut Context, args: &mut Args) -> Outcome {
    let names @ [key, group, _] = [args.bytes()?, args.bytes()?, args.bytes()?];
    edit_with_group(&mut cx.db, key, group)?;
    cx.reply.flag(as_consumer(&mut cx.db, names, |_, consumer| consumer.is_new)?);
    Ok(())
}
