//! Bounds the work of one slice. The engine reads no clock, so work is counted, not timed.

use super::limits::SLICE_WORK;

/// What each kind of item costs, in units of about a quarter of a microsecond.
pub mod cost {
    /// Looking at an entry, or at a block's counters.
    pub const VISIT: usize = 1;
    /// Adding an entry to an index, or dropping a reference to it.
    pub const INDEX: usize = 3;
    /// A change with an effect of its own, such as a failed delivery or an expired key.
    pub const CHANGE: usize = 10;
    /// Writing a dead letter or redriving one, apart from its bytes.
    pub const LETTER: usize = 24;
    /// The bytes that are copied for one unit.
    pub const BYTES_PER_UNIT: usize = 256;
}

/// The work that may still be done. Do an item and then pay for it, so that any budget that is not
/// spent makes progress.
#[derive(Debug)]
pub struct Budget(isize);

impl Budget {
    pub const fn slice() -> Self {
        Self(SLICE_WORK as isize)
    }

    /// For work that cannot wait, as inside `EXEC`.
    pub const fn unlimited() -> Self {
        Self(isize::MAX)
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.0 <= 0
    }

    #[inline]
    pub fn spend(&mut self, units: usize) {
        self.0 = self.0.saturating_sub_unsigned(units);
    }

    pub fn extend(&mut self, units: usize) {
        self.0 = self.0.saturating_add_unsigned(units);
    }

    /// Leaves at most `units`, and returns the rest for a later [`Self::extend`].
    pub fn limit_to(&mut self, units: usize) -> usize {
        let rest = self.left().saturating_sub(units);
        self.spend(rest);
        rest
    }

    /// How many items of this cost it takes to spend it.
    #[inline]
    pub fn items(&self, cost: usize) -> usize {
        self.left().div_ceil(cost)
    }

    /// Takes as many items as it pays for, and no more than one slice's, so the list stays short.
    pub fn take<T>(&mut self, items: impl Iterator<Item = T>, cost: usize) -> Vec<T> {
        let taken: Vec<_> = items.take(self.items(cost).min(Self::slice().items(cost))).collect();
        self.spend(taken.len() * cost);
        taken
    }

    #[inline]
    fn left(&self) -> usize {
        self.0.max(0) as usize
    }
}
