//! Tests of the server from outside. They need no other program.

#[path = "../support/mod.rs"]
mod support;

mod acl;
mod cli;
mod config;
mod import;
mod layers;
mod persistence;
mod protocol;
mod save;
mod streams;
mod policy;
mod tls;
mod client;
mod maxmemory;
mod observe;
mod pubsub;
mod recipe;
mod test_controls;
mod transcripts;

/// The server for the modules that the live tests share, where it is Redis.
fn start(flags: &[&str]) -> support::Process {
    support::Process::xrill(flags)
}
