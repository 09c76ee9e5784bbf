//! `XRILL.REDRIVE`.

use std::collections::BTreeSet;

use super::alarm::append;
use super::answer_help;
use super::options::{number, unknown};
use crate::command::acl;
use crate::command::prelude::*;
use crate::command::stream::parse;
use crate::keyspace::Keyspace;
use crate::stream::{Entries, Entry, Letter, References, Stream, StreamId};

enum Selection {
    Oldest(usize),
    Named(BTreeSet<StreamId>),
}

/// The letters that can go back, the streams that they go to, and how many others were looked at.
#[derive(Default)]
struct Plan {
    letters: Vec<StreamId>,
    targets: BTreeSet<Vec<u8>>,
    skipped: usize,
}

pub fn redrive(cx: &mut Context, args: &mut Args) -> Outcome {
    if answer_help(cx, args) {
        return Ok(());
    }
    let (key, selection) = (args.bytes()?, Selection::parse(args)?);
    // A clone shares the blocks, and lets the letters be read while the keyspace changes.
    let entries = cx.db.inspect::<Stream>(key)?.map(Stream::entries).cloned().unwrap_or_default();
    let plan = selection.plan(&cx.db, &entries);
    for target in &plan.targets {
        acl::authorize_key(cx, args.command(), target)?;
    }
    let (mut finder, mut redriven) = (entries.finder(), 0);
    for &id in &plan.letters {
        let letter = finder.find(id).and_then(Letter::parse);
        if letter.and_then(|letter| redrive_letter(cx, &letter)).is_some()
            && let Some(mut letters) = cx.db.edit::<Stream>(key)?
        {
            letters.delete(id, References::Keep);
            redriven += 1;
        }
    }
    if redriven > 0
        && let Some(mut letters) = cx.db.edit::<Stream>(key)?
    {
        letters.changed("xdel");
    }
    cx.reply.array(2);
    cx.reply.integer(redriven);
    cx.reply.integer(plan.skipped + plan.letters.len() - redriven);
    Ok(())
}

impl Selection {
    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let selection = if args.accept("COUNT") {
            Self::Oldest(number(args, "COUNT", 1)? as usize)
        } else if args.accept("IDS") {
            if number(args, "IDS", 1)? != args.len() as u64 {
                return Err(CommandError::err("IDS must be followed by as many IDs as it counts"));
            }
            Self::Named(args.map(parse::id).collect::<Result<_, _>>()?)
        } else {
            Self::Oldest(usize::MAX)
        };
        args.next().map_or(Ok(selection), |extra| Err(unknown(extra)))
    }

    fn plan(&self, db: &Keyspace, entries: &Entries) -> Plan {
        let mut plan = Plan::default();
        match self {
            Self::Named(ids) => ids.iter().for_each(|&id| plan.consider(db, entries.get(id))),
            Self::Oldest(count) => {
                let mut entries = entries.forward_from(StreamId::MIN);
                while plan.letters.len() < *count
                    && let Some(entry) = entries.next()
                {
                    plan.consider(db, Some(entry));
                }
            }
        }
        plan
    }
}

impl Plan {
    fn consider(&mut self, db: &Keyspace, entry: Option<Entry>) {
        let letter = entry.and_then(Letter::parse).filter(|letter| can_redrive(db, letter));
        let Some((entry, letter)) = entry.zip(letter) else { return self.skipped += 1 };
        self.letters.push(entry.id);
        if !self.targets.contains(letter.stream) {
            self.targets.insert(letter.stream.to_vec());
        }
    }
}

/// An entry that is appended anew would reach every group, so there must be no other.
fn can_redrive(db: &Keyspace, letter: &Letter) -> bool {
    let Ok(Some(stream)) = db.inspect::<Stream>(letter.stream) else { return false };
    stream.group(letter.group).is_some()
        && (stream.group_count() == 1 || letter.has_original_in(stream.entries()))
}

fn redrive_letter(cx: &mut Context, letter: &Letter) -> Option<()> {
    let id = if letter.has_original_in(cx.db.inspect::<Stream>(letter.stream).ok()??.entries()) {
        letter.original
    } else {
        append(cx, letter.stream, &letter.fields).ok()?
    };
    let now = cx.db.now();
    let mut stream = cx.db.edit::<Stream>(letter.stream).ok()??;
    stream.edit_group(letter.group)?.redrive(id, letter.original, now);
    Some(())
}
