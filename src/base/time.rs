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
    steady: Option<Steady>,
}

/// Keeps a leader's time from stepping back, and from a jump that the other nodes have not made.
#[derive(Debug, Clone, Copy)]
struct Steady {
    from: Moment,
    max_jump_micros: u64,
}

impl Steady {
    fn earliest(&self, monotonic: MonotonicMs) -> u64 {
        self.from.unix_micros + monotonic.saturating_sub(self.from.monotonic) * 1000
    }
}

impl Clock {
    #[inline]
    pub fn set(&mut self, moment: Moment) {
        self.moment = moment;
        if let Some(steady) = &self.steady {
            let earliest = steady.earliest(moment.monotonic);
            if !(earliest..=earliest + steady.max_jump_micros).contains(&moment.unix_micros) {
                self.moment.unix_micros = earliest;
            }
        }
    }

    /// Goes on from `from` by monotonic time, unless the machine's clock is ahead of that by no
    /// more than `max_jump_ms`.
    pub fn hold_steady_from(&mut self, from: Moment, max_jump_ms: u64) {
        self.steady = Some(Steady { from, max_jump_micros: max_jump_ms * 1000 });
    }

    /// Moves a steady clock forward to `moment`, however far that is.
    pub fn catch_up_with(&mut self, moment: Moment) {
        if let Some(steady) = &mut self.steady
            && moment.unix_micros > steady.earliest(moment.monotonic) + 1000
        {
            steady.from = moment;
        }
    }

    pub fn release(&mut self) {
        self.steady = None;
    }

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
