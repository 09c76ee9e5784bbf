//! IDs and entries in replies.

use crate::resp::Reply;
use crate::room::Room;
use crate::stream::{Entry, StreamId};

/// An ID as a bulk string.
const MAX_ID_BYTES: usize = 48;

#[inline(always)]
fn put_id(room: &mut Room, id: StreamId) {
    let (mut ms, mut seq) = (itoa::Buffer::new(), itoa::Buffer::new());
    let (ms, seq) = (ms.format(id.ms).as_bytes(), seq.format(id.seq).as_bytes());
    room.header(b'$', ms.len() + 1 + seq.len());
    room.put(ms);
    room.put_array(*b"-");
    room.put(seq);
    room.put_array(*b"\r\n");
}

pub fn id(reply: &mut Reply, id: StreamId) {
    Room::append(&mut reply.bytes, MAX_ID_BYTES, |room| put_id(room, id));
}

/// An array of `length` elements, of which this writes two: the entry's ID and its fields.
pub fn entry_opening(reply: &mut Reply, entry: Entry, length: usize) {
    let fields = entry.fields();
    let framing = (fields.len() + 1) * 2 * Room::FRAMING_BYTES;
    Room::append(&mut reply.bytes, MAX_ID_BYTES + framing + entry.stored_size(), |room| {
        room.header(b'*', length);
        put_id(room, entry.id);
        room.header(b'*', fields.len() * 2);
        for (name, value) in fields {
            room.bulk(name);
            room.bulk(value);
        }
    });
}

#[inline]
pub fn entry(reply: &mut Reply, entry: Entry) {
    entry_opening(reply, entry, 2);
}

pub fn entry_or_null(reply: &mut Reply, found: Option<Entry>) {
    match found {
        Some(found) => entry(reply, found),
        None => reply.null(),
    }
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
