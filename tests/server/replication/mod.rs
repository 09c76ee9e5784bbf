//! Replicated groups of real processes.

mod access;
mod failover;
mod fitness;
mod follower;
mod founding;
mod load;
mod membership;
mod setup;
mod strangers;
mod tls;
mod tools;
mod web;
mod writes;
