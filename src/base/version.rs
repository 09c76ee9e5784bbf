//! The versions that the server reports.

/// Clients detect features by this, so it is the version of Redis that xrill matches.
pub const REDIS_VERSION: &str = "8.8.0";

pub const XRILL_VERSION: &str = env!("CARGO_PKG_VERSION");
