//! Copies and compares byte strings that are mostly short, for which calling `memcpy` or `memcmp`
//! costs more than the work. Two ends that overlap or meet cover all of a string.

/// `target.copy_from_slice(bytes)`.
#[inline(always)]
pub fn copy(target: &mut [u8], bytes: &[u8]) {
    assert_eq!(target.len(), bytes.len());
    match bytes.len() {
        0 => {}
        length @ 1..4 => [0, length / 2, length - 1].iter().for_each(|&at| target[at] = bytes[at]),
        4..8 => copy_ends::<4>(target, bytes),
        8..=16 => copy_ends::<8>(target, bytes),
        _ => target.copy_from_slice(bytes),
    }
}

#[inline(always)]
fn copy_ends<const END: usize>(target: &mut [u8], bytes: &[u8]) {
    if let (Some(&first), Some(&last)) = (bytes.first_chunk::<END>(), bytes.last_chunk::<END>()) {
        target.first_chunk_mut().into_iter().for_each(|end| *end = first);
        target.last_chunk_mut().into_iter().for_each(|end| *end = last);
    }
}

/// `left == right`.
#[inline(always)]
pub fn is_same(left: &[u8], right: &[u8]) -> bool {
    fn ends<const END: usize>(bytes: &[u8]) -> Option<([u8; END], [u8; END])> {
        Some((*bytes.first_chunk()?, *bytes.last_chunk()?))
    }
    left.len() == right.len()
        && match left.len() {
            0..4 => left.iter().zip(right).all(|(left, right)| left == right),
            4..8 => ends::<4>(left) == ends::<4>(right),
            8..=16 => ends::<8>(left) == ends::<8>(right),
            _ => left == right,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_every_length_is_copied_and_compared() {
        for length in 0..40 {
            let bytes: Vec<u8> = (1..=length).collect();
            let mut target = vec![0; bytes.len()];
            copy(&mut target, &bytes);
            assert_eq!(target, bytes);
            assert!(is_same(&target, &bytes) && !is_same(&[&bytes[..], &[0]].concat(), &bytes));
            for at in 0..bytes.len() {
                let mut other = bytes.clone();
                other[at] = 0;
                assert!(!is_same(&other, &bytes));
            }
        }
    }
}
