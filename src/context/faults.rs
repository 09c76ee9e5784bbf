//! The faults that `XRILL.FAULT` has injected for later commands.

use std::collections::VecDeque;

use super::CommandError;

#[derive(Debug, Clone)]
pub enum Action {
    Error(CommandError),
    Delay(u64),
    DropBefore,
    DropAfter,
}

#[derive(Debug)]
pub struct Fault {
    pub command: &'static str,
    pub action: Action,
    pub times: u64,
}

pub type Faults = VecDeque<Fault>;
