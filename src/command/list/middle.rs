//! Reading and changing a list at any index.

use crate::command::collection::{at_least, negatable_integer, parse_end, span};
use crate::command::prelude::*;
use crate::types::{End, List};

/// The position that an index names, if the list has it.
fn position(index: i64, list: &List) -> Option<usize> {
    let from_front = if index < 0 { index + list.len() as i64 } else { index };
    usize::try_from(from_front).ok().filter(|&position| position < list.len())
}

/// The end that a signed count starts from.
fn end_of(count: i64) -> End {
    if count < 0 { End::Back } else { End::Front }
}

fn zero_as_unlimited(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

pub fn length(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.integer(cx.db.get(args.bytes()?)?.map_or(0, List::len));
    Ok(())
}

pub fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    match cx.db.get::<List>(args.bytes()?)? {
        Some(list) => {
            cx.reply.bulk_or_null(position(args.integer()?, list).and_then(|at| list.get(at)))
        }
        None => cx.reply.null(),
    }
    Ok(())
}

pub fn range(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, start, stop) = (args.bytes()?, args.integer()?, args.integer()?);
    match cx.db.get::<List>(key)? {
        Some(list) => cx.reply.bulk_array(list.range(span(start, stop, list.len()))),
        None => cx.reply.array(0),
    }
    Ok(())
}

/// The options of `LPOS`.
struct LposOptions {
    rank: i64,
    count: Option<usize>,
    max_len: usize,
}

impl LposOptions {
    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let mut options = Self { rank: 1, count: None, max_len: 0 };
        while let Some(option) = args.next() {
            let value = args.bytes()?;
            match &*keyword(option) {
                b"RANK" => options.rank = negatable_integer(value)?,
                b"COUNT" => {
                    options.count = Some(at_least(0, value, "ERR COUNT can't be negative")?)
                }
                b"MAXLEN" => options.max_len = at_least(0, value, "ERR MAXLEN can't be negative")?,
                _ => return Err(CommandError::SYNTAX),
            }
            if options.rank == 0 {
                return Err(CommandError::err(
                    "RANK can't be zero: use 1 to start from the first match, 2 from the second \
                     ... or use negative to start from the end of the list",
                ));
            }
        }
        Ok(options)
    }
}

pub fn find(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, wanted, options) = (args.bytes()?, args.bytes()?, LposOptions::parse(args)?);
    let list = cx.db.get::<List>(key)?;
    let items =
        list.into_iter().flat_map(|list| end_of(options.rank).walk(list.iter().enumerate()));
    let matches =
        items.take(zero_as_unlimited(options.max_len)).filter(|&(_, item)| item == wanted);
    let mut indexes =
        matches.map(|(index, _)| index).skip(options.rank.unsigned_abs() as usize - 1);
    if let Some(count) = options.count {
        let indexes: Vec<usize> = indexes.take(zero_as_unlimited(count)).collect();
        cx.reply.array(indexes.len());
        indexes.into_iter().for_each(|index| cx.reply.integer(index));
    } else {
        cx.reply.integer_or_null(indexes.next());
    }
    Ok(())
}

pub fn replace(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut list = cx.db.edit::<List>(args.bytes()?)?.ok_or(CommandError::NO_SUCH_KEY)?;
    let at =
        position(args.integer()?, &list).ok_or(CommandError::fixed("ERR index out of range"))?;
    list.replace(at, args.bytes()?);
    list.changed("lset");
    cx.reply.ok();
    Ok(())
}

pub fn insert(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, side) = (args.bytes()?, parse_end(args, ["BEFORE", "AFTER"])?);
    let (pivot, item) = (args.bytes()?, args.bytes()?);
    let Some(mut list) = cx.db.edit::<List>(key)? else {
        cx.reply.integer(0);
        return Ok(());
    };
    let Some(at) = list.iter().position(|other| other == pivot) else {
        cx.reply.integer(-1);
        return Ok(());
    };
    list.insert(at + usize::from(side == End::Back), item);
    list.changed("linsert");
    cx.reply.integer(list.len());
    Ok(())
}

pub fn remove(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, count, item) = (args.bytes()?, negatable_integer(args.bytes()?)?, args.bytes()?);
    let mut removed = 0;
    if let Some(mut list) = cx.db.edit::<List>(key)? {
        let limit = zero_as_unlimited(count.unsigned_abs() as usize);
        removed = list.remove_equal(item, end_of(count), limit);
        if removed > 0 {
            list.changed("lrem");
        }
    }
    cx.reply.integer(removed);
    Ok(())
}

pub fn trim(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, start, stop) = (args.bytes()?, args.integer()?, args.integer()?);
    if let Some(mut list) = cx.db.edit::<List>(key)? {
        let length = list.len();
        let kept = span(start, stop, length);
        list.remove(kept.end..length);
        list.remove(0..kept.start);
        list.changed("ltrim");
    }
    cx.reply.ok();
    Ok(())
}
