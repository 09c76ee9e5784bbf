//! Writes what [`super::reader`] reads. Strings are not compressed.

use std::io::{self, Write};

use super::format::{Checksum, prefix};
use crate::base::number::parse_integer;

pub struct RdbWriter<'a> {
    output: &'a mut dyn Write,
    checksum: Checksum,
}

impl<'a> RdbWriter<'a> {
    pub fn new(output: &'a mut dyn Write) -> Self {
        Self { output, checksum: Checksum::new() }
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.output.write_all(bytes)
    }

    pub fn byte(&mut self, byte: u8) -> io::Result<()> {
        self.raw(&[byte])
    }

    pub fn time(&mut self, time: Option<u64>) -> io::Result<()> {
        let signed = time.map_or(-1, |time| time.try_into().unwrap_or(i64::MAX));
        self.raw(&signed.to_le_bytes())
    }

    pub fn count(&mut self, count: usize) -> io::Result<()> {
        self.length(count as u64)
    }

    pub fn length(&mut self, length: u64) -> io::Result<()> {
        match length {
            0..0x40 => self.byte(length as u8),
            0x40..0x4000 => self.raw(&(length as u16 | 0x4000).to_be_bytes()),
            0x4000..=0xffff_ffff => {
                self.prefixed(prefix::LENGTH_32, &(length as u32).to_be_bytes())
            }
            _ => self.prefixed(prefix::LENGTH_64, &length.to_be_bytes()),
        }
    }

    pub fn string(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(integer) = parse_integer(bytes).and_then(|wide| i32::try_from(wide).ok()) else {
            self.count(bytes.len())?;
            return self.raw(bytes);
        };
        let digits = integer.to_le_bytes();
        match integer {
            -0x80..0x80 => self.prefixed(prefix::INTEGER_8, &digits[..1]),
            -0x8000..0x8000 => self.prefixed(prefix::INTEGER_16, &digits[..2]),
            _ => self.prefixed(prefix::INTEGER_32, &digits),
        }
    }

    fn prefixed(&mut self, prefix: u8, bytes: &[u8]) -> io::Result<()> {
        self.byte(prefix)?;
        self.raw(bytes)
    }

    /// Ends with the checksum of all that was written.
    pub fn finish(mut self) -> io::Result<()> {
        self.output.write_all(&self.checksum.value().to_le_bytes())
    }
}
