//! Lua's string patterns. Lua 5.1's own matcher recurses without a limit, and a match that
//! backtracks for hours never triggers the hook; this one has a limit and can be killed.

use std::ops::Range;

use mlua::{Error, Result};
use smallvec::SmallVec;

use crate::base::limits::MAX_SCRIPT_NESTING;
use crate::script::Guard;
use crate::script::guard::STEPS_PER_TICK;

const MAX_CAPTURES: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Capture {
    Open(usize),
    Closed(Range<usize>),
    /// A position capture, from `()`.
    Position(usize),
}

pub struct Matcher<'a> {
    pub subject: &'a [u8],
    pub captures: SmallVec<[Capture; 4]>,
    guard: &'a Guard,
    steps: usize,
    depth: usize,
}

/// Where a match ends, if there is one.
type MatchEnd = Result<Option<usize>>;

impl<'a> Matcher<'a> {
    pub fn new(subject: &'a [u8], guard: &'a Guard) -> Self {
        Self { subject, captures: SmallVec::new(), guard, steps: 0, depth: 0 }
    }

    /// Matches at exactly `start`. A leading `^` is the caller's to handle.
    pub fn match_at(&mut self, start: usize, pattern: &[u8]) -> MatchEnd {
        self.captures.clear();
        self.nested(start, pattern)
    }

    fn count_steps(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        while self.steps >= STEPS_PER_TICK as usize {
            self.steps -= STEPS_PER_TICK as usize;
            self.guard.tick()?;
        }
        Ok(())
    }

    fn nested(&mut self, at: usize, pattern: &[u8]) -> MatchEnd {
        if self.depth == MAX_SCRIPT_NESTING {
            return Err(Error::runtime("pattern too complex"));
        }
        self.depth += 1;
        let found = self.sequence(at, pattern);
        self.depth -= 1;
        found
    }

    fn sequence(&mut self, mut at: usize, mut pattern: &[u8]) -> MatchEnd {
        loop {
            self.count_steps(1)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.subject.len()).then_some(at)),
                [b'(', b')', rest @ ..] => return self.open(Capture::Position(at), at, rest),
                [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest),
                [b')', rest @ ..] => return self.close(at, rest),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
                [b'%', b'b', ..] => return Err(Error::runtime("unbalanced pattern")),
                [b'%', b'f', rest @ ..] => self.frontier(at, rest)?,
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.back_reference(*digit, at)?, rest),
                _ => match split_class(pattern)? {
                    (class, [b'*', rest @ ..]) => return self.longest(at, 0, class, rest),
                    (class, [b'+', rest @ ..]) => return self.longest(at, 1, class, rest),
                    (class, [b'-', rest @ ..]) => return self.shortest(at, class, rest),
                    (class, [b'?', rest @ ..]) => {
                        if self.has(at, class)?
                            && let Some(end) = self.nested(at + 1, rest)?
                        {
                            return Ok(Some(end));
                        }
                        (Some(at), rest)
                    }
                    (class, rest) => (self.has(at, class)?.then_some(at + 1), rest),
                },
            };
            let Some(next) = next else { return Ok(None) };
            (at, pattern) = (next, rest);
        }
    }

    fn has(&mut self, at: usize, class: &[u8]) -> Result<bool> {
        self.count_steps(class.len())?;
        Ok(self.subject.get(at).is_some_and(|&byte| class_contains(class, byte)))
    }

    fn longest(&mut self, at: usize, least: usize, class: &[u8], rest: &[u8]) -> MatchEnd {
        let mut end = at;
        while self.has(end, class)? {
            end += 1;
        }
        (at + least..=end).rev().find_map(|end| self.nested(end, rest).transpose()).transpose()
    }

    fn shortest(&mut self, mut at: usize, class: &[u8], rest: &[u8]) -> MatchEnd {
        loop {
            let found = self.nested(at, rest)?;
            if found.is_some() || !self.has(at, class)? {
                return Ok(found);
            }
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture, at: usize, rest: &[u8]) -> MatchEnd {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Error::runtime("too many captures"));
        }
        self.captures.push(capture);
        let found = self.nested(at, rest)?;
        if found.is_none() {
            self.captures.pop();
        }
        Ok(found)
    }

    fn close(&mut self, at: usize, rest: &[u8]) -> MatchEnd {
        let innermost = self.captures.iter().enumerate().rev().find_map(|(index, it)| match it {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or_else(|| Error::runtime("invalid pattern capture"))?;
        self.captures[index] = Capture::Closed(start..at);
        let found = self.nested(at, rest)?;
        if found.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(found)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> MatchEnd {
        if self.subject.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut depth = 1_usize;
        let length = self.subject[at + 1..].iter().position(|&byte| {
            depth = if byte == close { depth - 1 } else { depth + usize::from(byte == open) };
            depth == 0
        });
        self.count_steps(length.unwrap_or(self.subject.len() - at))?;
        Ok(length.map(|length| at + length + 2))
    }

    fn frontier<'p>(&mut self, at: usize, pattern: &'p [u8]) -> Result<(Option<usize>, &'p [u8])> {
        if !pattern.starts_with(b"[") {
            return Err(Error::runtime("missing '[' after '%f' in pattern"));
        }
        let (set, rest) = split_class(pattern)?;
        self.count_steps(set.len())?;
        let is_inside = |at: usize| class_contains(set, self.subject.get(at).copied().unwrap_or(0));
        Ok(((!is_inside(at.wrapping_sub(1)) && is_inside(at)).then_some(at), rest))
    }

    fn back_reference(&mut self, digit: u8, at: usize) -> MatchEnd {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))).cloned() {
            Some(Capture::Closed(range)) => {
                self.count_steps(range.len())?;
                let end = at + range.len();
                Ok(self.subject[at..].starts_with(&self.subject[range]).then_some(end))
            }
            Some(Capture::Position(_)) => Ok(None),
            _ => Err(Error::runtime("invalid capture index")),
        }
    }
}

/// Splits off the first item that matches one byte: `a`, `.`, `%d` or `[...]`.
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    let length = match pattern {
        [b'%'] => return Err(Error::runtime("malformed pattern (ends with '%')")),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            // A `]` in the first place is a member.
            let mut end = 1 + usize::from(rest.starts_with(b"^"));
            loop {
                end += match pattern.get(end) {
                    Some(b'%') => 2,
                    Some(_) => 1,
                    None => return Err(Error::runtime("malformed pattern (missing ']')")),
                };
                if pattern.get(end) == Some(&b']') {
                    break end + 1;
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(length))
}

fn class_contains(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', name] => named_class_contains(*name, byte),
        [b'[', b'^', members @ .., b']'] => !set_contains(members, byte),
        [b'[', members @ .., b']'] => set_contains(members, byte),
        _ => class == [byte],
    }
}

fn set_contains(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (is_member, rest) = match members {
            [] => return false,
            [b'%', name, rest @ ..] => (named_class_contains(*name, byte), rest),
            [first, b'-', last, rest @ ..] => ((*first..=*last).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_member {
            return true;
        }
        members = rest;
    }
}

/// A capital names the complement, and anything that is no class's name stands for itself.
fn named_class_contains(name: u8, byte: u8) -> bool {
    let is_member = match name.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return name == byte,
    };
    is_member != name.is_ascii_uppercase()
}
