//! A stream's plain blocks and its spans as one sequence, in ID order.

use std::borrow::Cow;
use std::sync::Arc;

use super::Entries;
use super::block::Block;
use super::entry::Entry;
use super::frame::{Expanded, ReadError};
use super::span::Span;
use crate::stream::StreamId;

#[derive(Clone, Copy)]
pub(in crate::stream) enum Part<'a> {
    Block(&'a Block),
    Span(&'a Span),
}

impl Part<'_> {
    #[inline]
    pub fn base(self) -> StreamId {
        match self {
            Self::Block(block) => block.base,
            Self::Span(span) => span.base,
        }
    }

    #[inline]
    pub fn last(self) -> StreamId {
        match self {
            Self::Block(block) => block.last,
            Self::Span(span) => span.last,
        }
    }

    /// The ID of its first live entry.
    #[inline]
    pub fn first_id(self) -> Option<StreamId> {
        match self {
            Self::Block(block) => block.first_id(),
            Self::Span(span) => Some(span.first),
        }
    }

    #[inline]
    pub fn live(self) -> u64 {
        match self {
            Self::Block(block) => block.live.into(),
            Self::Span(span) => span.live.into(),
        }
    }

    #[inline]
    pub fn payload(self) -> u64 {
        match self {
            Self::Block(block) => block.payload,
            Self::Span(span) => span.payload,
        }
    }

    #[inline]
    pub fn block_count(self) -> u64 {
        match self {
            Self::Block(_) => 1,
            Self::Span(span) => span.blocks.len() as u64,
        }
    }

    /// The ordinal of the block that follows it, if it has lost no entry.
    pub fn end_ordinal(self) -> u64 {
        match self {
            Self::Block(block) => block.ordinal.wrapping_add(block.live.into()),
            Self::Span(span) => span.end_ordinal,
        }
    }
}

impl Entries {
    pub(in crate::stream) fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.parts_past(|_| false)
    }

    /// The parts after those whose bases are `below`.
    #[inline]
    pub(in crate::stream) fn parts_past<F: Fn(&StreamId) -> bool + Copy>(
        &self,
        below: F,
    ) -> impl Iterator<Item = Part<'_>> + use<'_, F> {
        let mut blocks = self.blocks.iter_past(below).peekable();
        let mut spans = self.packed.as_ref().map(|packed| packed.spans.iter_past(below).peekable());
        std::iter::from_fn(move || {
            let is_next = |span: &&Span| blocks.peek().is_none_or(|block| span.base < block.base);
            let span = spans.as_mut().and_then(|spans| spans.next_if(is_next));
            span.map(Part::Span).or_else(|| blocks.next().map(Part::Block))
        })
    }

    /// The last part whose base is `below`.
    #[inline]
    pub(in crate::stream) fn last_part_where(
        &self,
        below: impl Fn(&StreamId) -> bool + Copy,
    ) -> Option<Part<'_>> {
        let block = self.blocks.last_where(below);
        match self.packed.as_ref().and_then(|packed| packed.spans.last_where(below)) {
            Some(span) if block.is_none_or(|block| block.base < span.base) => {
                Some(Part::Span(span))
            }
            _ => block.map(Part::Block),
        }
    }

    /// The only part that could hold `id`.
    #[inline]
    pub(in crate::stream) fn part_of(&self, id: StreamId) -> Option<Part<'_>> {
        self.last_part_where(|&base| base <= id)
    }

    /// The first part that reaches as far as `id`.
    #[inline]
    pub(in crate::stream) fn part_from(&self, id: StreamId) -> Option<Part<'_>> {
        let holding = self.part_of(id).filter(|part| part.last() >= id);
        holding.or_else(|| self.parts_past(|&base| base <= id).next())
    }

    /// The first block that reaches as far as `id`. It stays packed if it is.
    pub(in crate::stream) fn block_from(
        &self,
        id: StreamId,
    ) -> Result<Option<Cow<'_, Block>>, ReadError> {
        let choose = |blocks: &[Block]| blocks.partition_point(|block| block.last < id);
        self.part_from(id).map(|part| BlockFinder::default().block(part, choose)).transpose()
    }

    /// What it would take from a budget to read the entry now.
    pub fn reading_cost(&self, id: StreamId) -> usize {
        match self.packed.as_ref().and_then(|_| self.part_from(id)) {
            Some(Part::Span(span)) => span.reading_cost(),
            _ => 0,
        }
    }

    /// How many blocks have entries.
    pub fn nonempty_block_count(&self) -> usize {
        self.block_count() - self.blocks.iter().filter(|block| block.live == 0).count()
    }

    /// Shows `visit` the entries of each block that has any. Frames are read past the cache, since
    /// this is for one pass over everything.
    pub fn try_for_each_block<E: From<ReadError>>(
        &self,
        mut visit: impl FnMut(&[Entry]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visit = |block: &Block| visit(&block.entries().collect::<Vec<_>>());
        self.parts().try_for_each(|part| match part {
            Part::Block(block) if block.live == 0 => Ok(()),
            Part::Block(block) => visit(block),
            Part::Span(span) => {
                let frame = span.expand_once()?;
                span.blocks_in(&frame)?.iter().try_for_each(&mut visit)
            }
        })
    }
}

/// Finds blocks wherever they lie, and holds the frame of the last one.
#[derive(Default)]
pub(super) struct BlockFinder<'a> {
    open: Option<(&'a Span, Arc<Expanded>)>,
    /// The work of the frames that it did not find in the cache, in a budget's units.
    pub cost: usize,
}

impl<'a> BlockFinder<'a> {
    /// The block of `part` that `choose` gives the index of, among those of a span.
    #[inline]
    pub fn block(
        &mut self,
        part: Part<'a>,
        choose: impl FnOnce(&[Block]) -> usize,
    ) -> Result<Cow<'a, Block>, ReadError> {
        match part {
            Part::Block(block) => Ok(Cow::Borrowed(block)),
            Part::Span(span) => {
                let blocks = self.open(span)?;
                Ok(Cow::Owned(blocks[choose(blocks)].clone()))
            }
        }
    }

    fn open(&mut self, span: &'a Span) -> Result<&[Block], ReadError> {
        self.open.take_if(|(open, _)| !std::ptr::eq(*open, span));
        let (_, frame) = match &mut self.open {
            Some(open) => open,
            none => {
                self.cost += span.reading_cost();
                none.insert((span, span.expand()?))
            }
        };
        span.blocks_in(frame)
    }
}

/// The index of the only block that could hold `id`, which must not lie before the first.
pub(super) fn index_of(blocks: &[Block], id: StreamId) -> usize {
    blocks.partition_point(|block| block.base <= id) - 1
}
