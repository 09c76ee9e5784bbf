//! Finds requests in a connection's bytes, without copying and without starting over.
//!
//! ```text
//! framed   *2\r\n $4\r\nXLEN\r\n $5\r\nticks\r\n
//! inline   XLEN "ticks"\r\n
//! ```

use smallvec::SmallVec;

use crate::base::limits::{
    MAX_ARGUMENTS, MAX_ARGUMENTS_BEFORE_AUTH, MAX_BULK_BYTES_BEFORE_AUTH, MAX_INLINE_BYTES,
};
use crate::base::number::parse_integer;
use crate::base::words::split_words;

/// A request's words, borrowed from the bytes that were read.
pub type Argv<'a> = SmallVec<[&'a [u8]; 16]>;

/// A request that outlives the read buffer: queued, blocked or inline.
#[derive(Debug, Clone, Default)]
pub struct OwnedRequest {
    bytes: Vec<u8>,
    ends: SmallVec<[usize; 10]>,
}

impl OwnedRequest {
    pub fn argv(&self) -> Argv<'_> {
        let mut start = 0;
        self.ends.iter().map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end]).collect()
    }

    pub fn memory_usage(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + self.ends.len() * size_of::<usize>()
    }
}

impl<Word: AsRef<[u8]>> FromIterator<Word> for OwnedRequest {
    fn from_iter<Words: IntoIterator<Item = Word>>(words: Words) -> Self {
        let mut request = Self { bytes: Vec::with_capacity(96), ends: SmallVec::new() };
        for word in words {
            request.bytes.extend_from_slice(word.as_ref());
            request.ends.push(request.bytes.len());
        }
        request
    }
}

/// What a connection has read and the engine has not yet run.
#[derive(Debug, Default)]
pub struct Input {
    pub bytes: Vec<u8>,
    /// Where the next request starts.
    pub start: usize,
    pub parser: Parser,
}

impl Input {
    pub fn unread(&self) -> usize {
        self.bytes.len() - self.start
    }

    /// Drops the bytes already run, once they outnumber the rest, which keeps the copying linear.
    pub fn compact(&mut self) {
        if self.start >= self.unread() {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct RequestLimits {
    pub max_bulk_bytes: usize,
    pub authenticated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountLineTooLong,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("unauthenticated multibulk length")]
    CountBeforeAuth,
    #[error("too big bulk count string")]
    LengthLineTooLong,
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated bulk length")]
    LengthBeforeAuth,
}

#[derive(Debug)]
pub enum Parsed {
    Incomplete,
    /// The words are in the caller's `Argv`. There may be none, in which case the request is
    /// ignored.
    Framed {
        length: usize,
    },
    Inline {
        length: usize,
        request: Box<OwnedRequest>,
    },
}

/// How far an incomplete request has been checked. It keeps no words, so a declared count or
/// length allocates nothing; a request that arrived in pieces is walked once more when whole.
#[derive(Debug, Default)]
pub struct Parser {
    /// The offset of the next argument, and how many remain.
    resume: Option<(usize, usize)>,
    /// No line ends between the current line's start and this offset.
    searched: usize,
}

impl Parser {
    /// `bytes` starts at a request, the same one on each call until that is complete.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        bytes: &'a [u8],
        limits: RequestLimits,
        argv: &mut Argv<'a>,
    ) -> Result<Parsed, ProtocolError> {
        argv.clear();
        match bytes.first() {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => {}
            Some(_) => return self.inline(bytes),
        }
        if let Some((at, remaining)) = self.resume {
            if self.arguments(bytes, at, remaining, limits, |_| ())?.is_none() {
                return Ok(Parsed::Incomplete);
            }
            *self = Self::default();
        }
        let Some((count, at)) = self.count(bytes, limits)? else { return Ok(Parsed::Incomplete) };
        Ok(match self.arguments(bytes, at, count, limits, |word| argv.push(word))? {
            Some(length) => {
                self.searched = 0;
                Parsed::Framed { length }
            }
            None => Parsed::Incomplete,
        })
    }

    #[inline]
    fn count(
        &mut self,
        bytes: &[u8],
        limits: RequestLimits,
    ) -> Result<Option<(usize, usize)>, ProtocolError> {
        if let Some(line) = short_number_line(bytes, b'*').filter(|_| limits.authenticated) {
            return Ok(Some(line));
        }
        let Some((count, next)) = self.number_line(bytes, 0, ProtocolError::CountLineTooLong)?
        else {
            return Ok(None);
        };
        match count.map(|count| count.max(0) as usize) {
            Some(count) if count <= MAX_ARGUMENTS_BEFORE_AUTH => Ok(Some((count, next))),
            Some(count) if count <= MAX_ARGUMENTS && limits.authenticated => {
                Ok(Some((count, next)))
            }
            Some(count) if count <= MAX_ARGUMENTS => Err(ProtocolError::CountBeforeAuth),
            _ => Err(ProtocolError::InvalidCount),
        }
    }

    /// Returns the offset past the last argument, if they are all there.
    #[inline(always)]
    fn arguments<'a>(
        &mut self,
        bytes: &'a [u8],
        mut at: usize,
        mut remaining: usize,
        limits: RequestLimits,
        mut keep: impl FnMut(&'a [u8]),
    ) -> Result<Option<usize>, ProtocolError> {
        while remaining > 0 {
            let mut rest = &bytes[at..];
            while let Some(word) = take_short_argument(&mut rest) {
                keep(word);
                remaining -= 1;
                if remaining == 0 {
                    return Ok(Some(bytes.len() - rest.len()));
                }
            }
            at = bytes.len() - rest.len();
            let Some((length, start)) = self.length(bytes, at, limits)? else { break };
            let Some(with_line_end) = bytes.get(start..start + length + 2) else { break };
            keep(&with_line_end[..length]);
            at = start + length + 2;
            remaining -= 1;
        }
        if remaining > 0 {
            self.resume = Some((at, remaining));
            return Ok(None);
        }
        Ok(Some(at))
    }

    fn length(
        &mut self,
        bytes: &[u8],
        at: usize,
        limits: RequestLimits,
    ) -> Result<Option<(usize, usize)>, ProtocolError> {
        let Some((length, next)) = self.number_line(bytes, at, ProtocolError::LengthLineTooLong)?
        else {
            return Ok(None);
        };
        if bytes[at] != b'$' {
            return Err(ProtocolError::NotBulk(bytes[at]));
        }
        let length = length
            .and_then(|length| usize::try_from(length).ok())
            .filter(|&length| length <= limits.max_bulk_bytes)
            .ok_or(ProtocolError::InvalidLength)?;
        if length > MAX_BULK_BYTES_BEFORE_AUTH && !limits.authenticated {
            return Err(ProtocolError::LengthBeforeAuth);
        }
        Ok(Some((length, next)))
    }

    /// Reads a line such as `$12`: its number, if it is one, and the offset of the next line.
    fn number_line(
        &mut self,
        bytes: &[u8],
        at: usize,
        too_long: ProtocolError,
    ) -> Result<Option<(Option<i64>, usize)>, ProtocolError> {
        let end = self.line_end(bytes, at, b'\r', too_long)?;
        let whole = end.filter(|end| end + 1 < bytes.len());
        Ok(whole.map(|end| (bytes.get(at + 1..end).and_then(parse_integer), end + 2)))
    }

    fn line_end(
        &mut self,
        bytes: &[u8],
        start: usize,
        terminator: u8,
        too_long: ProtocolError,
    ) -> Result<Option<usize>, ProtocolError> {
        let from = self.searched.max(start);
        let end = memchr::memchr(terminator, &bytes[from..]).map(|found| from + found);
        self.searched = end.unwrap_or(bytes.len());
        if self.searched - start > MAX_INLINE_BYTES { Err(too_long) } else { Ok(end) }
    }

    fn inline(&mut self, bytes: &[u8]) -> Result<Parsed, ProtocolError> {
        let Some(end) = self.line_end(bytes, 0, b'\n', ProtocolError::InlineTooLong)? else {
            return Ok(Parsed::Incomplete);
        };
        self.searched = 0;
        let words = split_words(&bytes[..end]).ok_or(ProtocolError::UnbalancedQuotes)?;
        Ok(Parsed::Inline { length: end + 1, request: Box::new(words.iter().collect()) })
    }
}

/// The number in a line of one or two digits, which is below every limit on a length, and the
/// offset of the next line.
#[inline(always)]
fn short_number_line(bytes: &[u8], kind: u8) -> Option<(usize, usize)> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match *bytes.first_chunk::<5>()? {
        [first, ..] if first != kind => None,
        [_, units @ b'0'..=b'9', b'\r', _, _] => Some((digit(units), 4)),
        [_, tens @ b'1'..=b'9', units @ b'0'..=b'9', b'\r', _] => {
            Some((digit(tens) * 10 + digit(units), 5))
        }
        _ => None,
    }
}

#[inline(always)]
fn take_short_argument<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, start) = short_number_line(bytes, b'$')?;
    let (framed, rest) = bytes.split_at_checked(start + length + 2)?;
    *bytes = rest;
    Some(&framed[start..start + length])
}

#[cfg(test)]
mod tests;
