//! Replication.

mod applied;
mod transport;
mod types;
