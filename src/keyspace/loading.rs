//! Packs and spills while data loads, so that more of it can load than fits in memory.

use super::{Keyspace, Urgency};
use crate::stream::{FrameStore, Stream};

/// Memory is looked at whenever this much more has been read.
const CHECK_BYTES: u64 = if cfg!(test) { 256 } else { 256 * 1024 };

/// Frames are spilled whenever they take this much, and once all is packed.
const SPILL_BYTES: u64 = 8 << 20;

/// Moves every frame out of memory, as far as it can.
pub type Spill = Box<dyn FnMut(&FrameStore) + Send>;

pub struct LoadBudget {
    allocated_bytes: fn() -> usize,
    spill: Spill,
    /// Packing starts above this.
    limit: usize,
    /// After packing, memory may grow by at least this much, however much could not be packed.
    step: usize,
    pack_above: usize,
    check_bytes: u64,
    unchecked_bytes: u64,
}

impl LoadBudget {
    /// Keeps memory under `limit`, as far as packing can.
    pub fn under(limit: usize, allocated_bytes: fn() -> usize, spill: Spill) -> Self {
        let (step, check_bytes) = (limit / 8, CHECK_BYTES);
        Self {
            allocated_bytes,
            spill,
            limit,
            step,
            pack_above: limit,
            check_bytes,
            unchecked_bytes: 0,
        }
    }

    /// Packs whenever this much more has been read, whatever memory is in use.
    pub fn after_every(bytes: u64, spill: Spill) -> Self {
        Self { check_bytes: bytes, ..Self::under(0, || 0, spill) }
    }

    /// Packs whenever memory has grown by `step`.
    pub fn growing_by(step: usize, allocated_bytes: fn() -> usize, spill: Spill) -> Self {
        Self { step, ..Self::under(allocated_bytes() + step, allocated_bytes, spill) }
    }
}

impl Keyspace {
    /// Applies until [`Self::finish_loading`].
    pub fn set_load_budget(&mut self, budget: LoadBudget) {
        self.load_budget = Some(Box::new(budget));
    }

    pub fn finish_loading(&mut self) {
        self.load_budget = None;
        self.frames.finish_loading();
    }

    /// An empty keyspace that takes over this one's budget, and whose values can move to this one.
    pub fn sibling_for_loading(&mut self) -> Self {
        let (frames, load_budget) = (self.frames.clone(), self.load_budget.take());
        Self { frames, load_budget, now: self.now, ..Self::new(self.databases.len()) }
    }

    /// Call as a load goes on. `unfinished` is a stream that is being read, and is in no key yet.
    #[inline]
    pub fn count_loaded(&mut self, bytes: u64, unfinished: Option<&mut Stream>) {
        let Some(budget) = &mut self.load_budget else { return };
        budget.unchecked_bytes += bytes;
        if budget.unchecked_bytes >= budget.check_bytes {
            budget.unchecked_bytes = 0;
            if (budget.allocated_bytes)() >= budget.pack_above {
                self.make_room(unfinished);
            }
        }
    }

    #[cold]
    fn make_room(&mut self, unfinished: Option<&mut Stream>) {
        let Some(mut budget) = self.load_budget.take() else { return };
        if let Some(stream) = unfinished {
            stream.pack_here(&self.frames);
        }
        while self.pack_here(Urgency::Everything) {
            if self.frames.memory_bytes() >= SPILL_BYTES {
                (budget.spill)(&self.frames);
            }
        }
        (budget.spill)(&self.frames);
        budget.pack_above = budget.limit.max((budget.allocated_bytes)() + budget.step);
        self.load_budget = Some(budget);
    }
}
