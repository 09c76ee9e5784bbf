//! Packs closed blocks into frames, and merges small frames.
//!
//! The executor plans, another thread compresses, and the executor installs each result unless its
//! parts have changed meanwhile. None of it is an effect: the entries stay what they were.

use std::sync::Arc;

use super::Entries;
use super::block::Block;
use super::frame::codec::FrameEncoder;
use super::frame::{FrameStore, ReadError};
use super::parts::Part;
use super::span::Span;
use crate::base::limits::MAX_FRAME_BYTES;
use crate::stream::StreamId;

/// What a frame expands to, unless one block is larger.
const FRAME_BYTES: usize = if cfg!(test) { 1024 } else { 64 * 1024 };

/// A smaller span may be merged with its neighbours.
pub(super) const SMALL_SPAN_BYTES: usize = FRAME_BYTES / 4 * 3;

/// Small parts are merged once they fill a frame, or once there are this many of them.
const PARTS_TO_MERGE: usize = 8;

/// At least what a block adds to a frame beside its entries. It also bounds their number.
const BLOCK_OVERHEAD: usize = 16;

/// Which blocks may be packed.
#[derive(Debug, Clone, Copy)]
pub struct PackRange {
    /// Earlier ones are about to be trimmed.
    pub from: StreamId,
    /// Blocks that start here or later are not yet at rest.
    pub until: StreamId,
}

/// The neighbouring parts that are to become one frame.
pub struct PackPlan(Vec<Source>);

enum Source {
    Block(Block),
    Span(Span),
}

impl Source {
    fn as_part(&self) -> Part<'_> {
        match self {
            Self::Block(block) => Part::Block(block),
            Self::Span(span) => Part::Span(span),
        }
    }
}

/// A plan, and the frame that was made of it.
pub struct PackResult {
    plan: PackPlan,
    span: Span,
}

impl Part<'_> {
    fn size(self) -> usize {
        BLOCK_OVERHEAD * self.block_count() as usize
            + match self {
                Self::Block(block) => block.live_size(),
                Self::Span(span) => span.bytes as usize,
            }
    }

    /// Whether it is worth writing anew even with nothing to merge it with.
    fn needs_packing(self) -> bool {
        match self {
            Self::Block(_) => true,
            Self::Span(span) => {
                let whole = span.frame.expanded_bytes() as usize;
                whole >= FRAME_BYTES / 2 && self.size() < whole / 2
            }
        }
    }
}

impl PackPlan {
    fn of(parts: &[Part]) -> Self {
        let source = |part: &Part| match *part {
            Part::Block(block) => Source::Block(block.clone()),
            Part::Span(span) => Source::Span(span.clone()),
        };
        Self(parts.iter().map(source).collect())
    }

    /// About the bytes that it compresses.
    pub fn size(&self) -> usize {
        self.0.iter().map(|source| source.as_part().size()).sum()
    }

    /// The slow step, for any thread.
    pub fn compress(
        self,
        encoder: &mut FrameEncoder,
        store: &Arc<FrameStore>,
    ) -> Result<PackResult, ReadError> {
        let (mut blocks, mut digest, mut end_ordinal) = (Vec::new(), Default::default(), 0);
        for source in &self.0 {
            end_ordinal = source.as_part().end_ordinal();
            match source {
                Source::Block(block) => {
                    digest += block.digest();
                    blocks.push(block.clone());
                }
                Source::Span(span) => {
                    digest += span.digest;
                    blocks.extend_from_slice(span.blocks_in(&*span.frame.expand_once()?)?);
                }
            }
        }
        let (bytes, expanded_bytes) = encoder.encode(&blocks);
        let span = Span::of(
            &store.frame_in_memory(&bytes, expanded_bytes),
            0,
            &blocks,
            end_ordinal,
            digest,
        );
        Ok(PackResult { span: span.expect("a plan has blocks with entries"), plan: self })
    }
}

impl Entries {
    /// Whether [`Self::plan_packing`] may find something.
    #[inline]
    pub fn may_need_packing(&self) -> bool {
        self.blocks.len() > 1
            || self.packed.as_ref().is_some_and(|packed| !packed.split_spans.is_empty())
    }

    /// The base of the block that takes new entries. All earlier ones are closed.
    pub fn open_block(&self) -> StreamId {
        self.blocks.last().map_or(StreamId::MIN, |block| block.base)
    }

    /// The first block of a stream that has been trimmed will be trimmed again, and so stays plain.
    pub fn first_packable(&self) -> StreamId {
        match self.parts().next() {
            Some(Part::Block(first)) if self.counters.entries_added > self.len => {
                first.last.next().unwrap_or(StreamId::MAX)
            }
            _ => StreamId::MIN,
        }
    }

    /// Gives `add` plans until it returns false. Returns whether the range is done.
    pub(in crate::stream) fn plan_packing(
        &mut self,
        range: PackRange,
        mut add: impl FnMut(PackPlan) -> bool,
    ) -> bool {
        let range = PackRange { until: range.until.min(self.open_block()), ..range };
        let mut from = range.from;
        while let Some(start) = self.next_to_look_at(from).filter(|&start| start < range.until) {
            let (plans, last) = self.plan_around(start, PackRange { from, ..range });
            if let Some(packed) = &mut self.packed {
                let seen =
                    packed.split_spans.iter_from(&start).copied().take_while(|&base| base <= last);
                packed.split_spans.remove_each(&seen.collect::<Vec<_>>(), |_| {});
            }
            let has_room = plans.into_iter().fold(true, |_, plan| add(plan));
            if !has_room {
                return false;
            }
            from = last.next().unwrap_or(StreamId::MAX);
        }
        true
    }

    /// The base of the next plain block, or of the next span that has been split.
    fn next_to_look_at(&self, from: StreamId) -> Option<StreamId> {
        let block = self.blocks.iter_from(&from).next().map(|block| block.base);
        let span =
            self.packed.as_ref().and_then(|packed| packed.split_spans.iter_from(&from).next());
        block.into_iter().chain(span.copied()).min()
    }

    /// Plans for up to a frame's worth of parts around `start`. Returns the last ID looked at too.
    fn plan_around(&self, start: StreamId, range: PackRange) -> (Vec<PackPlan>, StreamId) {
        let is_packable = |part: &Part| {
            (range.from..range.until).contains(&part.base())
                && match *part {
                    Part::Block(block) => {
                        block.live > 0 && part.size() < MAX_FRAME_BYTES - FRAME_BYTES
                    }
                    Part::Span(span) => part.size() < SMALL_SPAN_BYTES && !span.frame.is_damaged(),
                }
        };
        let Some(own) = self.part_of(start).filter(is_packable) else { return (Vec::new(), start) };
        let (mut parts, mut size) = (vec![own], own.size());
        let mut is_full = false;
        // Earlier small frames come first, so that they fill up before a new one starts.
        while let Some(before) =
            self.last_part_where(|&base| base < parts[0].base()).filter(is_packable)
        {
            if size + before.size() > FRAME_BYTES + FRAME_BYTES / 4 {
                is_full = size >= SMALL_SPAN_BYTES;
                break;
            }
            size += before.size();
            parts.insert(0, before);
        }
        for after in self.parts_past(|&base| base <= start).take_while(is_packable) {
            if size + after.size() > FRAME_BYTES {
                is_full = true;
                break;
            }
            size += after.size();
            parts.push(after);
        }
        is_full |= size >= FRAME_BYTES;
        let last = parts[parts.len() - 1].last();
        // A part that outweighs all those after it waits for them to catch up. So the cost of
        // merging grows only with the logarithm of the number of merges.
        let mut merged = &parts[..];
        while let [first, rest @ ..] = merged
            && !is_full
            && !first.needs_packing()
            && first.size() > rest.iter().map(|part| part.size()).sum()
        {
            merged = rest;
        }
        if merged.len() >= if is_full { 2 } else { PARTS_TO_MERGE } {
            return (vec![PackPlan::of(merged)], last);
        }
        let runs = parts.split(|part| !part.needs_packing()).filter(|run| !run.is_empty());
        (runs.map(PackPlan::of).collect(), last)
    }

    /// Whether the plan's parts are still what they were.
    pub(in crate::stream) fn can_install(&self, result: &PackResult) -> bool {
        let mut present = self.parts_past(|&base| base < result.span.base);
        let is_unchanged = |source: &Source| match (source, present.next()) {
            (Source::Block(planned), Some(Part::Block(block))) => block.is_same(planned),
            (Source::Span(planned), Some(Part::Span(span))) => {
                Arc::ptr_eq(&span.frame, &planned.frame) && span.blocks == planned.blocks
            }
            _ => false,
        };
        result.plan.0.iter().all(is_unchanged) && result.span.last < self.open_block()
    }

    /// Puts the frame in place of its parts. [`Self::can_install`] must hold.
    pub(in crate::stream) fn install(&mut self, result: &PackResult) {
        let (packed, mut bases) = (self.packed.get_or_insert_default(), Vec::new());
        for source in &result.plan.0 {
            match source {
                Source::Block(block) => bases.push(block.base),
                Source::Span(span) => drop(packed.remove(span.base)),
            }
        }
        self.blocks.remove_each(&bases, |_| {});
        packed.insert(result.span.clone());
    }
}
