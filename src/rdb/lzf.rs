//! Expands LZF. The `lzf` crate is deprecated, and allocates whatever length the input declares.
//!
//! ```text
//! 000LLLLL bytes                 L + 1 bytes as they are
//! LLLddddd dddddddd              L + 2 bytes from d + 1 back
//! 111ddddd LLLLLLLL dddddddd     L + 9 bytes from d + 1 back
//! ```

use super::ensure;
use crate::base::codec::Damaged;

const FAULT: &str = "a compressed string is malformed";

pub fn expand(mut packed: &[u8], full_length: u64) -> Result<Vec<u8>, Damaged> {
    let mut full = Vec::new();
    while let Some(&control) = packed.split_off_first() {
        let (length, low_bits) = (usize::from(control >> 5), usize::from(control & 0x1f));
        if length == 0 {
            full.extend_from_slice(packed.split_off(..=low_bits).ok_or(Damaged(FAULT))?);
        } else {
            let mut next = || packed.split_off_first().map(|&byte| usize::from(byte));
            let extra = if length == 7 { next() } else { Some(0) };
            let (extra, distance) = extra.zip(next()).ok_or(Damaged(FAULT))?;
            repeat(&mut full, (low_bits << 8 | distance) + 1, length + extra + 2)?;
        }
        ensure(full.len() as u64 <= full_length, FAULT)?;
    }
    ensure(full.len() as u64 == full_length, FAULT)?;
    Ok(full)
}

/// The run may reach into the bytes that it adds.
fn repeat(full: &mut Vec<u8>, distance: usize, length: usize) -> Result<(), Damaged> {
    let start = full.len().checked_sub(distance).ok_or(Damaged(FAULT))?;
    let end = full.len() + length;
    while full.len() < end {
        let piece = (end - full.len()).min(full.len() - start);
        full.extend_from_within(start..start + piece);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_may_overlap_itself() {
        assert_eq!(expand(b"\x01ab\xe0\x02\x01\x00c", 14).unwrap(), b"ababababababac");
    }

    #[test]
    fn false_lengths_and_distances_are_refused() {
        assert!(expand(b"\x01ab", u64::MAX).is_err());
        assert!(expand(b"\x01ab", 1).is_err());
        assert!(expand(b"\x02ab", 3).is_err());
        assert!(expand(b"\x01ab\x20\x02", 5).is_err());
        assert!(expand(b"\x01ab\xe0\x02", 13).is_err());
    }
}
