//! `XRILL.REDRIVE`, which runs in slices while other clients go on.
//!
//! It first chooses its letters, from those that were there when it began, and checks the right to
//! write every stream that they name. It then moves them, each in one step, for as long as memory
//! and the disk have room.

use std::collections::{BTreeSet, VecDeque};

use super::alarm::append;
use super::answer_help;
use super::options::{number, unknown};
use crate::base::budget::{Budget, cost};
use crate::client::deferred::Awaited;
use crate::collections::table::Name;
use crate::command::acl;
use crate::command::prelude::*;
use crate::command::stream::parse;
use crate::keyspace::Keyspace;
use crate::stream::{Destination, Letter, ReadError, References, Stream, StreamId};

/// About what a letter's move writes to the log, beside its fields.
const BYTES_BESIDE_A_LETTER: usize = 64;

/// The letters that are still to be looked at.
enum Selection {
    /// Up to `count` of those after one ID, through another.
    Oldest {
        count: usize,
        after: StreamId,
        through: StreamId,
    },
    Named(BTreeSet<StreamId>),
}

/// What the command keeps from one slice to the next.
struct Redrive {
    /// `None` once the letters are chosen, and the rights checked.
    selection: Option<Selection>,
    letters: VecDeque<StreamId>,
    /// The streams that the letters go back to.
    targets: BTreeSet<Name>,
    redriven: usize,
    skipped: usize,
}

pub fn redrive(cx: &mut Context, args: &mut Args) -> Outcome {
    let progress = cx.take_progress::<Redrive>();
    if progress.is_none() && answer_help(cx, args) {
        return Ok(());
    }
    let key = args.bytes()?;
    let mut redrive = progress.map_or_else(|| Redrive::start(&cx.db, key, args), Ok)?;
    if redrive.selection.is_some() {
        if !redrive.choose_letters(cx, key)? {
            cx.put_off_with(Awaited::Turn, redrive);
            return Ok(());
        }
        for target in &redrive.targets {
            acl::authorize_key(cx, args.command(), target)?;
        }
    }
    let before = redrive.redriven;
    let moved = redrive.move_letters(cx, key);
    if redrive.redriven > before
        && let Some(mut letters) = cx.db.edit::<Stream>(key)?
    {
        letters.changed("xdel");
    }
    match moved {
        Err(awaited) => cx.put_off_with(awaited, redrive),
        Ok(()) => {
            cx.reply.array(2);
            cx.reply.integer(redrive.redriven);
            cx.reply.integer(redrive.skipped);
        }
    }
    Ok(())
}

impl Selection {
    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let oldest = |count| Self::Oldest { count, after: StreamId::MIN, through: StreamId::MIN };
        let selection = if args.accept("COUNT") {
            oldest(number(args, "COUNT", 1)? as usize)
        } else if args.accept("IDS") {
            if number(args, "IDS", 1)? != args.len() as u64 {
                return Err(CommandError::err("IDS must be followed by as many IDs as it counts"));
            }
            Self::Named(args.map(parse::id).collect::<Result<_, _>>()?)
        } else {
            oldest(usize::MAX)
        };
        args.next().map_or(Ok(selection), |extra| Err(unknown(extra)))
    }
}

impl Redrive {
    fn start(db: &Keyspace, key: &[u8], args: &mut Args) -> Result<Self, CommandError> {
        let mut selection = Selection::parse(args)?;
        let stream = db.inspect::<Stream>(key)?;
        if let (Selection::Oldest { through, .. }, Some(stream)) = (&mut selection, stream) {
            *through = stream.entries().last_id();
        }
        let (letters, targets) = Default::default();
        Ok(Self { selection: Some(selection), letters, targets, redriven: 0, skipped: 0 })
    }

    /// Returns whether all are chosen.
    fn choose_letters(&mut self, cx: &mut Context, key: &[u8]) -> Result<bool, ReadError> {
        let entries = stream_at(&cx.db, key).map(Stream::entries);
        while let Some(selection) = &mut self.selection {
            if cx.budget.is_spent() {
                return Ok(false);
            }
            let next = match selection {
                Selection::Named(ids) => ids.pop_first(),
                Selection::Oldest { count, .. } if self.letters.len() == *count => None,
                Selection::Oldest { after, through, .. } => {
                    let id = entries.map_or(Ok(None), |entries| entries.id_after(*after))?;
                    id.filter(|id| id <= through).inspect(|id| *after = *id)
                }
            };
            let Some(id) = next else { break };
            let letter = read_letter(&cx.db, key, id, &mut cx.budget)?;
            cx.budget.spend(
                cost::CHANGE + letter.as_ref().map_or(0, Letter::size) / cost::BYTES_PER_UNIT,
            );
            match letter.filter(|letter| destination_of(&cx.db, letter, &mut cx.budget).is_some()) {
                Some(letter) => {
                    self.letters.push_back(id);
                    self.targets.insert(letter.stream);
                }
                None => self.skipped += 1,
            }
        }
        self.selection = None;
        Ok(true)
    }

    /// Returns what to wait for, if it is to go on. Letters that find no room stay as they are.
    fn move_letters(&mut self, cx: &mut Context, key: &[u8]) -> Result<(), Awaited> {
        let (mut up_to_date, mut written) = (BTreeSet::new(), 0);
        while let Some(&id) = self.letters.front() {
            if cx.budget.is_spent() {
                return Err(Awaited::Turn);
            }
            if cx.is_out_of_memory() {
                let waits = cx.may_block() && cx.must_wait_for_memory();
                return if waits { Err(Awaited::Turn) } else { Ok(()) };
            }
            // Another client may have moved or replaced the letter since it was chosen.
            let letter = read_letter(&cx.db, key, id, &mut cx.budget)
                .ok()
                .flatten()
                .filter(|letter| self.targets.contains(&letter.stream));
            // The group keeps a copy, and the stream may get the entry anew.
            let bytes =
                letter.as_ref().map_or(0, |letter| 2 * letter.size() + BYTES_BESIDE_A_LETTER);
            if !cx.has_disk_room_now(written + bytes) {
                // The headroom shows this slice's letters only once the log has taken them.
                let waits = cx.may_block() && (written > 0 || cx.must_wait_for_disk(bytes));
                return if waits { Err(Awaited::Room) } else { Ok(()) };
            }
            if let Some(Letter { stream, .. }) = &letter
                && up_to_date.insert(stream.clone())
            {
                catch_up(cx, stream)?;
            }
            // Catching up may have spent the budget, and the letter must still make progress.
            cx.budget.extend(cost::LETTER);
            let moved = letter.as_ref().map_or(Ok(false), |letter| move_letter(cx, letter));
            cx.budget.spend(
                2 * cost::LETTER + letter.as_ref().map_or(0, Letter::size) / cost::BYTES_PER_UNIT,
            );
            if moved? {
                if let Ok(Some(mut letters)) = cx.db.edit::<Stream>(key) {
                    // A letter that stays because of a damaged frame can at worst be redriven twice.
                    _ = letters.delete(id, References::Keep);
                }
                self.redriven += 1;
                written += bytes;
            } else {
                self.skipped += 1;
            }
            self.letters.pop_front();
        }
        Ok(())
    }
}

/// A target is not among the command's keys, so its timers have not been run for it.
fn catch_up(cx: &mut Context, key: &Name) -> Result<(), Awaited> {
    let is_done = (cx.dispatcher.run_timers_of)(cx, key);
    if is_done { Ok(()) } else { Err(Awaited::KeyTimers((cx.db.selected(), key.clone()))) }
}

fn stream_at<'a>(db: &'a Keyspace, key: &[u8]) -> Option<&'a Stream> {
    db.inspect::<Stream>(key).ok()?
}

fn read_letter(
    db: &Keyspace,
    key: &[u8],
    id: StreamId,
    budget: &mut Budget,
) -> Result<Option<Letter>, ReadError> {
    let Some(entries) = stream_at(db, key).map(Stream::entries) else { return Ok(None) };
    budget.spend(entries.reading_cost(id));
    Ok(entries.lookup().get(id)?.and_then(Letter::parse))
}

fn destination_of(db: &Keyspace, letter: &Letter, budget: &mut Budget) -> Option<Destination> {
    let stream = stream_at(db, &letter.stream)?;
    budget.spend(stream.entries().reading_cost(letter.original));
    letter.destination(stream)
}

/// Returns whether the letter went back to its group.
fn move_letter(cx: &mut Context, letter: &Letter) -> Result<bool, Awaited> {
    let Some(destination) = destination_of(&cx.db, letter, &mut cx.budget) else {
        return Ok(false);
    };
    let now = cx.db.now();
    if let Ok(Some(mut stream)) = cx.db.edit::<Stream>(&letter.stream)
        && let Some(mut group) = stream.edit_group(&letter.group)
    {
        match group.prepare_redrive(letter, destination, now, &mut cx.budget) {
            Ok(true) => {}
            Ok(false) => return Err(Awaited::Turn),
            Err(_) => return Ok(false),
        }
    }
    let id = match destination {
        Destination::NewEntry => append(cx, &letter.stream, &letter.fields()).ok(),
        Destination::Original | Destination::CopyOnly => Some(letter.original),
    };
    if let Some(id) = id
        && let Ok(Some(mut stream)) = cx.db.edit::<Stream>(&letter.stream)
        && let Some(mut group) = stream.edit_group(&letter.group)
    {
        group.redrive(letter, destination, id);
    }
    Ok(id.is_some())
}
