//! `KEYS` and `SCAN`, and the parts that the other `*SCAN` commands share.

use super::keys::row;
use super::prelude::*;
use crate::base::glob;
use crate::base::number::parse_digits;
use crate::resp::Reply;

pub const COMMANDS: &[Command] = &[
    row("keys", 2, keys)
        .flags(&[ReadOnly])
        .categories(&[Category::Dangerous])
        .doc("pattern", "Lists every key that matches, in one go."),
    row("scan", -2, scan)
        .flags(&[ReadOnly])
        .doc("cursor [MATCH pattern] [COUNT count] [TYPE type]", "Lists keys a few at a time."),
];

pub fn parse_cursor(text: &[u8]) -> Result<u64, CommandError> {
    let text = text.trim_ascii_start();
    let cursor = match text {
        [b'-', digits @ ..] => parse_digits(digits).filter(|&cursor| cursor == 0),
        [b'+', digits @ ..] | digits => parse_digits(digits),
    };
    cursor.ok_or(CommandError::fixed("ERR invalid cursor"))
}

pub struct ScanOptions<'a> {
    pub count: usize,
    pub without_values: bool,
    pattern: Option<&'a [u8]>,
    kind: Option<&'a [u8]>,
}

impl<'a> ScanOptions<'a> {
    /// Reads what follows the cursor.
    pub fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let mut options = Self { count: 10, without_values: false, pattern: None, kind: None };
        let name = args.command().name;
        while let Some(option) = args.next() {
            match &*keyword(option) {
                b"COUNT" => {
                    let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
                    options.count = count.ok_or(CommandError::SYNTAX)?;
                }
                b"MATCH" => options.pattern = Some(args.bytes()?),
                b"TYPE" if name == "scan" => options.kind = Some(args.bytes()?),
                b"NOVALUES" if name == "hscan" => options.without_values = true,
                b"NOVALUES" => {
                    return Err(CommandError::err("NOVALUES option can only be used in HSCAN"));
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(options)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, name))
    }
}

pub fn reply_page(reply: &mut Reply, cursor: u64, items: impl IntoIterator<Item: AsRef<[u8]>>) {
    reply.array(2);
    reply.bulk_integer(cursor);
    reply.bulk_array(items);
}

fn keys(cx: &mut Context, args: &mut Args) -> Outcome {
    let pattern = args.bytes()?;
    let live = cx.db.database().keys().iter().filter(|(_, slot)| cx.db.is_live(slot));
    cx.reply.bulk_array(live.map(|(key, _)| key).filter(|key| glob::matches(pattern, key)));
    Ok(())
}

fn scan(cx: &mut Context, args: &mut Args) -> Outcome {
    let cursor = parse_cursor(args.bytes()?)?;
    let options = ScanOptions::parse(args)?;
    let mut found = Vec::new();
    let next = cx.db.database().keys().scan(cursor, options.count, |key, slot| {
        let kind = slot.value.kind().name().as_bytes();
        let is_wanted = options.kind.is_none_or(|wanted| wanted.eq_ignore_ascii_case(kind));
        if is_wanted && cx.db.is_live(slot) && options.matches(key) {
            found.push(key);
        }
    });
    reply_page(&mut cx.reply, next, found);
    Ok(())
}
