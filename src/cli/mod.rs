//! The `xrill` program.

use std::process::ExitCode;

use crate::config::Config;
use crate::server::{self, Stop};

/// The binary's entry. It is not part of the API.
pub fn run(allocated_bytes: fn() -> usize) -> ExitCode {
    tracing_subscriber::fmt().init();
    server::measure_memory_with(allocated_bytes);
    let config = Config::from_args(std::env::args_os().skip(1)).map_err(|error| error.to_string());
    let outcome = config
        .and_then(|config| server::run(config, Stop::OnSignal, |_| ()).map_err(|error| error.0));
    outcome
        .inspect_err(|error| eprintln!("xrill: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
