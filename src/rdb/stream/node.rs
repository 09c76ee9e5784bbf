//! One node of a stream: a listpack of entries, whose IDs count from the node's own.
//!
//! ```text
//! live entries, deleted entries, count of shared names, the names, 0
//! each entry: flags, ms difference, sequence difference,
//!             values (with the shared names) | count of pairs, names and values,
//!             count of its elements before this one
//! ```

use smallvec::SmallVec;

use crate::base::codec::Damaged;
use crate::rdb::ensure;
use crate::rdb::listpack::{Listpack, ListpackWriter};
use crate::rdb::packed::{ElementText, PackedList};
use crate::stream::{Entry, StreamBuilder, StreamId};

const DELETED: i64 = 1;
const SHARES_NAMES: i64 = 2;

const MALFORMED: &str = "a stream's node is malformed";

/// Shared field names longer than this must be shared in xrill's block too, not copied.
const COPIED_NAME_BYTES: usize = 256;
/// The most that a node's shared names may come to over all its entries, as a multiple of its size.
const MAX_NAME_EXPANSION: u64 = 1024;
/// An entry may have this many fields, and one more for each byte that its node takes as stored.
/// Reading a field costs about 100 bytes, and LZF packs 44 of them into one.
const BASE_MAX_FIELDS: u64 = 1 << 20;
const TOO_MANY_FIELDS: &str = "a stream's entry has too many fields for its compressed size";

/// `stored_bytes` is the node's size before any compression was undone.
pub fn read(
    base: StreamId,
    bytes: &[u8],
    stored_bytes: u64,
    builder: &mut StreamBuilder,
) -> Result<(), Damaged> {
    let max_fields = BASE_MAX_FIELDS + stored_bytes;
    let mut pack = Listpack::new(bytes)?;
    let (live, deleted, name_count) = (pack.unsigned()?, pack.unsigned()?, pack.unsigned()?);
    ensure(name_count <= max_fields, TOO_MANY_FIELDS)?;
    let names = (0..name_count).map(|_| pack.text()).collect::<Result<Vec<_>, _>>()?;
    ensure(pack.integer()? == 0, MALFORMED)?;
    let name_bytes: usize = names.iter().map(|name| name.len()).sum();
    ensure(
        live.saturating_mul(name_bytes as u64) <= bytes.len() as u64 * MAX_NAME_EXPANSION,
        "a stream's node repeats its field names too often",
    )?;

    let (mut added, mut has_shared, mut texts) = (0, false, Vec::new());
    for _ in 0..live + deleted {
        let (flags, id) = read_entry(&mut pack, base, name_count, max_fields, &mut texts)?;
        if flags & DELETED != 0 {
            continue;
        }
        ensure(added < live, MALFORMED)?;
        let shares = flags & SHARES_NAMES != 0;
        let fields: SmallVec<[&[u8]; 16]> = if shares {
            names.iter().zip(&texts).flat_map(|(name, value)| [&**name, &**value]).collect()
        } else {
            texts.iter().map(|text| &**text).collect()
        };
        // A block shares the field names of its first entry. After a deletion, those may differ
        // from the node's shared names.
        let opens_block = added == 0 || (shares && !has_shared && name_bytes > COPIED_NAME_BYTES);
        builder.entry(id, &fields, opens_block)?;
        added += 1;
        has_shared |= shares;
    }
    ensure(added == live && pack.next()?.is_none(), MALFORMED)
}

/// Returns the entry's flags and ID, and leaves its values, with any names of its own, in `texts`.
fn read_entry<'a>(
    pack: &mut Listpack<'a>,
    base: StreamId,
    name_count: u64,
    max_fields: u64,
    texts: &mut Vec<ElementText<'a>>,
) -> Result<(i64, StreamId), Damaged> {
    let flags = pack.integer()?;
    let ms = base.ms.wrapping_add_signed(pack.integer()?);
    let seq = base.seq.wrapping_add_signed(pack.integer()?);
    let (header_elements, count) =
        if flags & SHARES_NAMES != 0 { (3, name_count) } else { (4, 2 * pack.unsigned()?) };
    ensure(count / 2 <= max_fields, TOO_MANY_FIELDS)?;
    texts.clear();
    for _ in 0..count {
        texts.push(pack.text()?);
    }
    ensure(pack.unsigned()? == header_elements + count, MALFORMED)?;
    Ok((flags, StreamId::new(ms, seq)))
}

/// The ID and the names of the first entry become the node's.
pub fn write(entries: &[Entry], pack: &mut ListpackWriter) {
    let first = entries[0];
    let names: SmallVec<[&[u8]; 16]> = first.fields().map(|(name, _)| name).collect();
    pack.integer(entries.len() as i64);
    pack.integer(0);
    pack.integer(names.len() as i64);
    names.iter().for_each(|name| pack.text(name));
    pack.integer(0);
    for entry in entries {
        let shares = entry.fields().map(|(name, _)| name).eq(names.iter().copied());
        let pairs = entry.fields().len() as i64;
        pack.integer(if shares { SHARES_NAMES } else { 0 });
        pack.integer(entry.id.ms.wrapping_sub(first.id.ms) as i64);
        pack.integer(entry.id.seq.wrapping_sub(first.id.seq) as i64);
        if !shares {
            pack.integer(pairs);
        }
        for (name, value) in entry.fields() {
            if !shares {
                pack.text(name);
            }
            pack.text(value);
        }
        pack.integer(if shares { pairs + 3 } else { 2 * pairs + 4 });
    }
}
