//! A string of bytes.

use std::borrow::Cow;
use std::ops::Range;

use either::Either;
use smallvec::SmallVec;
use triomphe::Arc;

use super::{UNKNOWN_EFFECT, decode_position};
use crate::base::codec::{Damaged, Decoder, Encode};
use crate::base::effect::{Editor, Effect, Stored};

/// A longer string is cut into pieces of this size, so that a write copies no more than that away
/// from a snapshot.
const PIECE_BYTES: usize = if cfg!(test) { 64 } else { 256 * 1024 };

#[derive(Debug, Clone)]
pub enum Text {
    Whole(SmallVec<[u8; 24]>),
    /// All but the last are full.
    Pieces(Vec<Arc<Vec<u8>>>),
}

impl Default for Text {
    fn default() -> Self {
        Self::Whole(SmallVec::new())
    }
}

impl From<&[u8]> for Text {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() <= PIECE_BYTES {
            return Self::Whole(SmallVec::from_slice(bytes));
        }
        Self::Pieces(bytes.chunks(PIECE_BYTES).map(|piece| Arc::new(piece.to_vec())).collect())
    }
}

impl Text {
    /// Whatever `proto-max-bulk-len` allows.
    pub const MAX_BYTES: usize = PIECE_BYTES << 16;

    pub fn len(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Pieces(pieces) => {
                pieces.last().map_or(0, |last| (pieces.len() - 1) * PIECE_BYTES + last.len())
            }
        }
    }

    /// The bytes, without joining them.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        match self {
            Self::Whole(bytes) => Either::Left(std::iter::once(&bytes[..])),
            Self::Pieces(pieces) => Either::Right(pieces.iter().map(|piece| &piece[..])),
        }
    }

    /// The bytes, if they are in one piece.
    #[inline]
    pub fn as_short(&self) -> Option<&[u8]> {
        if let Self::Whole(bytes) = self { Some(bytes) } else { None }
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        self.range(0..self.len())
    }

    /// The range must lie within the string.
    pub fn range(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        match self {
            Self::Whole(bytes) => Cow::Borrowed(&bytes[range]),
            Self::Pieces(pieces) => {
                let mut joined = Vec::with_capacity(range.len());
                for (index, within) in cut(range) {
                    joined.extend_from_slice(&pieces[index][within]);
                }
                Cow::Owned(joined)
            }
        }
    }

    fn write(&mut self, offset: usize, mut bytes: &[u8]) {
        let range = offset..offset + bytes.len();
        if range.end > self.len() {
            self.grow(range.end);
        }
        match self {
            Self::Whole(whole) => whole[range].copy_from_slice(bytes),
            Self::Pieces(pieces) => {
                for (index, within) in cut(range) {
                    let (part, rest) = bytes.split_at(within.len());
                    Arc::make_mut(&mut pieces[index])[within].copy_from_slice(part);
                    bytes = rest;
                }
            }
        }
    }

    /// Pads with zeros. Whole pieces of them are one allocation until they are written.
    fn grow(&mut self, length: usize) {
        match self {
            Self::Whole(whole) if length <= PIECE_BYTES => whole.resize(length, 0),
            Self::Whole(whole) => {
                *self = Self::Pieces(vec![Arc::new(std::mem::take(whole).into_vec())]);
                self.grow(length);
            }
            Self::Pieces(pieces) => {
                let (mut zeros, last) = (None, pieces.len() - 1);
                for (index, within) in cut(last * PIECE_BYTES..length) {
                    if index > last && within.end == PIECE_BYTES {
                        let zeros = zeros.get_or_insert_with(|| Arc::new(vec![0; PIECE_BYTES]));
                        pieces.push(Arc::clone(zeros));
                    } else if index > last {
                        pieces.push(Arc::new(vec![0; within.end]));
                    } else if pieces[last].len() < within.end {
                        let piece = Arc::make_mut(&mut pieces[last]);
                        piece.reserve_exact(PIECE_BYTES - piece.len());
                        piece.resize(within.end, 0);
                    }
                }
            }
        }
    }
}

/// Each piece that a range touches, and the part of that piece.
fn cut(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    (range.start / PIECE_BYTES..range.end.div_ceil(PIECE_BYTES)).map(move |index| {
        let base = index * PIECE_BYTES;
        (index, range.start.saturating_sub(base)..(range.end - base).min(PIECE_BYTES))
    })
}

const WRITE: u8 = 1;
const REPLACE: u8 = 2;

enum Change<'a> {
    Write { offset: usize, bytes: &'a [u8] },
    Replace { bytes: &'a [u8] },
}

impl Effect for Change<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Write { offset, bytes } => {
                out.push(WRITE);
                out.put_uint(offset as u64);
                out.put_bytes(bytes);
            }
            Self::Replace { bytes } => {
                out.push(REPLACE);
                out.put_bytes(bytes);
            }
        }
    }
}

impl Editor<'_, Text> {
    /// Overwrites from `offset`, after padding with zeros as far as that.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let (text, recorder) = self.parts();
        recorder.record(&Change::Write { offset, bytes });
        text.write(offset, bytes);
    }

    pub fn replace(&mut self, bytes: &[u8]) {
        let (text, recorder) = self.parts();
        recorder.record(&Change::Replace { bytes });
        *text = Text::from(bytes);
    }
}

impl Stored for Text {
    fn replay(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        match input.byte()? {
            WRITE => self.write(decode_position(input, Self::MAX_BYTES)?, input.bytes()?),
            REPLACE => *self = Self::from(input.bytes()?),
            _ => return Err(UNKNOWN_EFFECT),
        }
        Ok(())
    }

    fn rebuild(&self, emit: &mut dyn FnMut(&dyn Effect)) {
        for (index, bytes) in self.pieces().enumerate() {
            match index * PIECE_BYTES {
                0 => emit(&Change::Replace { bytes }),
                offset => emit(&Change::Write { offset, bytes }),
            }
        }
    }

    fn is_vacant(&self) -> bool {
        false
    }

    fn drop_effort(&self) -> usize {
        self.len().div_ceil(PIECE_BYTES)
    }

    fn memory_usage(&self) -> usize {
        match self {
            Self::Whole(bytes) if !bytes.spilled() => size_of::<Self>(),
            _ => size_of::<Self>() + self.len(),
        }
    }
}
