//! IDs and entries in replies.

use crate::resp::Reply;
use crate::stream::{Entry, StreamId};

#[inline]
pub fn id(reply: &mut Reply, id: StreamId) {
    let (mut ms, mut seq) = (itoa::Buffer::new(), itoa::Buffer::new());
    let (ms, seq) = (ms.format(id.ms).as_bytes(), seq.format(id.seq).as_bytes());
    match (ms.len() + 1 + seq.len()) as u8 {
        length @ ..10 => reply.raw(&[b'$', b'0' + length, b'\r', b'\n']),
        length => reply.raw(&[b'$', b'0' + length / 10, b'0' + length % 10, b'\r', b'\n']),
    }
    reply.raw(ms);
    match *seq {
        [digit] => reply.raw(&[b'-', digit, b'\r', b'\n']),
        _ => [b"-", seq, b"\r\n"].into_iter().for_each(|part| reply.raw(part)),
    }
}

/// An entry's ID and fields, as the first two elements of an array.
#[inline]
pub fn entry_parts(reply: &mut Reply, entry: Entry) {
    id(reply, entry.id);
    let fields = entry.fields();
    reply.array(fields.len() * 2);
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}

#[inline]
pub fn entry(reply: &mut Reply, entry: Entry) {
    reply.array(2);
    entry_parts(reply, entry);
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
