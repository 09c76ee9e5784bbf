//! The integers and byte strings that effects are encoded with.
//!
//! ```text
//! uint   LEB128: seven bits a byte, lowest first, top bit set on all but the last
//! int    zigzag, then uint
//! float  the eight IEEE 754 bytes, little-endian
//! bytes  uint length, then that many bytes
//! ```

/// Stored bytes that cannot be decoded, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Damaged(pub &'static str);

const TRUNCATED: Damaged = Damaged("a value is cut short");

pub trait Encode {
    fn put_uint(&mut self, value: u64);
    fn put_int(&mut self, value: i64);
    fn put_float(&mut self, value: f64);
    fn put_bytes(&mut self, bytes: &[u8]);
}

impl Encode for Vec<u8> {
    #[inline]
    fn put_uint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn put_int(&mut self, value: i64) {
        self.put_uint(((value << 1) ^ (value >> 63)) as u64);
    }

    fn put_float(&mut self, value: f64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_uint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

#[derive(Debug, Clone)]
pub struct Decoder<'a> {
    rest: &'a [u8],
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Damaged> {
        self.rest.split_off_first().copied().ok_or(TRUNCATED)
    }

    #[inline(always)]
    pub fn uint(&mut self) -> Result<u64, Damaged> {
        let (value, rest) = match self.rest {
            [byte @ ..0x80, rest @ ..] => (u64::from(*byte), rest),
            longer => split_uint(longer)?,
        };
        self.rest = rest;
        Ok(value)
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64, Damaged> {
        let zigzag = self.uint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn float(&mut self) -> Result<f64, Damaged> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(TRUNCATED)?;
        self.rest = rest;
        Ok(f64::from_le_bytes(*bytes))
    }

    /// Reads a count of items that each take at least a byte, so it is safe to allocate for.
    #[inline(always)]
    pub fn count(&mut self) -> Result<usize, Damaged> {
        let count = self.uint()?;
        if count > self.rest.len() as u64 {
            return Err(TRUNCATED);
        }
        Ok(count as usize)
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8], Damaged> {
        let length = self.count()?;
        self.rest.split_off(..length).ok_or(TRUNCATED)
    }
}

fn split_uint(mut bytes: &[u8]) -> Result<(u64, &[u8]), Damaged> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(TRUNCATED)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((value, bytes));
        }
    }
    Err(Damaged("an integer is too long"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extremes_round_trip() {
        let mut out = Vec::new();
        out.put_uint(u64::MAX);
        out.put_int(i64::MIN);
        out.put_int(-1);
        out.put_float(-0.5);
        out.put_bytes(b"tick");
        let mut input = Decoder::new(&out);
        assert_eq!(input.uint(), Ok(u64::MAX));
        assert_eq!(input.int(), Ok(i64::MIN));
        assert_eq!(input.int(), Ok(-1));
        assert_eq!(input.float(), Ok(-0.5));
        assert_eq!(input.bytes(), Ok(&b"tick"[..]));
        assert!(input.is_empty());
    }

    #[test]
    fn a_length_past_the_end_is_damage() {
        assert_eq!(Decoder::new(&[5, 1, 2]).bytes(), Err(TRUNCATED));
        assert!(Decoder::new(&[0xff; 11]).uint().is_err());
    }
}
