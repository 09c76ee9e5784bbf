//! Takes blocks out of their frames before they change.
//!
//! This is the only step of a trim or a deletion that can fail. It comes first, and changes nothing
//! that a client can see.

use std::ops::RangeInclusive;

use super::block::Block;
use super::frame::ReadError;
use super::parts::{Part, index_of};
use super::span::Span;
use super::{Entries, Packed};
use crate::stream::StreamId;

/// The oldest blocks, taken together.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::stream) struct Prefix {
    pub blocks: u64,
    pub entries: u64,
    pub payload: u64,
    /// The last ID of its last block.
    pub last: StreamId,
}

impl Prefix {
    #[inline]
    pub fn and(self, part: Part) -> Self {
        Self {
            blocks: self.blocks + part.block_count(),
            entries: self.entries + part.live(),
            payload: self.payload + part.payload(),
            last: part.last(),
        }
    }

    #[inline]
    fn take_while<'a>(
        parts: impl Iterator<Item = Part<'a>>,
        takes: impl Fn(Self, Part) -> bool,
    ) -> (Self, Option<Part<'a>>) {
        let mut prefix = Self::default();
        for part in parts {
            if !takes(prefix, part) {
                return (prefix, Some(part));
            }
            prefix = prefix.and(part);
        }
        (prefix, None)
    }
}

impl Entries {
    /// The longest prefix of whole parts that `takes` accepts one after another, and the next part.
    #[inline]
    pub(in crate::stream) fn prefix_while(
        &self,
        takes: impl Fn(Prefix, Part) -> bool,
    ) -> (Prefix, Option<Part<'_>>) {
        Prefix::take_while(self.parts(), takes)
    }

    /// As [`Self::prefix_while`], but block by block, and the next block becomes a plain one. It
    /// reads at most one frame, and none if `takes_some` says that nothing of it is to go.
    #[inline]
    pub(in crate::stream) fn unpack_after_prefix(
        &mut self,
        takes: impl Fn(Prefix, Part) -> bool,
        takes_some: impl Fn(Prefix, &Span) -> bool,
    ) -> Result<(Prefix, Option<&Block>), ReadError> {
        if self.packed.is_none() {
            return Ok(match Prefix::take_while(self.blocks.iter().map(Part::Block), takes) {
                (prefix, Some(Part::Block(block))) => (prefix, Some(block)),
                (prefix, _) => (prefix, None),
            });
        }
        let (mut prefix, next) = self.prefix_while(&takes);
        let mut base = next.map(Part::base);
        if let Some(Part::Span(span)) = next
            && takes_some(prefix, span)
        {
            self.unpack(&span.clone(), |blocks| {
                let mut index = 0;
                while index + 1 < blocks.len() && takes(prefix, Part::Block(&blocks[index])) {
                    prefix = prefix.and(Part::Block(&blocks[index]));
                    index += 1;
                }
                base = Some(blocks[index].base);
                index
            })?;
        }
        Ok((prefix, base.and_then(|base| self.blocks.get(&base))))
    }

    /// Makes the only block that could hold `id` a plain one.
    #[inline]
    pub(in crate::stream) fn unpack_block_of(&mut self, id: StreamId) -> Result<(), ReadError> {
        match self.packed.as_ref().and_then(|_| self.part_of(id)) {
            Some(Part::Span(span)) => self.unpack(&span.clone(), |blocks| index_of(blocks, id)),
            _ => Ok(()),
        }
    }

    /// Call before [`Self::trim`].
    #[inline]
    pub(in crate::stream) fn unpack_for_trim(
        &mut self,
        blocks: u64,
        entries: u32,
    ) -> Result<(), ReadError> {
        if self.packed.is_some() {
            let takes = |prefix: Prefix, part: Part| prefix.and(part).blocks <= blocks;
            self.unpack_after_prefix(takes, |prefix, _| prefix.blocks < blocks || entries > 0)?;
        }
        Ok(())
    }

    /// Call before [`Self::delete`].
    pub(in crate::stream) fn unpack_for_delete(
        &mut self,
        ids: &[StreamId],
    ) -> Result<(), ReadError> {
        if self.packed.is_none() {
            return Ok(());
        }
        for &id in ids {
            self.unpack_block_of(id)?;
        }
        match self.blocks.last() {
            Some(last)
                if last.live as usize <= ids.len() && ids.iter().any(|&id| id >= last.base) =>
            {
                self.unpack_for_drop(last.base)
            }
            _ => Ok(()),
        }
    }

    /// Call before removing the block at `base`. If it is the last, the one before it will take
    /// new entries, and so must be a plain one.
    pub(in crate::stream) fn unpack_for_drop(&mut self, base: StreamId) -> Result<(), ReadError> {
        let is_last = self.blocks.last().is_some_and(|last| last.base == base);
        base.previous().filter(|_| is_last).map_or(Ok(()), |before| self.unpack_block_of(before))
    }

    #[cold]
    fn unpack(
        &mut self,
        span: &Span,
        choose: impl FnOnce(&[Block]) -> usize,
    ) -> Result<(), ReadError> {
        let (block, around) = span.split(choose)?;
        span.frame.store().count_unpacked(block.size());
        let packed = self.packed.get_or_insert_default();
        packed.remove(span.base);
        for span in around.into_iter().flatten() {
            packed.split_spans.insert(span.base);
            packed.insert(span);
        }
        self.blocks.insert(block);
        self.update_packed();
        Ok(())
    }

    pub(in crate::stream) fn is_being_repaired(&self) -> bool {
        self.spans().next().is_some_and(|span| span.frame.store().is_repairing())
    }

    /// Removes the spans whose frames cannot be read, and returns the IDs that each covered.
    pub(in crate::stream) fn drop_unreadable(
        &mut self,
    ) -> Vec<(RangeInclusive<StreamId>, ReadError)> {
        let unreadable: Vec<_> =
            self.unreadable_spans().map(|(span, error)| (span.clone(), error)).collect();
        for (span, _) in &unreadable {
            self.packed.as_deref_mut().and_then(|packed: &mut Packed| packed.remove(span.base));
            self.len -= u64::from(span.live);
            self.payload -= span.payload;
            self.intact_after = self.intact_after.max(span.last);
            self.counters.max_deleted_id = self.counters.max_deleted_id.max(span.last);
        }
        self.update_packed();
        unreadable.into_iter().map(|(span, error)| (span.first..=span.last, error)).collect()
    }

    fn unreadable_spans(&self) -> impl Iterator<Item = (&Span, ReadError)> {
        let read = |span: &Span| span.blocks_in(&*span.frame.expand_once()?).map(drop);
        self.spans().filter_map(move |span| Some((span, read(span).err()?)))
    }
}
