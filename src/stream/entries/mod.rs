//! A stream's entries: blocks in ID order, and the counters that outlive them.

pub(super) mod block;
pub(super) mod entry;
pub(super) mod node_size;

use smallvec::SmallVec;

use super::change::Change;
use super::entries::block::{Block, RawEntries};
use super::entries::entry::{Entry, NewFields};
use super::{BlockLimits, StreamId};
use crate::base::codec::{Damaged, Decoder};
use crate::base::digest::Digest;
use crate::collections::tree::{Iter, Tree};

/// A new block starts as large as the last one became, up to this.
const MAX_PREALLOCATED_BYTES: usize = 8192;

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
    pub(super) counters: Counters,
    len: u64,
    payload: u64,
    /// The next block's ordinal.
    total_added: u64,
    /// No block that starts after this ID has lost an entry.
    intact_after: StreamId,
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
        self.blocks.len()
    }

    /// The entries of each block that has any.
    pub fn blocks(&self) -> impl Iterator<Item = impl Iterator<Item = Entry<'_>> + Clone> + Clone {
        self.blocks.iter().filter(|block| block.live > 0).map(Block::entries)
    }

    #[inline]
    pub fn first(&self) -> Option<Entry<'_>> {
        self.blocks.iter().find_map(|block| block.entries().next())
    }

    /// The first entry's ID, or 0-0.
    #[inline]
    pub fn first_id(&self) -> StreamId {
        self.first().map_or(StreamId::MIN, |entry| entry.id)
    }

    pub fn last(&self) -> Option<Entry<'_>> {
        self.backward_from(StreamId::MAX).next()
    }

    pub fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        self.finder().find(id)
    }

    /// For looking up IDs that mostly ascend.
    pub fn finder(&self) -> Finder<'_> {
        Finder { entries: self, raws: RawEntries::none(), block_last: StreamId::MIN }
    }

    /// The only block that could hold `id`.
    #[inline]
    pub(super) fn block_of(&self, id: StreamId) -> Option<&Block> {
        self.blocks.last_where(|&base| base <= id)
    }

    /// The entries from `start` on.
    #[inline]
    pub fn forward_from(&self, start: StreamId) -> Forward<'_> {
        let mut raws = RawEntries::none();
        if let Some(block) = self.block_of(start).filter(|block| block.last >= start) {
            raws = block.raw_entries();
            raws.skip_to(start);
        }
        Forward { raws, blocks: self.blocks.iter_past(|&base| base <= start) }
    }

    #[inline]
    pub fn forward_after(&self, id: StreamId) -> Forward<'_> {
        match id.next().filter(|_| id < self.last_id()) {
            Some(start) => self.forward_from(start),
            None => Forward { raws: RawEntries::none(), blocks: self.blocks.iter_past(|_| true) },
        }
    }

    /// The entries from `end` back.
    pub fn backward_from(&self, end: StreamId) -> impl Iterator<Item = Entry<'_>> {
        let (mut block, mut raws) = (self.block_of(end), SmallVec::<[_; 100]>::new());
        let mut names: &[u8] = &[];
        std::iter::from_fn(move || {
            while raws.is_empty() {
                let current = block?;
                names = current.raw_entries().names;
                raws.extend(
                    current
                        .raw_entries()
                        .take_while(|raw| raw.id <= end)
                        .filter(|raw| raw.is_live()),
                );
                block = self.blocks.last_where(|&base| base < current.base);
            }
            raws.pop().map(|raw| raw.entry(names))
        })
    }

    /// How many entries lie after `id`. Only blocks up to the last gap are visited.
    pub fn count_after(&self, id: StreamId) -> u64 {
        let Some(split) = self.block_of(id) else { return self.len };
        let mut count = split.entries().filter(|entry| entry.id > id).count() as u64;
        for block in self.blocks.iter_past(|&base| base <= id) {
            if block.base > self.intact_after {
                return count + (self.total_added - block.ordinal);
            }
            count += u64::from(block.live);
        }
        count
    }

    /// Covers the live entries, and where blocks begin and close, since `~` trimming goes by that.
    pub(super) fn digest(&self) -> Digest {
        self.blocks.iter().map(Block::digest).sum()
    }

    pub(super) fn memory_usage(&self) -> usize {
        self.blocks.memory_usage() + self.blocks.iter().map(Block::memory_usage).sum::<usize>()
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
        match self.blocks.last_mut() {
            Some(block) if limits.admit(block.node_size, block.live, block.total, payload) => {
                let (node_size, entry) = block.push(id, fields, payload);
                record(&Change::Append { node_size, entry });
            }
            full => {
                let likely = full.map_or(0, |block| block.size() + block.size() / 16);
                let least = payload as usize + fields.len() + 4;
                let capacity = likely.min(MAX_PREALLOCATED_BYTES).max(least);
                let mut block = Block::new(id, fields, capacity, self.total_added);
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
    }

    #[inline]
    pub(super) fn replay_append(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        let block = self.blocks.last_mut().ok_or(Damaged("an entry has no block"))?;
        let payload = block.push_encoded(self.counters.last_id, input.uint()?, input)?;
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
    }

    /// Drops the first blocks whole, and then the first entries of the next.
    #[inline]
    pub(super) fn trim(&mut self, blocks: u64, entries: u32) {
        for _ in 0..blocks {
            let Some(block) = self.blocks.pop_first() else { return };
            self.len -= u64::from(block.live);
            self.payload -= block.payload;
        }
        if entries > 0
            && let Some(block) = self.blocks.first_mut()
        {
            let (live, payload) = (block.live, block.payload);
            block.trim(entries);
            self.len -= u64::from(live - block.live);
            self.payload -= payload - block.payload;
            self.intact_after = self.intact_after.max(block.base);
        }
    }

    /// Deletes entries, a run in one block at a time. Unlike trimming, an `explicit` deletion
    /// raises the maximum deleted ID and drops a block that it empties.
    pub(super) fn delete(&mut self, mut ids: &[StreamId], explicit: bool) {
        while let Some(&first) = ids.first() {
            let base = self.block_of(first).map(|block| block.base);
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
        }
    }
}

pub struct Forward<'a> {
    raws: RawEntries<'a>,
    blocks: Iter<'a, Block>,
}

impl<'a> Iterator for Forward<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        loop {
            match self.raws.next() {
                Some(raw) if raw.is_live() => return Some(raw.entry(self.raws.names)),
                Some(_) => {}
                None => self.raws = self.blocks.next()?.raw_entries(),
            }
        }
    }
}

/// Looks entries up, going on from the last one where it can.
pub struct Finder<'a> {
    entries: &'a Entries,
    raws: RawEntries<'a>,
    block_last: StreamId,
}

impl<'a> Finder<'a> {
    #[inline]
    pub fn find(&mut self, id: StreamId) -> Option<Entry<'a>> {
        if id <= self.raws.previous || id > self.block_last {
            let block = self.entries.block_of(id)?;
            (self.raws, self.block_last) = (block.raw_entries(), block.last);
        }
        let raw = self.raws.find(|raw| raw.id >= id)?;
        (raw.id == id && raw.is_live()).then(|| raw.entry(self.raws.names))
    }
}
