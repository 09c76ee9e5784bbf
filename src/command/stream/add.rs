//! `XADD`, and the commands that set what it goes by: the last ID and the idempotence window.

use std::ops::RangeInclusive;

use super::parse::{self, INVALID_ID, TrimOptions};
use super::{block_limits, create, write};
use crate::base::budget::Budget;
use crate::base::time::UnixMs;
use crate::command::prelude::*;
use crate::config::Config;
use crate::keyspace::Edit;
use crate::stream::{
    BlockLimits, Counters, MAX_ENTRY_BYTES, NewFields, NewId, Stream, StreamId, Trim, Window,
    derived_key,
};

#[derive(Clone, Copy)]
struct Idempotent<'a> {
    producer: &'a [u8],
    /// `None` derives it from the fields.
    key: Option<&'a [u8]>,
}

struct Add<'a> {
    id: NewId,
    fields: NewFields<'a>,
    may_create: bool,
    idempotent: Option<Idempotent<'a>>,
    trim: Option<Trim>,
    /// It comes from Redis's append-only file.
    is_replay: bool,
}

pub fn xadd(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.bytes()?;
    let add = Add::parse(args, &cx.config, cx.db.is_replaying())?;
    let (limits, now) = (block_limits(&cx.config), cx.db.now());
    let id = if let Some(mut stream) = cx.db.edit::<Stream>(key)? {
        add.run(&mut stream, limits, now)?
    } else if add.may_create {
        add.run(&mut create(&mut cx.db, &cx.config, key)?, limits, now)?
    } else {
        cx.reply.null();
        return Ok(());
    };
    write::id(&mut cx.reply, id);
    Ok(())
}

/// The trim that the rest of an `XADD` asks for.
pub fn trim_of_xadd(args: &mut Args, config: &Config) -> Result<Option<Trim>, CommandError> {
    Ok(Add::parse(args, config, false)?.trim)
}

impl<'a> Add<'a> {
    #[inline(always)]
    fn parse(args: &mut Args<'a>, config: &Config, is_replay: bool) -> Result<Self, CommandError> {
        let (mut trim, mut may_create, mut idempotent) = (TrimOptions::default(), true, None);
        let mut id = NewId::Auto;
        while let Some(word) = args.next().filter(|&word| word != b"*") {
            match &*keyword(word) {
                b"NOMKSTREAM" => may_create = false,
                b"IDMPAUTO" if args.len() > 0 => {
                    idempotent = Some(Idempotent::parse(args, idempotent, true)?)
                }
                b"IDMP" if args.len() > 1 => {
                    idempotent = Some(Idempotent::parse(args, idempotent, false)?)
                }
                option if trim.accept(option, args)? => {}
                _ => {
                    id = NewId::parse(word).ok_or(INVALID_ID)?;
                    break;
                }
            }
        }
        if idempotent.is_some() && id != NewId::Auto && !is_replay {
            return Err(CommandError::err(
                "syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        trim.drop_limit_if(is_replay);
        let (trim, fields) = (trim.finish(config, false)?, args.rest());
        if fields.is_empty() || fields.len() % 2 == 1 {
            return Err(args.arity_error());
        }
        if id == NewId::Exact(StreamId::MIN) {
            return Err(CommandError::err("The ID specified in XADD must be greater than 0-0"));
        }
        if fields.iter().map(|text| text.len() as u64).sum::<u64>() > MAX_ENTRY_BYTES {
            return Err(CommandError::err("Elements are too large to be stored"));
        }
        Ok(Self { id, fields, may_create, idempotent, trim, is_replay })
    }

    #[inline]
    fn run(
        &self,
        stream: &mut Edit<Stream>,
        limits: BlockLimits,
        now: UnixMs,
    ) -> Result<StreamId, CommandError> {
        let Some(Idempotent { producer, key }) = self.idempotent else {
            return self.append(stream, limits, now);
        };
        let mut derived = None;
        let key = key.unwrap_or_else(|| derived.insert(derived_key(self.fields)));
        if self.is_replay {
            return self.replay(stream, limits, producer, key);
        }
        if let Some(id) = stream.remembered(producer, key) {
            stream.count_duplicate();
            return Ok(id);
        }
        let id = self.append(stream, limits, now)?;
        stream.remember(producer, key, id, now);
        Ok(id)
    }

    /// Redis logs an entry that it added with its ID, and a duplicate with `*`. It does not log when
    /// records expire, so the ID stands for the time.
    #[cold]
    fn replay(
        &self,
        stream: &mut Edit<Stream>,
        limits: BlockLimits,
        producer: &[u8],
        key: &[u8],
    ) -> Result<StreamId, CommandError> {
        let NewId::Exact(id) = self.id else {
            stream.count_duplicate();
            return Ok(stream.entries().last_id());
        };
        self.append(stream, limits, id.ms)?;
        stream.expire_records(id.ms, &mut Budget::unlimited());
        if stream.remembered(producer, key).is_none() {
            stream.remember(producer, key, id, id.ms);
        }
        Ok(id)
    }

    #[inline]
    fn append(
        &self,
        stream: &mut Edit<Stream>,
        limits: BlockLimits,
        now: UnixMs,
    ) -> Result<StreamId, CommandError> {
        let last = stream.entries().last_id();
        let id = self.id.after(last, now).ok_or_else(|| {
            CommandError::err(match last {
                StreamId::MAX => {
                    "The stream has exhausted the last possible ID, unable to add more items"
                }
                _ => "The ID specified in XADD is equal or smaller than the target stream top item",
            })
        })?;
        stream.append(id, self.fields, limits);
        stream.changed("xadd");
        // The entry is added, so a frame that cannot be read only puts the trim off.
        if self.trim.is_some_and(|trim| stream.trim(&trim).is_ok_and(|removed| removed > 0)) {
            stream.announce("xtrim");
        }
        Ok(id)
    }
}

impl<'a> Idempotent<'a> {
    fn parse(
        args: &mut Args<'a>,
        earlier: Option<Self>,
        derived: bool,
    ) -> Result<Self, CommandError> {
        if earlier.is_some() {
            return Err(CommandError::err("syntax error, IDMP/IDMPAUTO specified multiple times"));
        }
        let option = if derived { "IDMPAUTO" } else { "IDMP" };
        let mut take = |what: &str| {
            let word = args.next().filter(|word| !word.is_empty());
            word.ok_or_else(|| {
                CommandError::err(format_args!(
                    "syntax error, {option} requires a non-empty {what} ID"
                ))
            })
        };
        Ok(Self {
            producer: take("producer")?,
            key: (!derived).then(|| take("idempotent")).transpose()?,
        })
    }
}

pub fn xsetid(cx: &mut Context, args: &mut Args) -> Outcome {
    let refuse = |what: &str| {
        Err(CommandError::err(format_args!("The ID specified in XSETID is smaller than {what}")))
    };
    let (key, last_id) = (args.bytes()?, parse::id(args.bytes()?)?);
    let (mut entries_added, mut max_deleted_id) = (None, None);
    while let Some(option) = args.next() {
        match (&*keyword(option), args.bytes()?) {
            (b"ENTRIESADDED", count) => {
                entries_added =
                    Some(parse::not_negative(count, "ERR entries_added must be positive")?)
            }
            (b"MAXDELETEDID", id) => max_deleted_id = Some(parse::id(id)?),
            _ => return Err(CommandError::SYNTAX),
        }
        if max_deleted_id.is_some_and(|deleted| last_id < deleted) {
            return refuse("the provided max_deleted_entry_id");
        }
    }
    let mut stream = cx.db.edit::<Stream>(key)?.ok_or(CommandError::NO_SUCH_KEY)?;
    let (entries, old) = (stream.entries(), stream.entries().counters());
    if last_id < old.max_deleted_id {
        return refuse("current max_deleted_entry_id");
    }
    // A new entry must not get the ID of one that a group still has a copy of.
    if entries.last_live_id()?.max(stream.last_copied_id()) > Some(last_id) {
        return refuse("the target stream top item");
    }
    if entries_added.is_some_and(|added| added < entries.len()) {
        return Err(CommandError::err(
            "The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    stream.set_counters(Counters {
        last_id,
        max_deleted_id: max_deleted_id
            .filter(|&id| id != StreamId::MIN)
            .unwrap_or(old.max_deleted_id),
        entries_added: entries_added.unwrap_or(old.entries_added),
    })?;
    stream.announce("xsetid");
    cx.reply.ok();
    Ok(())
}

pub fn xcfgset(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut stream = cx.db.edit::<Stream>(args.bytes()?)?.ok_or(CommandError::NO_SUCH_KEY)?;
    if args.len() == 0 {
        return Err(CommandError::err("At least one parameter must be specified"));
    }
    let (mut seconds, mut size) = (None, None);
    while let Some(option) = args.next() {
        match (&*keyword(option), args.bytes()?) {
            (b"IDMP-DURATION", value) => {
                set_once(&mut seconds, value, ("IDMP-DURATION", "seconds"), Window::SECONDS)?
            }
            (b"IDMP-MAXSIZE", value) => {
                set_once(&mut size, value, ("IDMP-MAXSIZE", "entries"), Window::SIZES)?
            }
            _ => return Err(CommandError::SYNTAX),
        }
    }
    let old = stream.window();
    stream.set_window(Window {
        seconds: seconds.unwrap_or(old.seconds),
        size: size.unwrap_or(old.size),
    });
    cx.reply.ok();
    Ok(())
}

fn set_once(
    slot: &mut Option<u32>,
    text: &[u8],
    (option, unit): (&str, &str),
    range: RangeInclusive<u32>,
) -> Outcome {
    if slot.is_some() {
        return Err(CommandError::err(format_args!("{option} specified multiple times")));
    }
    *slot = u32::try_from(integer(text)?).ok().filter(|value| range.contains(value));
    let (least, most) = range.into_inner();
    slot.map(drop).ok_or_else(|| {
        CommandError::err(format_args!("{option} must be between {least} and {most} {unit}"))
    })
}

pub fn xidmprecord(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, producer, idempotent_id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (id, now) = (parse::id(args.bytes()?)?, cx.db.now());
    if producer.is_empty() || idempotent_id.is_empty() {
        let which = if producer.is_empty() { "producer" } else { "idempotent" };
        return Err(CommandError::err(format_args!("{which} ID must be non-empty")));
    }
    let mut stream = cx.db.edit::<Stream>(key)?.ok_or(CommandError::NO_SUCH_KEY)?;
    if !stream.entries().contains(id)? {
        return Err(CommandError::err("No such message in stream"));
    }
    match stream.remembered(producer, idempotent_id) {
        None => stream.remember(producer, idempotent_id, id, now),
        Some(known) if known == id => {}
        Some(_) => {
            return Err(CommandError::err(
                "IID already exists for this producer with a different stream ID",
            ));
        }
    }
    cx.reply.ok();
    Ok(())
}
