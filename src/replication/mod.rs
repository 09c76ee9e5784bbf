//! Replication.

mod applied;
mod log;
mod tcp;
mod transport;
mod types;
