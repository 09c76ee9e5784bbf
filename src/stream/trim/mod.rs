//! Removing the oldest entries, block by block as Redis does node by node.

pub(super) mod acked;
pub(super) mod retention;

use super::change::{Batch, StreamChange};
use super::entries::block::Block;
use super::trim::acked::Need;
use super::{Entries, Stream, StreamId};
use crate::base::effect::Editor;
use crate::base::limits::INLINE_DROP_EFFORT;

/// What becomes of the groups' references to an entry that is to be removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum References {
    /// It stays pending wherever it was.
    #[default]
    Keep,
    Delete,
    /// It is removed only if every group has acknowledged it.
    Acked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Threshold {
    MaxLen(u64),
    MinId(StreamId),
}

#[derive(Debug, Clone, Copy)]
pub struct Trim {
    pub threshold: Threshold,
    /// Whole blocks only. Redis heeds this with `References::Keep` alone.
    pub approximate: bool,
    /// No block is touched that could take the removals past this.
    pub limit: u64,
    pub references: References,
}

impl Trim {
    #[inline]
    fn is_done(&self, len: u64, removed: u64, block: &Block) -> bool {
        matches!(self.threshold, Threshold::MaxLen(max) if len <= max)
            || removed + u64::from(block.live) > self.limit
    }

    #[inline]
    fn covers_block(&self, len: u64, block: &Block) -> bool {
        match self.threshold {
            Threshold::MaxLen(max) => len - u64::from(block.live) >= max,
            Threshold::MinId(min) => block.last < min,
        }
    }

    fn covers_entry(&self, len: u64, id: StreamId) -> bool {
        match self.threshold {
            Threshold::MaxLen(max) => len > max,
            Threshold::MinId(min) => id < min,
        }
    }

    /// How many blocks go whole, how many entries of the next, and how many entries in all.
    #[inline]
    fn plan(&self, entries: &Entries) -> (u64, u32, u64) {
        let (mut blocks, mut removed) = (0, 0);
        for block in entries.blocks.iter() {
            let len = entries.len() - removed;
            if self.is_done(len, removed, block) {
                break;
            }
            if !self.covers_block(len, block) {
                let entries = match self.threshold {
                    _ if self.approximate && self.references == References::Keep => 0,
                    Threshold::MaxLen(max) => len - max,
                    Threshold::MinId(min) => {
                        block.entries().take_while(|entry| entry.id < min).count() as u64
                    }
                };
                return (blocks, entries as u32, removed + entries);
            }
            blocks += 1;
            removed += u64::from(block.live);
        }
        (blocks, 0, removed)
    }
}

/// After this many blocks in a row with nothing to remove, `ACKED` trimming jumps to the next block
/// that may have something. Redis walks on, and can stop short at a block that the jump passes.
const IDLE_BLOCKS_BEFORE_JUMP: usize = 16;

impl Editor<'_, Stream> {
    /// Returns the number of entries removed.
    #[inline]
    pub fn trim(&mut self, trim: &Trim) -> u64 {
        if trim.references == References::Acked && !self.groups.is_empty() {
            return self.trim_acknowledged(trim);
        }
        let (blocks, entries, removed) = trim.plan(&self.entries);
        if trim.references == References::Delete
            && !self.groups.is_empty()
            && let Some(last) = self.entries.last_trimmed(blocks, entries)
        {
            self.drop_references(self.entries.first_id()..=last, true);
        }
        if blocks > INLINE_DROP_EFFORT as u64 {
            // The clone shares the blocks, so it is the one to free them.
            let (stream, recorder) = self.parts();
            recorder.discard(stream.entries.clone());
        }
        if blocks > 0 || entries > 0 {
            self.perform(&StreamChange::Trim { blocks, entries });
        }
        removed
    }

    fn trim_acknowledged(&mut self, trim: &Trim) -> u64 {
        let (before, mut idle_blocks) = (self.entries.len(), 0);
        let mut next = self.entries.blocks.first().map(|block| block.base);
        while let Some(block) = next.and_then(|base| self.entries.blocks.get(&base)) {
            let (len, base, last) = (self.entries.len(), block.base, block.last);
            if trim.is_done(len, before - len, block) {
                break;
            }
            let covered = trim.covers_block(len, block);
            let reached_unread =
                self.remove_acked_in_block(base, |len, _, id| trim.covers_entry(len, id));
            if !covered {
                break;
            }
            self.drop_block_if_empty(base);
            if reached_unread {
                break;
            }
            idle_blocks = if self.entries.len() == len { idle_blocks + 1 } else { 0 };
            next = self
                .entries
                .blocks
                .iter_past(|&other| other <= base)
                .next()
                .map(|block| block.base);
            if idle_blocks >= IDLE_BLOCKS_BEFORE_JUMP {
                next = last.next().and_then(|start| self.next_block_to_scan(start));
            }
        }
        before - self.entries.len()
    }

    /// The first block from `start` on that may have an entry that no group needs.
    pub(super) fn next_block_to_scan(&self, start: StreamId) -> Option<StreamId> {
        let candidate = self
            .acked_scan
            .as_ref()
            .map_or(Some(start), |acked_scan| acked_scan.next_candidate(start))?;
        let holding = self.entries.block_of(candidate).filter(|block| block.last >= candidate);
        holding.or_else(|| self.entries.blocks.iter_from(&candidate).next()).map(|block| block.base)
    }

    /// Removes the entries of one block that no group needs, while `in_excess` says so of the
    /// stream's length, its bytes and the entry. Every earlier block must have been scanned.
    /// Returns whether it came to an unread entry.
    pub(super) fn remove_acked_in_block(
        &mut self,
        base: StreamId,
        in_excess: impl Fn(u64, u64, StreamId) -> bool,
    ) -> bool {
        let (stream, _) = self.parts();
        let Some(block) = stream.entries.blocks.get(&base) else { return false };
        let acked_scan = stream.acked_scan.get_or_insert_default();
        if acked_scan.next_candidate(base).is_none_or(|candidate| candidate > block.last) {
            return false;
        }
        let (mut len, mut bytes) = (stream.entries.len(), stream.entries.payload_bytes());
        let (mut ids, mut stopped_at, mut unread) = (Batch::new(), None, false);
        for entry in block.entries() {
            let excess = in_excess(len, bytes, entry.id);
            let need = excess.then(|| acked_scan.need(&stream.groups, entry.id)).flatten();
            unread = need == Some(Need::Unread);
            if !excess || unread {
                stopped_at = Some(entry.id);
                break;
            }
            if need.is_none() {
                ids.push(entry.id);
                (len, bytes) = (len - 1, bytes - entry.payload().unwrap_or(0));
            }
        }
        acked_scan.pass(stopped_at.map_or(block.last, |id| id.previous().unwrap_or(id)));
        if !ids.is_empty() {
            self.perform(&StreamChange::Delete { ids: &ids, explicit: false });
        }
        unread
    }

    pub(super) fn drop_block_if_empty(&mut self, base: StreamId) {
        if self.entries.blocks.get(&base).is_some_and(|block| block.live == 0) {
            self.perform(&StreamChange::DropBlock(base));
        }
    }
}
