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

/// The time that commands see: the machine's, unless a test has taken it over.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    pub moment: Moment,
    offset_micros: i64,
    frozen_micros: Option<u64>,
}

impl Clock {
    #[inline]
    pub fn unix_micros(&self) -> u64 {
        self.frozen_micros
            .unwrap_or_else(|| self.moment.unix_micros.saturating_add_signed(self.offset_micros))
    }

    #[inline]
    pub fn unix_ms(&self) -> UnixMs {
        self.unix_micros() / 1000
    }

    #[inline]
    pub fn monotonic(&self) -> MonotonicMs {
        self.moment.monotonic
    }

    /// The monotonic time at which this clock reaches `time`, or `None` if it is frozen before
    /// that.
    pub fn monotonic_at(&self, time: UnixMs) -> Option<MonotonicMs> {
        let wait = time.saturating_sub(self.unix_ms());
        (wait == 0 || !self.is_frozen()).then(|| self.monotonic().saturating_add(wait))
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen_micros.is_some()
    }

    pub fn freeze_at(&mut self, unix_micros: u64) {
        self.frozen_micros = Some(unix_micros);
    }

    pub fn resume(&mut self) {
        if let Some(frozen) = self.frozen_micros.take() {
            self.offset_micros = frozen as i64 - self.moment.unix_micros as i64;
        }
    }
}
