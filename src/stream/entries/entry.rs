//! One entry's bytes.
//!
//! ```text
//! entry   tag [step] size body
//! tag     bit 0: deleted   bit 1: has its own names   bits 2-7: how its ID follows the last one
//!         0: the next sequence number   1-62: that many ms later, sequence 0   63: see step
//! step    the ID by its distance from the last one
//! size    uint: the length of the body
//! body    [bytes names] values
//! names   uint count, then each name as bytes
//! values  each value as bytes, but the last has no length: it runs to the end
//! ```

use crate::base::codec::{Damaged, Decoder, Encode};
use crate::base::digest::Digest;
use crate::stream::StreamId;

pub(in crate::stream) const DELETED: u8 = 1;
const OWN_NAMES: u8 = 2;
const FULL_STEP: u8 = 63;

/// An entry to add: names and values in turn, one pair or more.
pub type NewFields<'a> = &'a [&'a [u8]];

#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub id: StreamId,
    names: &'a [u8],
    values: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Each name with its value.
    #[inline]
    pub fn fields(&self) -> Fields<'a> {
        let mut names = Decoder::new(self.names);
        let left = names.uint().unwrap_or(0) as usize;
        Fields { left, names, values: Decoder::new(self.values) }
    }

    /// Equal for entries that have the same names in the same order.
    #[inline]
    pub fn stored_names(&self) -> &'a [u8] {
        self.names
    }

    /// No less than the bytes of its values.
    #[inline]
    pub fn values_size(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub fn values(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let Fields { left, mut values, .. } = self.fields();
        (0..left).rev().map(move |later| match later {
            0 => values.rest(),
            _ => values.bytes().unwrap_or_default(),
        })
    }

    #[inline]
    pub(super) fn digest(&self) -> Digest {
        Digest(self.id.ms).then_number(self.id.seq).then(self.names).then(self.values)
    }

    /// The value of the first field with this name.
    pub fn field(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.fields().find(|field| field.0 == name).map(|field| field.1)
    }

    /// The bytes of its names and values, or an error if it does not decode.
    #[inline]
    pub(in crate::stream) fn payload(&self) -> Result<u64, Damaged> {
        let mut fields = self.fields();
        let complete = fields.left > 0;
        let bytes: usize = fields.by_ref().map(|(name, value)| name.len() + value.len()).sum();
        let complete = complete && fields.left == 0 && fields.names.is_empty();
        if complete { Ok(bytes as u64) } else { Err(Damaged("an entry's fields do not add up")) }
    }
}

#[derive(Debug, Clone)]
pub struct Fields<'a> {
    left: usize,
    names: Decoder<'a>,
    values: Decoder<'a>,
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let value = match self.left {
            0 => return None,
            1 => self.values.rest(),
            _ => self.values.bytes().ok()?,
        };
        let name = self.names.bytes().ok()?;
        self.left -= 1;
        Some((name, value))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Fields<'_> {}

/// An entry as it lies in a block, its body not yet looked into.
#[derive(Debug, Clone, Copy)]
pub(in crate::stream) struct RawEntry<'a> {
    pub id: StreamId,
    tag: u8,
    body: &'a [u8],
}

impl<'a> RawEntry<'a> {
    #[inline(always)]
    pub fn decode(previous: StreamId, input: &mut Decoder<'a>) -> Result<Self, Damaged> {
        let tag = input.byte()?;
        let id = match tag >> 2 {
            0 => StreamId::new(previous.ms, previous.seq.wrapping_add(1)),
            FULL_STEP => StreamId::decode_after(previous, input)?,
            later => StreamId::new(previous.ms.wrapping_add(later.into()), 0),
        };
        Ok(Self { id, tag, body: input.bytes()? })
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.tag & DELETED == 0
    }

    #[inline]
    pub fn entry(&self, block_names: &'a [u8]) -> Entry<'a> {
        if self.tag & OWN_NAMES == 0 {
            return Entry { id: self.id, names: block_names, values: self.body };
        }
        let mut body = Decoder::new(self.body);
        Entry { id: self.id, names: body.bytes().unwrap_or_default(), values: body.rest() }
    }
}

#[inline]
fn uint_size(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn bytes_size(bytes: &[u8]) -> usize {
    uint_size(bytes.len()) + bytes.len()
}

fn names_size(fields: NewFields) -> usize {
    uint_size(fields.len() / 2)
        + fields.iter().step_by(2).map(|name| bytes_size(name)).sum::<usize>()
}

/// Writes `bytes names`.
pub(in crate::stream) fn encode_names(fields: NewFields, out: &mut Vec<u8>) {
    out.put_uint(names_size(fields) as u64);
    out.put_uint(fields.len() as u64 / 2);
    fields.iter().step_by(2).for_each(|name| out.put_bytes(name));
}

#[inline]
pub(in crate::stream) fn has_names(fields: NewFields, names: &[u8]) -> bool {
    let mut names = Decoder::new(names);
    names.uint() == Ok(fields.len() as u64 / 2)
        && fields.chunks_exact(2).all(|pair| names.bytes().is_ok_and(|name| name == pair[0]))
}

#[inline]
fn step(previous: StreamId, id: StreamId) -> u8 {
    match id.ms.wrapping_sub(previous.ms) {
        0 if id.seq == previous.seq.wrapping_add(1) => 0,
        later @ 1..63 if id.seq == 0 => later as u8,
        _ => FULL_STEP,
    }
}

/// Writes an entry, after telling `reserve` the most that it can take.
#[inline]
pub(in crate::stream) fn encode(
    (previous, id): (StreamId, StreamId),
    fields: NewFields,
    own_names: bool,
    out: &mut Vec<u8>,
    reserve: impl FnOnce(&mut Vec<u8>, usize),
) {
    let Some((last, others)) = fields.split_last() else { return };
    let values = || others.chunks_exact(2).map(|pair| pair[1]);
    let mut size = values().map(bytes_size).sum::<usize>() + last.len();
    if own_names {
        let names = names_size(fields);
        size += uint_size(names) + names;
    }
    let step = step(previous, id);
    reserve(out, 1 + if step == FULL_STEP { 20 } else { 0 } + uint_size(size) + size);
    out.push(step << 2 | if own_names { OWN_NAMES } else { 0 });
    if step == FULL_STEP {
        id.encode_after(previous, out);
    }
    out.put_uint(size as u64);
    if own_names {
        encode_names(fields, out);
    }
    values().for_each(|value| out.put_bytes(value));
    out.extend_from_slice(last);
}

/// The most bytes that [`encode_small`] writes.
pub(in crate::stream) const SMALL_BYTES: usize = 128;

/// What [`encode`] writes for the usual entry, in one pass: one that is small, has the block's
/// names and closely follows the last. `each_value` may see some values of any other.
#[inline(always)]
pub(in crate::stream) fn encode_small<'a>(
    (previous, id): (StreamId, StreamId),
    fields: NewFields,
    names: &[u8],
    scratch: &'a mut [u8; SMALL_BYTES],
    mut each_value: impl FnMut(&[u8]),
) -> Option<&'a [u8]> {
    let (step, mut names, mut at) = (step(previous, id), Decoder::new(names), 2);
    if step == FULL_STEP || names.uint() != Ok(fields.len() as u64 / 2) {
        return None;
    }
    for &[name, value] in fields.as_chunks().0 {
        if names.bytes().ok()? != name {
            return None;
        }
        if !names.is_empty() {
            *scratch.get_mut(at)? = value.len() as u8;
            at += 1;
        }
        scratch.get_mut(at..at + value.len())?.copy_from_slice(value);
        at += value.len();
        each_value(value);
    }
    (scratch[0], scratch[1]) = (step << 2, at as u8 - 2);
    Some(&scratch[..at])
}
