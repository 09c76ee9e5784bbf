//! Tests of the server from outside. They need no other program.

#[path = "../support/mod.rs"]
mod support;

mod persistence;
mod layers;
mod protocol;
mod streams;
mod transcripts;
