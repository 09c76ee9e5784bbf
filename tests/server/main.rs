//! Tests of the server from outside. They need no other program.

#[path = "../support/mod.rs"]
mod support;

mod acl;
mod cli;
mod config;
mod layers;
mod persistence;
mod protocol;
mod streams;
mod policy;
mod tls;
mod transcripts;
