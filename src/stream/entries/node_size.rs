//! How large a block would be as one of Redis's listpack nodes. Blocks close where those nodes
//! would, so that approximate trimming removes the same entries.

use super::entry::NewFields;
use crate::base::number::parse_integer;
use crate::stream::StreamId;

/// The most bytes of names and values in one entry, and the size at which any block closes.
pub const MAX_ENTRY_BYTES: u64 = 1 << 30;

/// `stream-node-max-entries` and `stream-node-max-bytes`. Zero is no limit.
#[derive(Debug, Clone, Copy)]
pub struct BlockLimits {
    pub entries: u64,
    pub bytes: u64,
}

impl BlockLimits {
    /// Whether a block of `size` bytes, its two counters aside, can take `payload` more.
    #[inline]
    pub(in crate::stream) fn admit(self, size: u64, live: u32, total: u32, payload: u64) -> bool {
        let size = size.saturating_add(integer(live.into()) + integer((total - live).into()));
        let max_bytes =
            if self.bytes == 0 { MAX_ENTRY_BYTES } else { self.bytes.min(MAX_ENTRY_BYTES) };
        let max_entries = if self.entries == 0 { u64::MAX } else { self.entries };
        size.saturating_add(payload) < max_bytes
            && u64::from(total) < max_entries.min(u32::MAX.into())
    }
}

#[inline]
fn integer(value: i64) -> u64 {
    match value {
        0..128 => 2,
        -4096..4096 => 3,
        -32_768..32_768 => 4,
        -8_388_608..8_388_608 => 5,
        -2_147_483_648..2_147_483_648 => 6,
        _ => 10,
    }
}

/// Rules out most prices and hex strings at once. Parsing would stop at a digit that the processor
/// cannot predict.
#[inline(always)]
fn ends_in_digits(text: &[u8]) -> bool {
    let are_digits =
        |bytes: &[u8]| bytes.iter().fold(true, |all, byte| all & byte.is_ascii_digit());
    match text.len() {
        length @ 9.. => are_digits(&text[length - 8..]),
        length @ 5.. => are_digits(&text[length - 4..]),
        _ => true,
    }
}

#[inline(always)]
pub(in crate::stream) fn element(text: &[u8]) -> u64 {
    if ends_in_digits(text)
        && let Some(value) = parse_integer(text)
    {
        return integer(value);
    }
    let encoded = match text.len() as u64 {
        length @ 0..64 => return length + 2,
        length @ 64..4096 => length + 2,
        length => length + 5,
    };
    encoded
        + 1
        + [128, 16_383, 2_097_151, 268_435_455].iter().filter(|&&from| encoded >= from).count()
            as u64
}

fn names(fields: NewFields) -> u64 {
    integer(fields.len() as i64 / 2)
        + fields.iter().step_by(2).map(|name| element(name)).sum::<u64>()
}

/// A node with no entries yet: the listpack's frame, the shared names and their terminator.
pub(in crate::stream) fn empty(fields: NewFields) -> u64 {
    7 + names(fields) + integer(0)
}

/// An entry without its values.
#[inline(always)]
pub(in crate::stream) fn frame(
    base: StreamId,
    id: StreamId,
    fields: NewFields,
    own_names: bool,
) -> u64 {
    let pairs = fields.len() as i64 / 2;
    let id =
        integer(id.ms.wrapping_sub(base.ms) as i64) + integer(id.seq.wrapping_sub(base.seq) as i64);
    let rest = if own_names { names(fields) + integer(2 * pairs + 4) } else { integer(pairs + 3) };
    integer(0) + id + rest
}
