//! What the server says it is.

/// Clients choose features by this, so it is the Redis whose answers xrill gives.
pub const REDIS_VERSION: &str = "8.8.0";

pub const XRILL_VERSION: &str = env!("CARGO_PKG_VERSION");
