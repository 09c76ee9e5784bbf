//! A list of strings.

use std::ops::Range;

use either::Either;

use super::{Blob, NO_SUCH_ITEM, UNKNOWN_EFFECT, decode_position, decode_span, estimate_total};
use crate::base::codec::{Damaged, Decoder, Encode};
use crate::base::effect::{Editor, Effect, Stored};
use crate::collections::rope::Rope;

#[derive(Debug, Clone, Default)]
pub struct List {
    items: Rope<Blob>,
}

/// An end of a list, or of a sorted set's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    /// The positions of up to `count` items at this end of `length`.
    pub fn span(self, count: usize, length: usize) -> Range<usize> {
        match self {
            Self::Front => 0..count.min(length),
            Self::Back => length.saturating_sub(count)..length,
        }
    }

    /// The items, starting from this end.
    pub fn walk<I: DoubleEndedIterator>(self, items: I) -> Either<I, std::iter::Rev<I>> {
        match self {
            Self::Front => Either::Left(items),
            Self::Back => Either::Right(items.rev()),
        }
    }
}

impl List {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn get(&self, index: usize) -> Option<&Blob> {
        self.items.get(index)
    }

    /// The range must lie within the list.
    pub fn range(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        self.items.range(range).map(|item| &**item)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        self.range(0..self.len())
    }

    pub fn push_back(&mut self, item: &[u8]) {
        self.items.insert(self.len(), item.into());
    }
}

const INSERT: u8 = 1;
const REPLACE: u8 = 2;
const REMOVE: u8 = 3;

enum ListEffect<'a> {
    Insert { index: usize, item: &'a [u8] },
    Replace { index: usize, item: &'a [u8] },
    Remove { span: Range<usize> },
}

impl Effect for ListEffect<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Insert { index, item } | Self::Replace { index, item } => {
                out.push(if matches!(self, Self::Insert { .. }) { INSERT } else { REPLACE });
                out.put_uint(*index as u64);
                out.put_bytes(item);
            }
            Self::Remove { span } => {
                out.push(REMOVE);
                out.put_uint(span.start as u64);
                out.put_uint(span.len() as u64);
            }
        }
    }
}

/// Positions must lie within the list.
impl Editor<'_, List> {
    pub fn push(&mut self, end: End, item: &[u8]) {
        self.insert(end.span(0, self.len()).start, item);
    }

    pub fn insert(&mut self, index: usize, item: &[u8]) {
        let (list, recorder) = self.parts();
        recorder.record(&ListEffect::Insert { index, item });
        list.items.insert(index, item.into());
    }

    pub fn replace(&mut self, index: usize, item: &[u8]) {
        let (list, recorder) = self.parts();
        recorder.record(&ListEffect::Replace { index, item });
        list.items.replace(index, item.into());
    }

    pub fn remove(&mut self, span: Range<usize>) {
        if !span.is_empty() {
            let (list, recorder) = self.parts();
            recorder.record(&ListEffect::Remove { span: span.clone() });
            list.items.remove(span);
        }
    }

    pub fn pop(&mut self, end: End) -> Option<Blob> {
        let span = end.span(1, self.len());
        let item = self.get(span.start).cloned();
        self.remove(span);
        item
    }

    /// Removes the `limit` copies of an item that are nearest to one end, and counts them.
    pub fn remove_equal(&mut self, item: &[u8], from: End, limit: usize) -> usize {
        let found = from.walk(self.iter().enumerate()).filter(|&(_, other)| other == item);
        let mut indexes: Vec<usize> = found.map(|(index, _)| index).take(limit).collect();
        indexes.sort_unstable();
        for run in indexes.chunk_by(|left, right| left + 1 == *right).rev() {
            self.remove(run[0]..run[0] + run.len());
        }
        indexes.len()
    }
}

impl Stored for List {
    fn replay(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        let length = self.len();
        match input.byte()? {
            INSERT => self.items.insert(decode_position(input, length)?, input.bytes()?.into()),
            REPLACE => {
                let index = decode_position(input, length.checked_sub(1).ok_or(NO_SUCH_ITEM)?)?;
                self.items.replace(index, input.bytes()?.into());
            }
            REMOVE => self.items.remove(decode_span(input, length)?),
            _ => return Err(UNKNOWN_EFFECT),
        }
        Ok(())
    }

    fn rebuild(&self, emit: &mut dyn FnMut(&dyn Effect)) {
        self.iter().enumerate().for_each(|(index, item)| emit(&ListEffect::Insert { index, item }));
    }

    fn is_vacant(&self) -> bool {
        self.len() == 0
    }

    fn drop_effort(&self) -> usize {
        self.len()
    }

    fn memory_usage(&self) -> usize {
        let sizes = self.items.range(0..self.len()).map(Blob::memory_usage);
        size_of::<Self>() + estimate_total(sizes, self.len())
    }
}
