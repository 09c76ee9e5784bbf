//! A stream server that speaks Redis's protocol.

mod codec;
mod config;
mod effect;
mod glob;
mod number;
mod rdb;
mod script;
mod storage;
mod stream;
mod table;
mod time;
mod types;
