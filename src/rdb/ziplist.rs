//! The packed list of Redis 6 and earlier.
//!
//! ```text
//! u32 size, u32 offset of the last element, u16 count, elements, 0xff
//! element = size of the one before (a byte, or 0xfe and a u32), then one of
//!   00LLLLLL | 01LLLLLL LLLLLLLL | 0x80 u32 (big-endian), and that many bytes
//!   0xfe i8 | 0xc0 i16 | 0xf0 i24 | 0xd0 i32 | 0xe0 i64 | 0xf1 to 0xfd, for 0 to 12
//! ```

use super::ensure;
use super::packed::{Element, MALFORMED, PackedBody, PackedList};
use crate::base::codec::Damaged;

pub struct Ziplist<'a> {
    body: PackedBody<'a>,
    previous_size: usize,
}

impl<'a> Ziplist<'a> {
    pub fn new(whole: &'a [u8]) -> Result<Self, Damaged> {
        Ok(Self { body: PackedBody::new(whole, 10)?, previous_size: 0 })
    }
}

impl<'a> PackedList<'a> for Ziplist<'a> {
    fn next(&mut self) -> Result<Option<Element<'a>>, Damaged> {
        let body = &mut self.body;
        if !body.advance()? {
            return Ok(None);
        }
        let before = body.rest.len();
        let previous_size = match body.byte()? {
            0xfe => u32::from_le_bytes(body.array()?),
            size => size.into(),
        };
        ensure(previous_size as usize == self.previous_size, MALFORMED.0)?;
        let element = match body.byte()? {
            length @ 0x00..0x40 => body.string(length.into())?,
            high @ 0x40..0x80 => {
                let length = u16::from_be_bytes([high & 0x3f, body.byte()?]);
                body.string(length.into())?
            }
            0x80 => {
                let length = u32::from_be_bytes(body.array()?);
                body.string(length as usize)?
            }
            0xfe => body.integer(1)?,
            0xc0 => body.integer(2)?,
            0xf0 => body.integer(3)?,
            0xd0 => body.integer(4)?,
            0xe0 => body.integer(8)?,
            small @ 0xf1..=0xfd => Element::Integer((small - 0xf1).into()),
            _ => return Err(MALFORMED),
        };
        self.previous_size = before - body.rest.len();
        Ok(Some(element))
    }
}
