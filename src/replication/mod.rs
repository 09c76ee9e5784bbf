//! Replication.

mod applied;
mod log;
mod transport;
mod types;
