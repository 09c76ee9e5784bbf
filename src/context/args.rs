//! A cursor over a request's arguments.

use super::spec::Command;
use super::{CommandError, Outcome, excerpt};
use crate::base::number::parse_integer;

/// The arguments after the command's name, and after the subcommand's. Arity is already checked.
#[derive(Clone)]
pub struct Args<'a> {
    command: &'static Command,
    all: &'a [&'a [u8]],
    rest: &'a [&'a [u8]],
}

impl<'a> Args<'a> {
    #[inline]
    pub fn new(command: &'static Command, all: &'a [&'a [u8]]) -> Self {
        Self { command, all, rest: &all[1 + usize::from(command.is_subcommand)..] }
    }

    pub fn command(&self) -> &'static Command {
        self.command
    }

    /// The whole request, its name included.
    pub fn argv(&self) -> &'a [&'a [u8]] {
        self.all
    }

    /// The remaining arguments, without consuming them.
    #[inline]
    pub fn rest(&self) -> &'a [&'a [u8]] {
        self.rest
    }

    /// The next argument, or a syntax error.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], CommandError> {
        self.next().ok_or(CommandError::SYNTAX)
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64, CommandError> {
        integer(self.bytes()?)
    }

    /// An integer, where a command has its own message for anything else.
    pub fn integer_or(&mut self, error: CommandError) -> Result<i64, CommandError> {
        parse_integer(self.bytes()?).ok_or(error)
    }

    /// Takes the next argument if it is this keyword, in any case.
    #[inline]
    pub fn accept(&mut self, word: &str) -> bool {
        let found =
            self.rest.first().is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.next();
        }
        found
    }

    /// A syntax error if anything is left.
    pub fn finish(&self) -> Outcome {
        if self.rest.is_empty() { Ok(()) } else { Err(CommandError::SYNTAX) }
    }

    pub fn arity_error(&self) -> CommandError {
        CommandError::arity(self.command.name)
    }

    pub fn subcommand_syntax_error(&self) -> CommandError {
        CommandError::from_parts(&[
            b"ERR unknown subcommand or wrong number of arguments for '",
            excerpt(self.all[1], 128),
            b"'. Try ",
            &self.all[0].to_ascii_uppercase(),
            b" HELP.",
        ])
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.rest.split_off_first().copied()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.rest.len(), Some(self.rest.len()))
    }
}

impl ExactSizeIterator for Args<'_> {}

#[inline]
pub fn integer(text: &[u8]) -> Result<i64, CommandError> {
    parse_integer(text).ok_or(CommandError::NOT_INTEGER)
}

/// A word in upper case, for `match &*keyword(word) { b"COUNT" => ... }`.
pub struct Keyword {
    bytes: [u8; 24],
    length: usize,
}

/// A word longer than any keyword becomes the empty word.
#[inline]
pub fn keyword(word: &[u8]) -> Keyword {
    let mut keyword = Keyword { bytes: [0; 24], length: 0 };
    if let Some(start) = keyword.bytes.get_mut(..word.len()) {
        start.copy_from_slice(word);
        keyword.bytes.make_ascii_uppercase();
        keyword.length = word.len();
    }
    keyword
}

impl std::ops::Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}
