//! Appends many short pieces to a vector. `extend_from_slice` would check the capacity, call
//! `memcpy` and store the length for each, which costs more than copying a few bytes does.

pub struct Room<'a> {
    free: &'a mut [u8],
}

impl Room<'_> {
    /// Lets `write` append up to `most` bytes.
    #[inline(always)]
    pub fn append(out: &mut Vec<u8>, most: usize, write: impl FnOnce(&mut Room)) {
        let start = out.len();
        out.resize(start + most, 0);
        let mut room = Room { free: &mut out[start..] };
        write(&mut room);
        let unused = room.free.len();
        out.truncate(start + most - unused);
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> &mut [u8] {
        self.free.split_off_mut(..length).expect("enough room was asked for")
    }

    #[inline(always)]
    pub fn put_array<const LENGTH: usize>(&mut self, bytes: [u8; LENGTH]) {
        self.take(LENGTH).copy_from_slice(&bytes);
    }

    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) {
        let target = self.take(bytes.len());
        match bytes.len() {
            0 => {}
            length @ 1..4 => {
                [0, length / 2, length - 1].iter().for_each(|&at| target[at] = bytes[at])
            }
            4..8 => copy_ends::<4>(target, bytes),
            8..=16 => copy_ends::<8>(target, bytes),
            _ => target.copy_from_slice(bytes),
        }
    }
}

/// The two ends overlap or meet, so this copies all.
#[inline(always)]
fn copy_ends<const END: usize>(target: &mut [u8], bytes: &[u8]) {
    if let (Some(&first), Some(&last)) = (bytes.first_chunk::<END>(), bytes.last_chunk::<END>()) {
        target.first_chunk_mut().into_iter().for_each(|end| *end = first);
        target.last_chunk_mut().into_iter().for_each(|end| *end = last);
    }
}

/// `left == right`, without a call to `memcmp` for short ones.
#[inline(always)]
pub fn is_same(left: &[u8], right: &[u8]) -> bool {
    fn ends<const END: usize>(bytes: &[u8]) -> [Option<&[u8; END]>; 2] {
        [bytes.first_chunk(), bytes.last_chunk()]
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
            let (bytes, mut out): (Vec<u8>, _) = ((1..=length).collect(), vec![99]);
            Room::append(&mut out, 64, |room| room.put(&bytes));
            assert_eq!(out[1..], bytes);
            assert!(is_same(&out[1..], &bytes) && !is_same(&out, &bytes));
            for at in 0..bytes.len() {
                let mut other = bytes.clone();
                other[at] = 0;
                assert!(!is_same(&other, &bytes));
            }
        }
    }
}
