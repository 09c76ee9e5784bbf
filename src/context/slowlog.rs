//! The requests that `SLOWLOG` keeps.

use std::collections::VecDeque;

#[derive(Debug)]
pub struct SlowCommand {
    pub id: u64,
    pub unix_seconds: u64,
    pub microseconds: u64,
    pub words: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct SlowLog {
    pub newest_first: VecDeque<SlowCommand>,
    pub next_id: u64,
}
