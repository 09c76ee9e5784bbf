//! Conditions on a string's current value, and `DELEX`.

use xxhash_rust::xxh3::Xxh3Default;

use crate::command::collection::delete;
use crate::command::prelude::*;
use crate::context::spec::FoundKey;
use crate::types::Text;

pub fn digest_of(text: &Text) -> String {
    let mut hasher = Xxh3Default::new();
    text.chunks().for_each(|chunk| hasher.update(chunk));
    format!("{:016x}", hasher.digest())
}

/// `IFEQ`, `IFNE`, `IFDEQ` or `IFDNE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    by_digest: bool,
    wants_equal: bool,
}

impl Comparison {
    pub fn from_keyword(word: &[u8]) -> Option<Self> {
        let (by_digest, wants_equal) = match word {
            b"IFEQ" => (false, true),
            b"IFNE" => (false, false),
            b"IFDEQ" => (true, true),
            b"IFDNE" => (true, false),
            _ => return None,
        };
        Some(Self { by_digest, wants_equal })
    }

    /// An absent string equals nothing.
    pub fn holds(self, text: Option<&Text>, operand: &[u8]) -> Result<bool, CommandError> {
        let is_equal = match text {
            None => false,
            Some(text) if !self.by_digest => text.len() == operand.len() && text.bytes() == operand,
            Some(text) if operand.len() == 16 => {
                digest_of(text).as_bytes().eq_ignore_ascii_case(operand)
            }
            Some(_) => return Err(CommandError::err("must be exactly 16 hexadecimal characters")),
        };
        Ok(is_equal == self.wants_equal)
    }
}

pub fn keys_of_delete_if(argv: &[&[u8]]) -> Vec<FoundKey> {
    let compares = argv[2..].iter().any(|word| Comparison::from_keyword(&keyword(word)).is_some());
    vec![(1, Keys::at(1, if compares { &[Rw, Delete] } else { &[Rm, Delete] }))]
}

pub fn delete_if(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.bytes()?;
    let should_delete = match *args.rest() {
        [] => true,
        [condition, operand] => {
            let text = cx.db.get(key).or(Err(CommandError::fixed(
                "ERR Key should be of string type if conditions are specified",
            )))?;
            let unknown = "ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE";
            let comparison = Comparison::from_keyword(&keyword(condition));
            text.is_some()
                && comparison.ok_or(CommandError::fixed(unknown))?.holds(text, operand)?
        }
        _ => return Err(args.arity_error()),
    };
    let deleted = should_delete && delete(cx, key);
    cx.reply.flag(deleted);
    Ok(())
}
