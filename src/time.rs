//! Time as a value. Only the I/O layer reads a clock; everything else is told the time.

/// Milliseconds since the Unix epoch.
pub type UnixMs = u64;

/// Milliseconds since an arbitrary start. It never steps back, so timeouts use it.
pub type MonotonicMs = u64;

/// One reading of the machine's clocks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Moment {
    pub unix_micros: u64,
    pub monotonic: MonotonicMs,
}
