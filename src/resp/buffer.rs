//! The bytes of replies, in chunks.
//!
//! One growing vector would be copied at each doubling, and the allocator keeps the old copies
//! resident for seconds. Chunks are never copied, and each is freed as soon as it is sent. Nearly
//! every reply fits in one.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

const CHUNK_BYTES: usize = 512 * 1024;

/// Offsets count from the first byte ever written, even once that has been released.
#[derive(Debug, Default)]
pub struct Buffer<const CHUNK: usize = CHUNK_BYTES> {
    /// The chunks before `last`, each with its offset.
    earlier: VecDeque<(usize, Vec<u8>)>,
    last: Vec<u8>,
    last_offset: usize,
}

impl<const CHUNK: usize> Buffer<CHUNK> {
    /// An empty buffer that writes into the memory of `spare`.
    #[inline]
    pub fn reusing(mut spare: Vec<u8>) -> Self {
        spare.clear();
        Self { earlier: VecDeque::new(), last: spare, last_offset: 0 }
    }

    /// Empties the buffer, and returns memory for [`Self::reusing`].
    #[inline]
    pub fn take_spare(&mut self) -> Vec<u8> {
        std::mem::take(self).last
    }

    #[inline]
    pub fn has_memory(&self) -> bool {
        self.last.capacity() > 0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.last_offset + self.last.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        if bytes.len() <= self.last.capacity() - self.last.len() {
            self.last.extend_from_slice(bytes);
        } else {
            self.grow_and_extend(bytes);
        }
    }

    #[cold]
    fn grow_and_extend(&mut self, mut bytes: &[u8]) {
        let wanted = (self.last.len() + bytes.len()).next_power_of_two().min(CHUNK);
        self.last.reserve_exact(wanted.saturating_sub(self.last.len()));
        loop {
            let (fitting, rest) =
                bytes.split_at(bytes.len().min(self.last.capacity() - self.last.len()));
            self.last.extend_from_slice(fitting);
            if rest.is_empty() {
                return;
            }
            let (offset, end) = (self.last_offset, self.len());
            let full = std::mem::replace(&mut self.last, Vec::with_capacity(CHUNK));
            self.earlier.push_back((offset, full));
            (self.last_offset, bytes) = (end, rest);
        }
    }

    /// Moves the bytes of `other` to the end, freeing its chunks on the way.
    pub fn append(&mut self, other: Self) {
        for chunk in other.earlier.into_iter().map(|(_, chunk)| chunk).chain([other.last]) {
            self.extend_from_slice(&chunk);
        }
    }

    #[inline]
    pub fn truncate(&mut self, length: usize) {
        while length < self.last_offset
            && let Some(chunk) = self.earlier.pop_back()
        {
            (self.last_offset, self.last) = chunk;
        }
        self.last.truncate(length.saturating_sub(self.last_offset));
    }

    #[inline]
    pub fn clear(&mut self) {
        self.earlier.clear();
        self.last.clear();
        self.last_offset = 0;
    }

    /// Frees the chunks that end at or before `offset`.
    #[inline]
    pub fn release_before(&mut self, offset: usize) {
        while self.earlier.pop_front_if(|(at, chunk)| *at + chunk.len() <= offset).is_some() {}
    }

    /// As much of the start of `range` as lies in one chunk.
    #[inline]
    pub fn first_slice(&self, range: Range<usize>) -> &[u8] {
        let (offset, chunk) = if range.start >= self.last_offset {
            (self.last_offset, &self.last)
        } else {
            let after = self.earlier.partition_point(|(offset, _)| *offset <= range.start);
            let (offset, chunk) = &self.earlier[after - 1];
            (*offset, chunk)
        };
        &chunk[range.start - offset..chunk.len().min(range.end - offset)]
    }

    pub fn slices(&self, mut range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let slice = self.first_slice(range.clone());
            range.start += slice.len();
            (!slice.is_empty()).then_some(slice)
        })
    }

    /// All the bytes, copied only if they span chunks. None may have been released.
    #[inline]
    pub fn contiguous(&self) -> Cow<'_, [u8]> {
        self.joined(0..self.len())
    }

    /// The bytes in `range`, copied only if they span chunks.
    #[inline]
    pub fn joined(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        let first = self.first_slice(range.clone());
        if first.len() == range.len() {
            return Cow::Borrowed(first);
        }
        Cow::Owned(self.slices(range).collect::<Vec<_>>().concat())
    }

    /// Puts the few bytes from `from` to the end in the place of `target`, which comes before them.
    pub fn move_end(&mut self, from: usize, target: Range<usize>) {
        let mut moved = SmallVec::<[u8; 64]>::new();
        for slice in self.slices(from..self.len()) {
            moved.extend_from_slice(slice);
        }
        self.truncate(from);
        if let Some(start) = target.start.checked_sub(self.last_offset) {
            self.last.splice(start..start + target.len(), moved);
            return;
        }
        let first = self.earlier.partition_point(|(offset, _)| *offset <= target.start) - 1;
        let mut next_offset = self.earlier[first].0;
        let chunks = self.earlier.range_mut(first..).map(|(offset, chunk)| (offset, chunk));
        for (offset, chunk) in chunks.chain([(&mut self.last_offset, &mut self.last)]) {
            let within = |at: usize| at.saturating_sub(*offset).min(chunk.len());
            let replaced = within(target.start)..within(target.end);
            if !(replaced.is_empty() && moved.is_empty()) {
                chunk.reserve_exact(moved.len().saturating_sub(replaced.len()));
                chunk.splice(replaced, moved.drain(..));
            }
            *offset = next_offset;
            next_offset += chunk.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_vector() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut buffer, mut model, mut sent) = (Buffer::<8>::default(), Vec::new(), 0);
            for _ in 0..40 {
                let mut offsets = [(); 3].map(|()| rng.usize(sent..=model.len()));
                offsets.sort_unstable();
                let [low, middle, high] = offsets;
                match rng.u8(..8) {
                    0 => {
                        buffer.truncate(high);
                        model.truncate(high);
                    }
                    1 | 2 => {
                        buffer.move_end(high, low..middle);
                        let moved = model.split_off(high);
                        model.splice(low..middle, moved);
                    }
                    3 => {
                        sent = low;
                        buffer.release_before(sent);
                    }
                    _ => {
                        let bytes: Vec<_> = (0..rng.usize(..20)).map(|_| rng.u8(..)).collect();
                        buffer.extend_from_slice(&bytes);
                        model.extend(bytes);
                    }
                }
                assert_eq!(buffer.len(), model.len());
                let slices: Vec<_> = buffer.slices(sent..model.len()).collect();
                assert_eq!(slices.concat(), model[sent..]);
                let from = rng.usize(sent..=model.len());
                let part = from..rng.usize(from..=model.len());
                assert_eq!(*buffer.joined(part.clone()), model[part]);
                assert!(sent > 0 || buffer.contiguous() == model);
            }
        }
    }

    #[test]
    fn it_holds_little_more_than_the_unsent_bytes() {
        let held = |buffer: &Buffer| {
            buffer.last.capacity()
                + buffer.earlier.iter().map(|(_, chunk)| chunk.capacity()).sum::<usize>()
        };
        let mut buffer = Buffer::default();
        buffer.extend_from_slice(&vec![1; 8 * CHUNK_BYTES + 1]);
        assert_eq!(held(&buffer), 9 * CHUNK_BYTES);
        buffer.release_before(6 * CHUNK_BYTES);
        assert_eq!(held(&buffer), 3 * CHUNK_BYTES);
    }
}
