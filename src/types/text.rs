//! A string of bytes.

use std::borrow::Cow;
use std::ops::Range;

use either::Either;
use smallvec::SmallVec;
use triomphe::Arc;

use super::{UNKNOWN_EFFECT, decode_position};
use crate::base::codec::{Damaged, Decoder, Encode};
use crate::base::effect::{Editor, Effect, Stored};

/// A longer string is split into chunks of this size, so that a write to one that a snapshot shares
/// copies no more than that.
const CHUNK_BYTES: usize = if cfg!(test) { 64 } else { 256 * 1024 };

#[derive(Debug, Clone)]
pub enum Text {
    Contiguous(SmallVec<[u8; 24]>),
    /// Every chunk but the last is full.
    Chunked(Vec<Arc<Vec<u8>>>),
}

impl Default for Text {
    fn default() -> Self {
        Self::Contiguous(SmallVec::new())
    }
}

impl From<&[u8]> for Text {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() <= CHUNK_BYTES {
            return Self::Contiguous(SmallVec::from_slice(bytes));
        }
        Self::Chunked(bytes.chunks(CHUNK_BYTES).map(|chunk| Arc::new(chunk.to_vec())).collect())
    }
}

impl Text {
    /// The longest string, whatever `proto-max-bulk-len` allows.
    pub const MAX_BYTES: usize = CHUNK_BYTES << 16;

    pub fn len(&self) -> usize {
        match self {
            Self::Contiguous(bytes) => bytes.len(),
            Self::Chunked(chunks) => {
                chunks.last().map_or(0, |last| (chunks.len() - 1) * CHUNK_BYTES + last.len())
            }
        }
    }

    /// The bytes, without joining them.
    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        match self {
            Self::Contiguous(bytes) => Either::Left(std::iter::once(&bytes[..])),
            Self::Chunked(chunks) => Either::Right(chunks.iter().map(|chunk| &chunk[..])),
        }
    }

    /// The bytes, if they are contiguous.
    #[inline]
    pub fn as_short(&self) -> Option<&[u8]> {
        if let Self::Contiguous(bytes) = self { Some(bytes) } else { None }
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        self.range(0..self.len())
    }

    /// The range must lie within the string.
    pub fn range(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        match self {
            Self::Contiguous(bytes) => Cow::Borrowed(&bytes[range]),
            Self::Chunked(chunks) => {
                let mut joined = Vec::with_capacity(range.len());
                for (index, within) in chunk_ranges(range) {
                    joined.extend_from_slice(&chunks[index][within]);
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
            Self::Contiguous(whole) => whole[range].copy_from_slice(bytes),
            Self::Chunked(chunks) => {
                for (index, within) in chunk_ranges(range) {
                    let (part, rest) = bytes.split_at(within.len());
                    Arc::make_mut(&mut chunks[index])[within].copy_from_slice(part);
                    bytes = rest;
                }
            }
        }
    }

    /// Pads with zeros. Full chunks of zeros share one allocation until they are written.
    fn grow(&mut self, length: usize) {
        match self {
            Self::Contiguous(whole) if length <= CHUNK_BYTES => whole.resize(length, 0),
            Self::Contiguous(whole) => {
                *self = Self::Chunked(vec![Arc::new(std::mem::take(whole).into_vec())]);
                self.grow(length);
            }
            Self::Chunked(chunks) => {
                let (mut zeros, last) = (None, chunks.len() - 1);
                for (index, within) in chunk_ranges(last * CHUNK_BYTES..length) {
                    if index > last && within.end == CHUNK_BYTES {
                        let zeros = zeros.get_or_insert_with(|| Arc::new(vec![0; CHUNK_BYTES]));
                        chunks.push(Arc::clone(zeros));
                    } else if index > last {
                        chunks.push(Arc::new(vec![0; within.end]));
                    } else if chunks[last].len() < within.end {
                        let chunk = Arc::make_mut(&mut chunks[last]);
                        chunk.reserve_exact(CHUNK_BYTES - chunk.len());
                        chunk.resize(within.end, 0);
                    }
                }
            }
        }
    }
}

/// Each chunk that a range touches, and the range within that chunk.
fn chunk_ranges(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    (range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES)).map(move |index| {
        let base = index * CHUNK_BYTES;
        (index, range.start.saturating_sub(base)..(range.end - base).min(CHUNK_BYTES))
    })
}

const WRITE: u8 = 1;
const REPLACE: u8 = 2;

enum TextEffect<'a> {
    Write { offset: usize, bytes: &'a [u8] },
    Replace { bytes: &'a [u8] },
}

impl Effect for TextEffect<'_> {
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
        recorder.record(&TextEffect::Write { offset, bytes });
        text.write(offset, bytes);
    }

    pub fn replace(&mut self, bytes: &[u8]) {
        let (text, recorder) = self.parts();
        recorder.record(&TextEffect::Replace { bytes });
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
        for (index, bytes) in self.chunks().enumerate() {
            match index * CHUNK_BYTES {
                0 => emit(&TextEffect::Replace { bytes }),
                offset => emit(&TextEffect::Write { offset, bytes }),
            }
        }
    }

    fn is_vacant(&self) -> bool {
        false
    }

    fn drop_effort(&self) -> usize {
        self.len().div_ceil(CHUNK_BYTES)
    }

    fn memory_usage(&self) -> usize {
        match self {
            Self::Contiguous(bytes) if !bytes.spilled() => size_of::<Self>(),
            _ => size_of::<Self>() + self.len(),
        }
    }
}
