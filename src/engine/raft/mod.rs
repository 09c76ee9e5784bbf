//! Raft's side of the engine: what a node does between leading and following.

mod access;
mod observe;
mod status;
