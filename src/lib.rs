//! A stream server that speaks Redis's protocol. [`Server`] runs one inside your process.

mod client;
mod codec;
mod command;
mod config;
mod cow;
mod effect;
mod embedded;
mod engine;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
mod glob;
mod host;
mod keyspace;
mod limits;
mod number;
mod rdb;
mod resp;
mod script;
mod server;
mod short;
mod storage;
mod stream;
mod table;
mod time;
mod types;
mod version;
mod words;

mod cli;

#[doc(hidden)]
pub use cli::run as run_program;
pub use embedded::Server;
