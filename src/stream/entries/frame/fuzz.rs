//! The entry point for fuzzing the frame reader.

use std::sync::Arc;

use super::FrameStore;
use super::codec::FrameEncoder;
use crate::base::codec::Decoder;
use crate::stream::entries::span::Span;
use crate::stream::{Cursor, Stream, StreamId};

/// Keeps the fuzzer from spending its time on allocation.
const MAX_CLAIMED_BYTES: u32 = 1 << 20;

/// Reads `bytes` as a frame's size and compressed data, and then as its expanded blocks. The
/// checksum is made valid both times.
pub fn read_untrusted_frame(bytes: &[u8]) {
    if let Some((&size, compressed)) = bytes.split_first_chunk() {
        read(u32::from_le_bytes(size) % MAX_CLAIMED_BYTES, compressed);
    }
    read(bytes.len() as u32, &zstd::bulk::compress(bytes, 1).expect("any bytes compress"));
}

/// Returns whether the frame was accepted. One that is must serve a stream, and pack again.
fn read(size: u32, compressed: &[u8]) -> bool {
    let body = [&size.to_le_bytes(), compressed].concat();
    let bytes = [&crc_fast::crc32_iscsi(&body).to_le_bytes(), &body[..]].concat();
    let store = Arc::<FrameStore>::default();
    let frame = store.frame_in_memory(&bytes, size);
    let Ok(expanded) = frame.expand() else { return false };
    let digest = expanded.blocks.iter().map(|block| block.digest()).sum();
    let Some(span) = Span::of(&frame, 0, &expanded.blocks, 0, digest) else { return false };

    let (mut stream, mut descriptor) = (Stream::default(), Vec::new());
    span.encode(&mut descriptor);
    let mut input = Decoder::new(&descriptor);
    if stream.entries.replay_span(&mut input, &store).is_err() {
        return false;
    }
    let entries = stream.entries();
    let forward = list(entries.read_range(StreamId::MIN, StreamId::MAX));
    let mut backward = list(entries.read_range_backward(StreamId::MIN, StreamId::MAX));
    backward.reverse();
    assert_eq!((forward.len() as u64, &forward), (entries.len(), &backward));

    let (again, size) = FrameEncoder::new().encode(&expanded.blocks);
    store.frame_in_memory(&again, size).expand().expect("what was read packs again");
    true
}

fn list(mut cursor: impl Cursor) -> Vec<(StreamId, usize)> {
    let mut entries = Vec::new();
    let visited =
        cursor.visit(usize::MAX, |entry| entries.push((entry.id, entry.fields().count())));
    visited.expect("a frame that has expanded can be read");
    entries
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::base::effect::edit_detached;
    use crate::stream::BlockLimits;

    /// A real frame's expanded size and compressed data.
    fn sample() -> (u32, Vec<u8>) {
        let (mut stream, store) = (Stream::default(), Arc::<FrameStore>::default());
        for number in 1..=20_u64 {
            let (value, limits) = (number.to_string(), BlockLimits { entries: 4, bytes: 0 });
            let fields: [&[u8]; 2] = [if number % 3 == 0 { b"f" } else { b"g" }, value.as_bytes()];
            let id = StreamId::new(number * number, number % 2);
            edit_detached(&mut stream, |stream| stream.append(id, &fields, limits));
        }
        stream.pack_here(&store);
        let frame = store.take_unwritten(1).remove(0);
        (frame.expanded_bytes(), frame.stored().unwrap()[8..].to_vec())
    }

    #[test]
    fn a_frame_may_not_expand_past_the_size_that_it_claims() {
        let (size, compressed) = sample();
        assert!(read(size, &compressed));
        assert!(!read(size - 1, &compressed));
        assert!(!read(u32::MAX, &compressed));
    }

    proptest! {
        #[test]
        fn a_mutated_frame_never_panics(edits in vec((any::<Index>(), any::<u8>()), 1..4)) {
            let (size, compressed) = sample();
            let expanded = zstd::bulk::decompress(&compressed, size as usize).unwrap();
            for mut bytes in [expanded, [&size.to_le_bytes(), &compressed[..]].concat()] {
                for (at, byte) in &edits {
                    *at.get_mut(&mut bytes) = *byte;
                }
                read_untrusted_frame(&bytes);
            }
        }
    }
}
