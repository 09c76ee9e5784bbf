//! What stops a script: a kill from another thread, a budget of steps, or its memory limit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::ScriptError;

/// The instructions, or steps of a pattern match, in one tick.
pub const STEPS_PER_TICK: u32 = 1000;

#[derive(Debug, Default)]
pub struct Guard {
    is_killed: AtomicBool,
    ticks_left: AtomicU64,
    memory_limit: AtomicUsize,
}

impl Guard {
    pub(super) fn reset(&self, steps: u64, memory_limit: usize) {
        self.is_killed.store(false, Relaxed);
        self.ticks_left.store(steps / u64::from(STEPS_PER_TICK), Relaxed);
        self.memory_limit.store(memory_limit, Relaxed);
    }

    pub(super) fn memory_limit(&self) -> usize {
        self.memory_limit.load(Relaxed)
    }

    pub fn kill(&self) {
        self.is_killed.store(true, Relaxed);
    }

    /// Once this fails it fails until the next run, so catching the error gains nothing.
    pub(super) fn check(&self) -> mlua::Result<()> {
        if self.is_killed.load(Relaxed) {
            return Err(ScriptError::err("Script killed by user with SCRIPT KILL...").into());
        }
        if self.ticks_left.load(Relaxed) == 0 {
            return Err(ScriptError::err("FUNCTION LOAD timeout").into());
        }
        Ok(())
    }

    pub(super) fn tick(&self) -> mlua::Result<()> {
        self.ticks_left.store(self.ticks_left.load(Relaxed).saturating_sub(1), Relaxed);
        self.check()
    }

    /// Applies the memory limit to a buffer outside Lua's heap. Otherwise a small table that holds
    /// another twice, sixty deep, would encode without end.
    pub(super) fn check_size(&self, bytes: usize) -> mlua::Result<()> {
        match self.memory_limit() {
            limit @ 1.. if bytes > limit => {
                Err(mlua::Error::MemoryError("not enough memory".into()))
            }
            _ => self.check(),
        }
    }
}
