//! The handlers' only way back into the engine, which lies in a later layer.

use super::spec::Command;
use super::{CommandError, Context};
use crate::client::ClientId;

/// The engine fills this in when it creates the context.
#[derive(Clone, Copy)]
pub struct Dispatcher {
    /// The number of rows in the command table.
    pub command_count: usize,
    /// Runs a command that has passed its checks, for `EXEC` and scripts. Its reply or its error
    /// goes to `cx.reply`.
    pub call: fn(&mut Context, &'static Command, &[&[u8]]),
    /// Ends a client's wait with an error, or else as a timeout, for `CLIENT UNBLOCK`. Returns
    /// whether the client was waiting.
    pub unblock: fn(&mut Context, ClientId, Option<&CommandError>) -> bool,
    /// Runs the expiries and alarms that are due, as far as the budget goes, for `XRILL.CLOCK`.
    /// Returns whether none is left.
    pub run_due_timers: fn(&mut Context) -> bool,
    /// The same for one key that is not among a command's arguments.
    pub run_timers_of: fn(&mut Context, &[u8]) -> bool,
}
