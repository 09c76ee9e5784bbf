//! Finds the entries whose frames cannot be read, for a check or a repair.

use std::ops::RangeInclusive;

use super::{Keyspace, Typed};
use crate::stream::{ReadError, Stream, StreamId};

/// One stream's loss.
pub struct Unreadable {
    pub database: usize,
    pub key: Vec<u8>,
    pub entries: u64,
    /// In order. The stream has no other entry inside any of them.
    pub ranges: Vec<RangeInclusive<StreamId>>,
    pub first_error: ReadError,
}

impl Keyspace {
    /// Reads every frame, and removes the entries of those that fail. It records no effect, so only
    /// a new snapshot keeps the result.
    pub fn drop_unreadable(&mut self) -> Vec<Unreadable> {
        let mut losses = Vec::new();
        for (index, database) in self.databases.iter_mut().enumerate() {
            let streams =
                database.keys.iter().filter(|(_, slot)| Stream::of(&slot.value).is_some());
            let mut keys: Vec<_> = streams.map(|(key, _)| key.to_vec()).collect();
            keys.sort();
            for key in keys {
                let slot = database.keys.get_mut(&key);
                let stream = slot.and_then(|slot| Stream::of_mut(&mut slot.value));
                losses.extend(stream.and_then(|stream| drop_from(stream, index, key)));
            }
        }
        losses
    }
}

fn drop_from(stream: &mut Stream, database: usize, key: Vec<u8>) -> Option<Unreadable> {
    let length = stream.entries().len();
    let dropped = stream.drop_unreadable();
    let first_error = dropped.first()?.1.clone();
    let mut ranges: Vec<RangeInclusive<StreamId>> = Vec::new();
    for (range, _) in dropped {
        let adjoins = |last: &mut RangeInclusive<StreamId>| {
            let next = stream.entries().id_after(*last.end());
            next.is_ok_and(|next| next.is_none_or(|id| id > *range.start()))
        };
        let start = ranges.pop_if(adjoins).map_or(*range.start(), |last| *last.start());
        ranges.push(start..=*range.end());
    }
    let entries = length - stream.entries().len();
    Some(Unreadable { database, key, entries, ranges, first_error })
}
