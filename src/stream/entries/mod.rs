//! A stream's entries: blocks in ID order, and the counters that outlive them.
//!
//! A block is either plain, in memory, or packed with its neighbours into a compressed frame, which
//! may lie on disk. Effects name blocks and know nothing of frames, so each server packs as it sees
//! fit. The last block is plain, since it takes the new entries.

pub(super) mod block;
pub(super) mod cursor;
pub(super) mod entry;
pub(super) mod frame;
pub(super) mod node_size;
pub(super) mod pack;
pub(super) mod parts;
pub(super) mod prefetch;
pub(super) mod span;
#[cfg(test)]
mod tests;
pub(super) mod unpack;
pub(super) mod unread;

use std::sync::Arc;

use block::Block;
use entry::NewFields;
use frame::FrameStore;
use parts::Part;
use span::Span;

use super::change::Change;
use super::{BlockLimits, StreamId};
use crate::base::codec::{Damaged, Decoder};
use crate::base::digest::Digest;
use crate::collections::tree::Tree;

/// A new block starts as large as the last one became, up to this.
const MAX_PREALLOCATED_BYTES: usize = 8192;

const SAMPLED_BLOCKS: usize = 32;

/// What `XSETID` sets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    pub last_id: StreamId,
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
}

#[derive(Clone, Default)]
pub struct Entries {
    /// As in Redis, trimming can leave a block with no live entry.
    pub(super) blocks: Tree<Block>,
    packed: Option<Box<Packed>>,
    pub(super) counters: Counters,
    len: u64,
    payload: u64,
    /// The next block's ordinal.
    total_added: u64,
    /// No block that starts after this ID has lost an entry.
    intact_after: StreamId,
}

/// The blocks that lie in frames.
#[derive(Clone, Default)]
struct Packed {
    spans: Tree<Span>,
    /// The bases of the spans that are only part of a frame, until packing has looked at them.
    split_spans: Tree<StreamId>,
    block_count: usize,
    live: u64,
    payload: u64,
    /// The spans' size, expanded and compressed.
    bytes: u64,
    stored_bytes: u64,
    /// No plain block follows the spans. Only a snapshot that is loading, or was cut short, ends so.
    is_last: bool,
}

impl Packed {
    fn insert(&mut self, span: Span) {
        self.block_count += span.blocks.len();
        self.live += u64::from(span.live);
        self.payload += span.payload;
        self.bytes += u64::from(span.bytes);
        self.stored_bytes += span.stored_bytes();
        self.spans.insert(span);
    }

    fn remove(&mut self, base: StreamId) -> Option<Span> {
        let span = self.spans.remove(&base)?;
        self.block_count -= span.blocks.len();
        self.live -= u64::from(span.live);
        self.payload -= span.payload;
        self.bytes -= u64::from(span.bytes);
        self.stored_bytes -= span.stored_bytes();
        if !self.split_spans.is_empty() {
            self.split_spans.remove(&base);
        }
        Some(span)
    }
}

/// How much of a stream is packed.
#[derive(Debug, Clone, Copy, Default)]
pub struct PackedSize {
    pub expanded_bytes: u64,
    pub stored_bytes: u64,
}

impl Entries {
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes of every entry's names and values.
    pub fn payload_bytes(&self) -> u64 {
        self.payload
    }

    #[inline]
    pub fn counters(&self) -> Counters {
        self.counters
    }

    #[inline]
    pub fn last_id(&self) -> StreamId {
        self.counters.last_id
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len() + self.packed.as_ref().map_or(0, |packed| packed.block_count)
    }

    /// Roughly how many allocations dropping it frees.
    pub(super) fn drop_effort(&self) -> usize {
        self.blocks.len() + self.packed.as_ref().map_or(0, |packed| packed.spans.len())
    }

    pub fn packed_size(&self) -> PackedSize {
        let size = |packed: &Packed| PackedSize {
            expanded_bytes: packed.bytes,
            stored_bytes: packed.stored_bytes,
        };
        self.packed.as_deref().map(size).unwrap_or_default()
    }

    fn spans(&self) -> impl Iterator<Item = &Span> {
        self.packed.iter().flat_map(|packed| packed.spans.iter())
    }

    /// Call after blocks or spans have been removed.
    fn update_packed(&mut self) {
        self.packed.take_if(|packed| packed.spans.is_empty());
        if let Some(packed) = &mut self.packed {
            packed.is_last = packed.spans.last().map(|span| span.base)
                > self.blocks.last().map(|block| block.base);
        }
    }

    /// The block that may take the next entry.
    #[inline(always)]
    fn last_block_mut(&mut self) -> Option<&mut Block> {
        self.blocks.last_mut().filter(|_| self.packed.as_ref().is_none_or(|packed| !packed.is_last))
    }

    /// The first entry's ID, or 0-0.
    #[inline]
    pub fn first_id(&self) -> StreamId {
        if self.packed.is_none() {
            return self.blocks.iter().find_map(Block::first_id).unwrap_or_default();
        }
        self.parts().find_map(Part::first_id).unwrap_or_default()
    }

    /// Covers the live entries, and where blocks begin and close, since `~` trimming goes by that.
    pub(super) fn digest(&self) -> Digest {
        self.blocks.iter().map(Block::digest).chain(self.spans().map(|span| span.digest)).sum()
    }

    /// Frames count while their bytes are in memory. The newest move to disk last.
    pub fn memory_usage(&self) -> usize {
        self.memory_usage_with(self.blocks.iter().map(Block::memory_usage).sum())
    }

    /// As [`Self::memory_usage`], but of many plain blocks the first few stand for all.
    pub fn estimated_memory_usage(&self) -> usize {
        let (count, sampled) = (self.blocks.len(), self.blocks.len().min(SAMPLED_BLOCKS));
        let bytes: usize = self.blocks.iter().take(sampled).map(Block::memory_usage).sum();
        self.memory_usage_with(bytes * count / sampled.max(1))
    }

    fn memory_usage_with(&self, block_bytes: usize) -> usize {
        let plain = self.blocks.memory_usage() + block_bytes;
        let Some(packed) = &self.packed else { return plain };
        let descriptors =
            packed.spans.memory_usage() + packed.spans.len() * size_of::<frame::Frame>();
        plain + descriptors + (packed.stored_bytes - self.disk_bytes()) as usize
    }

    /// Its size in memory, from counters alone. Frames count unless they go to segments.
    pub(super) fn size_estimate(&self) -> usize {
        const BYTES_BESIDE_AN_ENTRY: u64 = 4;
        let size = |payload: u64, len: u64| payload + len * BYTES_BESIDE_AN_ENTRY;
        let Some(packed) = &self.packed else { return size(self.payload, self.len) as usize };
        let stays = self.spans().next().is_some_and(|span| !span.frame.store().is_spilling());
        let frames = if stays { packed.stored_bytes } else { 0 };
        (size(self.payload - packed.payload, self.len - packed.live) + frames) as usize
            + packed.spans.memory_usage()
    }

    /// The compressed size of its frames that are in segments. Those that are not, if any are, lie
    /// at the end, where only a few are ever on their way.
    pub fn disk_bytes(&self) -> u64 {
        let Some(packed) = &self.packed else { return 0 };
        if packed.spans.first().is_none_or(|span| !span.frame.store().has_frames_on_disk()) {
            return 0;
        }
        let newest_first = std::iter::successors(packed.spans.last(), |span| {
            packed.spans.last_where(|&base| base < span.base)
        });
        let in_memory = newest_first.take_while(|span| !span.frame.is_on_disk());
        packed.stored_bytes - in_memory.map(Span::stored_bytes).sum::<u64>()
    }

    /// Adds an entry whose ID is above the last, and shows `record` the change.
    #[inline]
    pub(super) fn append(
        &mut self,
        id: StreamId,
        fields: NewFields,
        limits: BlockLimits,
        record: impl FnOnce(&Change),
    ) {
        let payload = fields.iter().map(|text| text.len() as u64).sum();
        let ordinal = self.total_added;
        match self.last_block_mut() {
            Some(block) if limits.admit(block.node_size, block.live, block.total, payload) => {
                let (node_size, entry) = block.push(id, fields, payload);
                record(&Change::Append { node_size, entry });
            }
            full => {
                // A little past a power of two, the allocator would round up by a quarter.
                let size = full.map_or(0, |block| block.size());
                let likely = (size + size / 16).min(size.next_power_of_two());
                let least = payload as usize + fields.len() + 4;
                let capacity = likely.min(MAX_PREALLOCATED_BYTES).max(least);
                let mut block = Block::new(id, fields, capacity, ordinal);
                block.push(id, fields, payload);
                record(&Change::Block(&block));
                self.push_block(block);
            }
        }
        self.account_for(id, 1, payload);
    }

    #[inline]
    fn account_for(&mut self, last_id: StreamId, entries: u64, payload: u64) {
        self.counters.last_id = last_id;
        self.counters.entries_added = self.counters.entries_added.saturating_add(entries);
        self.len += entries;
        self.total_added += entries;
        self.payload += payload;
    }

    fn push_block(&mut self, block: Block) {
        if let Some(full) = self.blocks.last_mut() {
            full.close();
        }
        self.blocks.insert(block);
        if let Some(packed) = &mut self.packed {
            packed.is_last = false;
        }
    }

    #[inline]
    pub(super) fn replay_append(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        let floor = self.counters.last_id;
        let block = self.last_block_mut().ok_or(Damaged("an entry has no block"))?;
        let payload = block.push_encoded(floor, input.uint()?, input)?;
        let id = block.last;
        self.account_for(id, 1, payload);
        Ok(())
    }

    pub(super) fn replay_block(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        let block = Block::decode(input, self.total_added)?;
        if block.base <= self.last_id() {
            return Err(Damaged("a block does not follow the last one"));
        }
        self.account_for(block.last, block.live.into(), block.payload);
        self.push_block(block);
        Ok(())
    }

    pub(super) fn replay_span(
        &mut self,
        input: &mut Decoder,
        store: &Arc<FrameStore>,
    ) -> Result<(), Damaged> {
        let span = Span::decode(input, self.total_added, store)?;
        if span.base <= self.last_id() {
            return Err(Damaged("a frame does not follow the last block"));
        }
        self.account_for(span.last, span.live.into(), span.payload);
        let packed = self.packed.get_or_insert_default();
        packed.insert(span);
        packed.is_last = true;
        Ok(())
    }

    /// No entry may lie after the new last ID.
    pub(super) fn set_counters(&mut self, counters: Counters) {
        while let Some(block) = self.blocks.last_mut().filter(|block| block.last > counters.last_id)
        {
            if block.base <= counters.last_id {
                block.cut_dead_tail(counters.last_id);
                break;
            }
            let base = block.base;
            self.blocks.remove(&base);
        }
        self.counters = counters;
        self.update_packed();
    }

    /// Drops the first blocks whole, and then the first entries of the next.
    #[inline]
    pub(super) fn trim(&mut self, mut blocks: u64, entries: u32) {
        while blocks > 0 {
            let Some(first) = self.parts().next() else { return };
            let (base, count, live, payload) =
                (first.base(), first.block_count(), first.live(), first.payload());
            match (first, count <= blocks) {
                (Part::Block(_), _) => drop(self.blocks.pop_first()),
                (Part::Span(_), true) => {
                    drop(self.packed.as_mut().and_then(|packed| packed.remove(base)))
                }
                (Part::Span(_), false) => return self.skip_unreadable_blocks(base, blocks as u16),
            }
            (blocks, self.len, self.payload) =
                (blocks - count, self.len - live, self.payload - payload);
            self.packed.take_if(|packed| packed.spans.is_empty());
        }
        let first_span =
            self.packed.as_ref().and_then(|packed| packed.spans.first()).map(|span| span.base);
        if entries > 0
            && let Some(block) = self
                .blocks
                .first_mut()
                .filter(|block| first_span.is_none_or(|base| block.base < base))
        {
            let (live, payload) = (block.live, block.payload);
            block.trim(entries);
            self.len -= u64::from(live - block.live);
            self.payload -= payload - block.payload;
            self.intact_after = self.intact_after.max(block.base);
        }
    }

    /// Only a repair trims into a frame that could not be unpacked, and it drops that frame at its
    /// end. Until then later trims must find the right number of blocks.
    #[cold]
    fn skip_unreadable_blocks(&mut self, base: StreamId, count: u16) {
        if let Some(packed) = &mut self.packed
            && let Some(mut span) = packed.remove(base)
        {
            span.blocks.start += count;
            packed.insert(span);
        }
    }

    /// Deletes entries, a run in one block at a time. Unlike trimming, an `explicit` deletion
    /// raises the maximum deleted ID and drops a block that it empties.
    pub(super) fn delete(&mut self, mut ids: &[StreamId], explicit: bool) {
        while let Some(&first) = ids.first() {
            let base = self.part_of(first).map(Part::base);
            let Some(block) = base.and_then(|base| self.blocks.get_mut(&base)) else {
                ids = &ids[1..];
                continue;
            };
            let more = ids.windows(2).take_while(|pair| pair[0] < pair[1] && pair[1] <= block.last);
            let run = ids.split_off(..=more.count()).unwrap_or_default();
            let (base, live, payload) = (block.base, block.live, block.payload);
            block.delete(run);
            self.len -= u64::from(live - block.live);
            self.payload -= payload - block.payload;
            self.intact_after = self.intact_after.max(base);
            if explicit {
                self.counters.max_deleted_id = self.counters.max_deleted_id.max(run[run.len() - 1]);
                self.drop_block_if_empty(base);
            }
        }
    }

    pub(super) fn drop_block_if_empty(&mut self, base: StreamId) {
        if self.blocks.get(&base).is_some_and(|block| block.live == 0) {
            self.blocks.remove(&base);
            self.update_packed();
        }
    }
}
