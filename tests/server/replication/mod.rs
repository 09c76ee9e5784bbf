//! Replicated groups of real processes.

mod access;
mod tools;
mod failover;
mod follower;
mod founding;
mod load;
mod membership;
mod setup;
mod strangers;
mod tls;
mod web;
mod writes;
