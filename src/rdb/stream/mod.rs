//! A stream as Redis stores it. Each newer tag adds the parts marked with it.
//!
//! ```text
//! count of nodes, each: string of a raw ID, string of a listpack (see `node`)
//! count of entries, last ID
//! 19: first ID, maximum deleted ID, entries added
//! count of groups, each:
//!     name, last delivered ID, 19: entries read
//!     count of pending entries, each: raw ID, time, deliveries
//!     count of consumers, each: name, seen time, 21: active time, count of raw IDs
//!     27: count of raw IDs that have no consumer, in the order of their release
//! 26: seconds and size of the idempotence window
//!     count of producers, each: name, count of records, each: idempotent ID, ID
//!     records added, duplicates
//! ```
//!
//! An ID is two lengths. A raw ID is 16 big-endian bytes.

mod node;
mod read;
mod write;

pub use read::read;
pub use write::{tag_of, write};

use crate::stream::StreamId;

/// A group's `entries-read`, where that is unknown.
const UNKNOWN: u64 = u64::MAX;

fn from_raw(bytes: [u8; 16]) -> StreamId {
    let wide = u128::from_be_bytes(bytes);
    StreamId::new((wide >> 64) as u64, wide as u64)
}

fn to_raw(id: StreamId) -> [u8; 16] {
    (u128::from(id.ms) << 64 | u128::from(id.seq)).to_be_bytes()
}
