//! How much is allocated.

use std::sync::OnceLock;

use crate::host::MemoryGauge;

static ALLOCATED_BYTES: OnceLock<fn() -> usize> = OnceLock::new();

/// Only the binary chooses the allocator, so only it can say how to ask it.
pub fn measure_memory_with(allocated_bytes: fn() -> usize) {
    ALLOCATED_BYTES.get_or_init(|| allocated_bytes);
}

pub struct Gauge;

impl MemoryGauge for Gauge {
    fn used(&self) -> usize {
        ALLOCATED_BYTES.get().map_or(0, |read| read())
    }

    fn counted(&self) -> usize {
        self.used()
    }
}
