//! IDs and entries in replies.

use std::cell::RefCell;

use super::encoder::EntryEncoder;
use crate::resp::Reply;
use crate::stream::{Cursor, Entry, ReadError, StreamId};

thread_local! {
    /// Only a cache, so any thread's will do.
    static ENCODER: RefCell<EntryEncoder> = RefCell::new(EntryEncoder::new());
}

pub fn id(reply: &mut Reply, id: StreamId) {
    ENCODER.with_borrow_mut(|encoder| reply.raw(encoder.id(id)));
}

/// An entry's ID and fields, as the first two elements of an array.
pub fn entry_parts(reply: &mut Reply, entry: Entry) {
    id(reply, entry.id);
    let fields = entry.fields();
    reply.array(fields.len() * 2);
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}

#[inline(always)]
pub fn entry(reply: &mut Reply, entry: Entry) {
    if ENCODER
        .with_borrow_mut(|encoder| encoder.entry(&entry).map(|text| reply.raw(text)))
        .is_none()
    {
        reply.array(2);
        entry_parts(reply, entry);
    }
}

pub fn entry_or_null(reply: &mut Reply, found: Option<Entry>) {
    match found {
        Some(found) => entry(reply, found),
        None => reply.null(),
    }
}

/// An array of the cursor's next `count` entries, or as many as it has.
#[inline]
pub fn entries(reply: &mut Reply, mut cursor: impl Cursor, count: usize) -> Result<(), ReadError> {
    let open = reply.open(Reply::array, likely_length(count));
    let length = cursor.visit(count, |found| entry(reply, found))?;
    reply.close(open, length);
    Ok(())
}

/// An array of at most `count` items.
#[inline]
pub fn list<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    count: usize,
    mut write: impl FnMut(&mut Reply, T),
) -> usize {
    let open = reply.open(Reply::array, likely_length(count));
    let length = items.take(count).map(|item| write(reply, item)).count();
    reply.close(open, length);
    length
}

/// A reader that gives a count usually gets that many, and one that gives none only a few.
#[inline]
pub fn likely_length(count: usize) -> usize {
    if count == usize::MAX { 1 } else { count }
}
