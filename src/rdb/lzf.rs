//! Expands LZF. The `lzf` crate is deprecated, and allocates whatever length the input declares.
//!
//! ```text
//! 000LLLLL bytes                 L + 1 bytes as they are
//! LLLddddd dddddddd              L + 2 bytes from d + 1 back
//! 111ddddd LLLLLLLL dddddddd     L + 9 bytes from d + 1 back
//! ```

use super::ensure;
use crate::base::codec::Damaged;

const MALFORMED: &str = "a compressed string is malformed";

pub fn expand(mut compressed: &[u8], full_length: u64) -> Result<Vec<u8>, Damaged> {
    let mut output = Vec::new();
    while let Some(&control) = compressed.split_off_first() {
        let (length, low_bits) = (usize::from(control >> 5), usize::from(control & 0x1f));
        if length == 0 {
            output.extend_from_slice(compressed.split_off(..=low_bits).ok_or(Damaged(MALFORMED))?);
        } else {
            let mut next = || compressed.split_off_first().map(|&byte| usize::from(byte));
            let extra = if length == 7 { next() } else { Some(0) };
            let (extra, distance) = extra.zip(next()).ok_or(Damaged(MALFORMED))?;
            copy_match(&mut output, (low_bits << 8 | distance) + 1, length + extra + 2)?;
        }
        ensure(output.len() as u64 <= full_length, MALFORMED)?;
    }
    ensure(output.len() as u64 == full_length, MALFORMED)?;
    Ok(output)
}

/// Copies a back-reference, which may overlap the bytes that it adds.
fn copy_match(output: &mut Vec<u8>, distance: usize, length: usize) -> Result<(), Damaged> {
    let start = output.len().checked_sub(distance).ok_or(Damaged(MALFORMED))?;
    let end = output.len() + length;
    while output.len() < end {
        let piece = (end - output.len()).min(output.len() - start);
        output.extend_from_within(start..start + piece);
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
