//! Lets a batch that runs Lua move to another thread, while this one can still answer `BUSY`.

use std::sync::Arc;

use super::Engine;
use crate::base::time::MonotonicMs;
use crate::context::loan::Suspended;
use crate::context::{Context, Loan};

/// Reaches the state of an engine that is away running a script.
pub struct ScriptHandle(Arc<Loan>);

impl Engine {
    /// An empty engine, to hold this one's place while it is on the script thread.
    pub fn stand_in(&self) -> Self {
        Self { cx: Context::stand_in(self.cx.dispatcher), next_housekeeping: MonotonicMs::MAX }
    }

    pub fn script_handle(&mut self) -> ScriptHandle {
        ScriptHandle(Loan::of(&mut self.cx))
    }
}

impl ScriptHandle {
    /// If a script is running, pauses it and moves the state into `stand_in`.
    pub fn suspend(&self, stand_in: &mut Engine) -> Option<Suspended> {
        self.0.borrow(&mut stand_in.cx)
    }

    pub fn resume(&self, stand_in: &mut Engine, suspended: Suspended) {
        self.0.give_back(&mut stand_in.cx, suspended);
    }

    /// Ends a suspended script, and leaves the state in `stand_in` for good.
    pub fn abandon(&self, stand_in: &Engine) {
        self.0.abandon(&stand_in.cx);
    }
}
