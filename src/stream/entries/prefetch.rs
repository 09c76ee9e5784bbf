//! Tells which frames a request will read, without reading any.

use std::sync::Arc;

use super::Entries;
use super::frame::Frame;
use super::parts::Part;
use super::span::Span;
use crate::stream::StreamId;

/// How many frames are loaded ahead of a reader that moves in order.
const READ_AHEAD_FRAMES: usize = 16;

/// The frames on disk that a request needs, and those that its client is likely to need next.
#[derive(Default)]
pub struct Prefetch {
    pub needed: Vec<Arc<Frame>>,
    pub ahead: Vec<Arc<Frame>>,
    /// The expanded size of what has been looked at. Past the cache's size, loading would be in vain.
    bytes: usize,
    limit: usize,
}

impl Prefetch {
    /// It covers at least one frame, and stops at `limit` expanded bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    fn has_room(&self) -> bool {
        self.bytes <= self.limit
    }

    fn need(&mut self, span: &Span) {
        if self.has_room() && self.needed.last().is_none_or(|last| !Arc::ptr_eq(last, &span.frame))
        {
            self.bytes += span.frame.expanded_bytes() as usize;
            self.needed.push(Arc::clone(&span.frame));
        }
    }

    /// `parts` go in the order of the read. The first may give as little as one entry.
    fn need_range<'a>(
        &mut self,
        mut parts: impl Iterator<Item = Part<'a>>,
        count: usize,
        mut first_gives: impl FnMut(Part) -> u64,
        in_order: bool,
    ) {
        let (mut left, mut is_first) = (count as u64, true);
        while left > 0
            && self.has_room()
            && let Some(part) = parts.next()
        {
            left = left.saturating_sub(if is_first { first_gives(part) } else { part.live() });
            is_first = false;
            if let Part::Span(span) = part {
                self.need(span);
            }
        }
        if in_order {
            self.read_ahead(parts);
        }
    }

    /// Waits until half of the window is used up, so that frames load in batches.
    fn read_ahead<'a>(&mut self, parts: impl Iterator<Item = Part<'a>>) {
        for (distance, part) in parts.take(READ_AHEAD_FRAMES).enumerate() {
            let Part::Span(span) = part else { return };
            self.bytes += span.frame.expanded_bytes() as usize;
            if !self.has_room() || (distance >= READ_AHEAD_FRAMES / 2 && self.ahead.is_empty()) {
                return;
            }
            if !span.frame.is_loading() && span.frame.needs_disk() && !span.frame.is_damaged() {
                self.ahead.push(Arc::clone(&span.frame));
            }
        }
    }
}

/// How many of a part's entries lie in a range, at the least. It is exact if the frame is cached.
fn entries_within(part: Part, start: StreamId, end: StreamId) -> u64 {
    let whole = |blocks: &[super::Block]| {
        let inside = blocks.iter().filter(|block| block.base >= start && block.last <= end);
        inside.map(|block| u64::from(block.live)).sum()
    };
    match part {
        _ if part.base() >= start && part.last() <= end => part.live(),
        Part::Block(_) => 0,
        Part::Span(span) => {
            span.frame.cached().map_or(0, |frame| span.blocks_in(&frame).map_or(0, whole))
        }
    }
}

impl Entries {
    #[inline]
    pub fn has_frames(&self) -> bool {
        self.packed.is_some()
    }

    /// For a read of up to `count` entries. `follows_on` says that it goes on from an earlier one.
    pub fn prefetch_range(
        &self,
        (start, end): (StreamId, StreamId),
        count: usize,
        follows_on: bool,
        prefetch: &mut Prefetch,
    ) {
        let Some(packed) = &self.packed else { return };
        if packed.spans.last().is_none_or(|span| span.last < start) {
            return;
        }
        let Some(first) = self.part_from(start) else { return };
        let base = first.base();
        let parts = self.parts_past(|&other| other < base).take_while(|part| part.base() <= end);
        // A client that pages through a range finds the frame of its last page in the cache.
        let in_order = follows_on || matches!(first, Part::Span(span) if !span.frame.needs_disk());
        prefetch.need_range(parts, count, |part| entries_within(part, start, end), in_order);
    }

    pub fn prefetch_range_backward(
        &self,
        (start, end): (StreamId, StreamId),
        count: usize,
        prefetch: &mut Prefetch,
    ) {
        let Some(first) = self.packed.as_ref().and_then(|_| self.part_of(end)) else { return };
        let parts = std::iter::successors(Some(first), |part| {
            self.last_part_where(|&base| base < part.base())
        });
        let in_order = matches!(first, Part::Span(span) if !span.frame.needs_disk());
        let first_gives = |part: Part| match part {
            Part::Block(block) => block.entries().filter(|entry| entry.id <= end).count() as u64,
            Part::Span(_) => entries_within(part, start, end),
        };
        prefetch.need_range(
            parts.take_while(|part| part.last() >= start),
            count,
            first_gives,
            in_order,
        );
    }

    pub fn prefetch_ids(&self, ids: impl IntoIterator<Item = StreamId>, prefetch: &mut Prefetch) {
        let Some(packed) = &self.packed else { return };
        for id in ids {
            if !prefetch.has_room() {
                return;
            }
            if let Some(span) =
                packed.spans.last_where(|&base| base <= id).filter(|span| span.last >= id)
            {
                prefetch.need(span);
            }
        }
    }
}
