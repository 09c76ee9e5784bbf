//! What was removed, and is too large to free on the executor's thread.

use std::sync::Arc;

#[derive(Default)]
pub struct Garbage {
    /// Each has a share of `tally`, which is dropped after it.
    queued: Vec<(Box<dyn Send>, Arc<()>)>,
    tally: Arc<()>,
}

impl Garbage {
    pub fn push(&mut self, item: Box<dyn Send>) {
        self.queued.push((item, Arc::clone(&self.tally)));
    }

    /// How many items are not yet freed, here or wherever they were taken.
    pub fn pending(&self) -> usize {
        Arc::strong_count(&self.tally) - 1
    }

    /// Something to drop on another thread.
    #[inline]
    pub fn take(&mut self) -> Option<impl Send + use<>> {
        (!self.queued.is_empty()).then(|| std::mem::take(&mut self.queued))
    }

    /// Frees it here and now.
    pub fn clear(&mut self) {
        self.queued.clear();
    }
}
