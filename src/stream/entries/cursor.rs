//! Reads entries one at a time, from memory or from frames.
//!
//! A cursor lends each entry, since it may lie in a frame that only the cursor keeps in memory. A
//! frame that cannot be read is an error, and the cursor never moves past it.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Entries;
use super::block::BlockReader;
use super::entry::Entry;
use super::frame::ReadError;
use super::parts::{BlockFinder, Part, index_of};
use crate::stream::StreamId;

impl Entries {
    /// The entries from `start` to `end`, both included.
    #[inline]
    pub fn read_range(&self, start: StreamId, end: StreamId) -> Forward<'_> {
        let resume_at = (start <= end).then_some(start);
        Forward {
            entries: self,
            reader: BlockReader::empty(),
            resume_at,
            end,
            blocks: BlockFinder::default(),
        }
    }

    #[inline]
    pub fn read_after(&self, id: StreamId) -> Forward<'_> {
        let resume_at = id.next().filter(|_| id < self.last_id());
        Forward { resume_at, ..self.read_range(id, StreamId::MAX) }
    }

    /// The entries from `end` back to `start`.
    pub fn read_range_backward(&self, start: StreamId, end: StreamId) -> Backward<'_> {
        let (reader, blocks) = (BlockReader::empty(), BlockFinder::default());
        Backward {
            entries: self,
            reader,
            places: SmallVec::new(),
            resume_at: Some(end),
            start,
            blocks,
        }
    }

    /// For looking up IDs that mostly ascend.
    #[inline]
    pub fn lookup(&self) -> Lookup<'_> {
        let (reader, blocks) = (BlockReader::empty(), BlockFinder::default());
        Lookup { entries: self, reader, block_last: StreamId::MIN, blocks }
    }

    pub fn contains(&self, id: StreamId) -> Result<bool, ReadError> {
        Ok(self.lookup().get(id)?.is_some())
    }

    /// Reads all that deleting these would, so that a command can fail before it changes anything.
    pub fn check_deletable(&self, ids: &[StreamId]) -> Result<(), ReadError> {
        if !self.has_frames() {
            return Ok(());
        }
        let mut lookup = self.lookup();
        ids.iter().try_for_each(|&id| lookup.get(id).map(drop))?;
        let may_empty = |last: Part| {
            ids.iter().any(|&id| id >= last.base())
                && (matches!(last, Part::Span(_)) || last.live() <= ids.len() as u64)
        };
        if self.part_of(StreamId::MAX).is_some_and(may_empty) {
            // The block of the newest entry that stays will be the last, and so is unpacked too.
            let mut ids = ids.to_vec();
            ids.sort_unstable();
            let mut newest = self.read_range_backward(StreamId::MIN, StreamId::MAX);
            while newest.next()?.is_some_and(|entry| ids.binary_search(&entry.id).is_ok()) {}
        }
        Ok(())
    }

    /// The ID of the first entry after `id`.
    pub fn id_after(&self, id: StreamId) -> Result<Option<StreamId>, ReadError> {
        match id.next().and_then(|start| self.part_from(start)) {
            Some(Part::Span(span)) if span.first > id => Ok(Some(span.first)),
            _ => Ok(self.read_after(id).next()?.map(|entry| entry.id)),
        }
    }

    /// The ID of the last entry that is still there.
    pub fn last_live_id(&self) -> Result<Option<StreamId>, ReadError> {
        Ok(self.read_range_backward(StreamId::MIN, StreamId::MAX).next()?.map(|entry| entry.id))
    }
}

/// What [`Forward`] and [`Backward`] have in common.
pub trait Cursor {
    fn next(&mut self) -> Result<Option<Entry<'_>>, ReadError>;

    /// Shows `visit` up to `count` entries, and returns how many.
    #[inline]
    fn visit(&mut self, count: usize, mut visit: impl FnMut(Entry)) -> Result<usize, ReadError> {
        let mut visited = 0;
        while visited < count
            && let Some(entry) = self.next()?
        {
            visit(entry);
            visited += 1;
        }
        Ok(visited)
    }
}

pub struct Forward<'a> {
    entries: &'a Entries,
    reader: BlockReader<'a>,
    /// Where to go on once the reader's block is used up.
    resume_at: Option<StreamId>,
    end: StreamId,
    blocks: BlockFinder<'a>,
}

impl Cursor for Forward<'_> {
    #[inline(always)]
    fn next(&mut self) -> Result<Option<Entry<'_>>, ReadError> {
        while !self.reader.skip_deleted() {
            if !self.open_next_block()? {
                return Ok(None);
            }
        }
        let end = self.end;
        Ok(self.reader.next().filter(|entry| entry.id <= end))
    }
}

impl Forward<'_> {
    /// The work of reading frames since the last call.
    #[inline]
    pub fn take_cost(&mut self) -> usize {
        std::mem::take(&mut self.blocks.cost)
    }

    fn open_next_block(&mut self) -> Result<bool, ReadError> {
        let Some(start) = self.resume_at.filter(|&start| start <= self.end) else {
            return Ok(false);
        };
        let part = self.entries.part_from(start).filter(|part| part.base() <= self.end);
        let Some(part) = part else { return Ok(false) };
        let block =
            self.blocks.block(part, |blocks| blocks.partition_point(|block| block.last < start))?;
        // Whatever the size of its reads, a reader enters the last block only once.
        if let Part::Span(span) = part
            && block.last == span.last
            && start <= block.base
        {
            span.frame.mark_passed();
        }
        self.resume_at = block.last.next();
        self.reader = BlockReader::of(block);
        self.reader.skip_to(start);
        Ok(true)
    }
}

pub struct Backward<'a> {
    entries: &'a Entries,
    reader: BlockReader<'a>,
    /// Where the block's entries that are still to come begin, and the ID before each.
    places: SmallVec<[(usize, StreamId); 100]>,
    resume_at: Option<StreamId>,
    start: StreamId,
    blocks: BlockFinder<'a>,
}

impl Cursor for Backward<'_> {
    #[inline]
    fn next(&mut self) -> Result<Option<Entry<'_>>, ReadError> {
        while self.places.is_empty() {
            let Some(end) = self.resume_at else { return Ok(None) };
            let part = self.entries.part_of(end).filter(|part| part.last() >= self.start);
            let Some(part) = part else { return Ok(None) };
            let block = self.blocks.block(part, |blocks| index_of(blocks, end))?;
            if let Part::Span(span) = part
                && block.base == span.base
                && end >= block.last
            {
                span.frame.mark_passed();
            }
            self.resume_at = block.base.previous();
            self.list_places(block, end);
        }
        let start = self.start;
        self.reader.move_to(self.places.pop().expect("the loop has filled it"));
        Ok(self.reader.next().filter(|entry| entry.id >= start))
    }
}

impl<'a> Backward<'a> {
    fn list_places(&mut self, block: Cow<'a, super::Block>, end: StreamId) {
        self.reader = BlockReader::of(block);
        while self.reader.skip_deleted()
            && let place = self.reader.place()
            && self.reader.next().is_some_and(|entry| entry.id <= end)
        {
            self.places.push(place);
        }
    }
}

/// Looks entries up, going on from the last one where it can.
pub struct Lookup<'a> {
    entries: &'a Entries,
    reader: BlockReader<'a>,
    block_last: StreamId,
    blocks: BlockFinder<'a>,
}

impl Lookup<'_> {
    #[inline]
    pub fn get(&mut self, id: StreamId) -> Result<Option<Entry<'_>>, ReadError> {
        if (id <= self.reader.place().1 || id > self.block_last) && !self.open_block_of(id)? {
            return Ok(None);
        }
        Ok(self.reader.find(id))
    }

    /// The work of reading frames since the last call.
    #[inline]
    pub fn take_cost(&mut self) -> usize {
        std::mem::take(&mut self.blocks.cost)
    }

    /// An entry that cannot be read is taken to be there, so that nothing lets go of it.
    pub fn may_have(&mut self, id: StreamId) -> bool {
        !matches!(self.get(id), Ok(None))
    }

    fn open_block_of(&mut self, id: StreamId) -> Result<bool, ReadError> {
        let Some(part) = self.entries.part_of(id).filter(|part| part.last() >= id) else {
            return Ok(false);
        };
        let block = self.blocks.block(part, |blocks| index_of(blocks, id))?;
        self.block_last = block.last;
        self.reader = BlockReader::of(block);
        Ok(true)
    }
}
