//! A frame's bytes.
//!
//! ```text
//! 0 CRC-32C of all that follows, u32   4 expanded size, u32   8 one zstd frame
//! expanded: blocks back to back, each with a live entry
//! ```

use zstd::bulk::{Compressor, decompress};

use crate::base::codec::{Damaged, Decoder};
use crate::base::limits::MAX_FRAME_BYTES;
use crate::stream::entries::block::Block;

const HEADER_BYTES: usize = 8;
const LEVEL: i32 = 1;

/// Keeps its buffers from one frame to the next.
pub struct FrameEncoder {
    compressor: Compressor<'static>,
    expanded: Vec<u8>,
}

impl FrameEncoder {
    pub fn new() -> Self {
        Self {
            compressor: Compressor::new(LEVEL).expect("the level is valid"),
            expanded: Vec::new(),
        }
    }

    /// Returns the frame's bytes and its expanded size.
    pub(in crate::stream) fn encode(&mut self, blocks: &[Block]) -> (Vec<u8>, u32) {
        self.expanded.clear();
        blocks.iter().for_each(|block| block.encode(&mut self.expanded));
        let size = self.expanded.len() as u32;
        let compressed =
            self.compressor.compress(&self.expanded).expect("it has room for any input");
        let mut bytes = [&[0; 4], &size.to_le_bytes()[..], &compressed].concat();
        let checksum = crc_fast::crc32_iscsi(&bytes[4..]);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        (bytes, size)
    }
}

pub fn verify(bytes: &[u8]) -> Result<(), Damaged> {
    match bytes.split_first_chunk() {
        Some((&checksum, rest)) if u32::from_le_bytes(checksum) == crc_fast::crc32_iscsi(rest) => {
            Ok(())
        }
        _ => Err(Damaged("it fails its checksum")),
    }
}

/// `size` is what the frame's descriptor says that it expands to. No more is ever allocated.
pub(in crate::stream) fn decode(bytes: &[u8], size: u32) -> Result<Vec<Block>, Damaged> {
    if bytes.get(4..HEADER_BYTES) != Some(&size.to_le_bytes()) || size as usize > MAX_FRAME_BYTES {
        return Err(Damaged("its size is wrong"));
    }
    let expanded = decompress(&bytes[HEADER_BYTES..], size as usize);
    let expanded = expanded.map_err(|_| Damaged("it does not decompress"))?;
    let (mut input, mut blocks) = (Decoder::new(&expanded), Vec::<Block>::new());
    while !input.is_empty() {
        let block = Block::decode(&mut input, 0)?;
        if block.live == 0 || blocks.last().is_some_and(|before| before.last >= block.base) {
            return Err(Damaged("its blocks are empty or out of order"));
        }
        blocks.push(block);
    }
    Ok(blocks)
}
