//! The machine's clocks and the process's gauges.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use super::memory::Gauge;
use crate::host::{Host, Usage};
use crate::time::{Moment, MonotonicMs};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

#[inline]
pub fn now() -> Moment {
    let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Moment { unix_micros: unix.as_micros() as u64, monotonic: START.elapsed().as_millis() as u64 }
}

pub fn instant(time: MonotonicMs) -> tokio::time::Instant {
    const CENTURY_MS: u64 = 100 * 365 * 24 * 3600 * 1000;
    (*START + Duration::from_millis(time.min(CENTURY_MS))).into()
}

pub fn host() -> Host {
    Host {
        seed: fastrand::u64(..),
        stopwatch: || START.elapsed().as_nanos() as u64,
        usage: Usage::default,
        memory: Arc::new(Gauge),
    }
}
