//! Tests against a running Redis 8.8: `REDIS_BIN=DIR VALKEY_BIN=DIR cargo test --test live`.

#[path = "../support/mod.rs"]
mod support;

mod config;
mod differential;
mod streams;
mod transcripts;
