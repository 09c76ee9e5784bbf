//! The commands: one table, one dispatcher, and a file for each family.

pub mod acl;
mod args;
pub mod blocking;
mod client;
mod collection;
mod config;
mod connection;
mod context;
pub mod dispatch;
mod dump;
mod error;
mod expiry;
mod hash;
mod info;
mod introspection;
mod keys;
mod latency;
mod lifetime;
mod list;
mod object;
mod observe;
pub mod persistence;
mod policy;
mod pubsub;
#[cfg(test)]
mod reference;
pub mod save;
mod scan;
mod script;
mod server;
mod set;
mod sort;
mod sorted_set;
pub mod spec;
pub mod stats;
mod stream;
mod string;
mod syntax;
pub mod table;
pub mod test_controls;
pub mod timers;
mod transaction;

pub use context::{Context, Shutdown};
pub use error::CommandError;
pub use policy::rules_of;
pub use pubsub::enforce_output_limit;
pub use script::Loan;
pub use stream::configured_window;

/// What every family's file needs.
mod prelude {
    pub use super::args::{Args, integer, keyword};
    pub use super::context::Context;
    pub use super::error::{CommandError, Outcome};
    pub use super::spec::Flag::*;
    pub use super::spec::KeyFlag::*;
    pub use super::spec::{Category, Command, Keys};
}
