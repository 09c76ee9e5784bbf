//! The packed list of streams, and of small collections since Redis 7.
//!
//! ```text
//! u32 size, u16 count, elements, 0xff
//! element = one of these, then its own size for walking backwards
//!   0xxxxxxx | 110xxxxx xxxxxxxx (signed) | 0xf1 i16 | 0xf2 i24 | 0xf3 i32 | 0xf4 i64
//!   10LLLLLL | 1110LLLL LLLLLLLL | 0xf0 u32, and that many bytes
//! ```

use super::packed::{END, Element, MALFORMED, PackedBody, PackedList, UNKNOWN_COUNT};
use crate::base::codec::Damaged;
use crate::base::number::parse_integer;

const HEADER_BYTES: usize = 6;

/// Redis 7 pads the backlen of elements of these sizes with a zero byte, and Redis 8.8 and Valkey
/// 9.1 do not. Neither side reads the other's form.
const AMBIGUOUS_SIZES: [usize; 3] = [(1 << 14) - 1, (1 << 21) - 1, (1 << 28) - 1];
/// The header size of a string of 4,096 bytes or more.
const LONG_HEADER_BYTES: usize = 5;

/// The width of the backlen, which repeats an element's size after it, seven bits to a byte.
fn backlen_width(size: usize) -> usize {
    size.ilog2() as usize / 7 + 1
}

/// Whether Redis 7 would misread a list that [`ListpackWriter`] has put `text` in.
pub fn has_ambiguous_size(text: &[u8]) -> bool {
    AMBIGUOUS_SIZES.contains(&(LONG_HEADER_BYTES + text.len()))
}

pub struct Listpack<'a>(PackedBody<'a>);

impl<'a> Listpack<'a> {
    pub fn new(whole: &'a [u8]) -> Result<Self, Damaged> {
        PackedBody::new(whole, HEADER_BYTES).map(Self)
    }
}

impl<'a> PackedList<'a> for Listpack<'a> {
    fn next(&mut self) -> Result<Option<Element<'a>>, Damaged> {
        let body = &mut self.0;
        if !body.advance()? {
            return Ok(None);
        }
        let before = body.rest.len();
        let element = match body.byte()? {
            small @ 0x00..0x80 => Element::Integer(small.into()),
            length @ 0x80..0xc0 => body.string((length & 0x3f).into())?,
            high @ 0xc0..0xe0 => {
                Element::Integer((i16::from_be_bytes([high, body.byte()?]) << 3 >> 3).into())
            }
            high @ 0xe0..0xf0 => {
                let length = u16::from_be_bytes([high & 0x0f, body.byte()?]);
                body.string(length.into())?
            }
            0xf0 => {
                let length = u32::from_le_bytes(body.array()?);
                body.string(length as usize)?
            }
            0xf1 => body.integer(2)?,
            0xf2 => body.integer(3)?,
            0xf3 => body.integer(4)?,
            0xf4 => body.integer(8)?,
            _ => return Err(MALFORMED),
        };
        let size = before - body.rest.len();
        let is_padded = AMBIGUOUS_SIZES.contains(&size) && body.rest.first() == Some(&0);
        let backlen = body.bytes(backlen_width(size) + usize::from(is_padded))?;
        let declared = backlen.iter().fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f));
        if declared == size as u64 { Ok(Some(element)) } else { Err(MALFORMED) }
    }
}

#[derive(Default)]
pub struct ListpackWriter {
    bytes: Vec<u8>,
    count: u16,
}

impl ListpackWriter {
    /// Starts a new listpack, reusing the buffer.
    pub fn start(&mut self) {
        self.bytes.clear();
        self.bytes.resize(HEADER_BYTES, 0);
        self.count = 0;
    }

    pub fn integer(&mut self, value: i64) {
        let digits = value.to_le_bytes();
        match value {
            0..0x80 => self.push(&digits[..1], &[]),
            -0x1000..0x1000 => self.push(&[0xc0 | digits[1] & 0x1f], &digits[..1]),
            -0x8000..0x8000 => self.push(&[0xf1], &digits[..2]),
            -0x80_0000..0x80_0000 => self.push(&[0xf2], &digits[..3]),
            -0x8000_0000..0x8000_0000 => self.push(&[0xf3], &digits[..4]),
            _ => self.push(&[0xf4], &digits),
        }
    }

    pub fn text(&mut self, text: &[u8]) {
        if let Some(value) = parse_integer(text) {
            return self.integer(value);
        }
        let [low, second, third, high] = (text.len() as u32).to_le_bytes();
        match text.len() {
            0..0x40 => self.push(&[0x80 | low], text),
            0x40..0x1000 => self.push(&[0xe0 | second, low], text),
            _ => self.push(&[0xf0, low, second, third, high], text),
        }
    }

    fn push(&mut self, header: &[u8], data: &[u8]) {
        self.bytes.extend_from_slice(header);
        self.bytes.extend_from_slice(data);
        let size = header.len() + data.len();
        let last = backlen_width(size) - 1;
        self.bytes.push((size >> (7 * last)) as u8);
        self.bytes.extend((0..last).rev().map(|position| (size >> (7 * position)) as u8 | 0x80));
        self.count = self.count.checked_add(1).unwrap_or(UNKNOWN_COUNT);
    }

    pub fn finish(&mut self) -> &[u8] {
        self.bytes.push(END);
        let size = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_BYTES].copy_from_slice(&self.count.to_le_bytes());
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_on_each_side_of_every_width_come_back() {
        let edges =
            (0..63).flat_map(|bit| [1_i64 << bit, (1 << bit) - 1, -(1 << bit), !(1 << bit)]);
        let numbers = edges.chain([i64::MIN, i64::MAX]).map(|value| value.to_string());
        let lengths = [0, 63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379, 2_097_146];
        let texts: Vec<_> = numbers.chain(lengths.map(|length| "x".repeat(length))).collect();
        let mut writer = ListpackWriter::default();
        writer.start();
        texts.iter().for_each(|text| writer.text(text.as_bytes()));
        let mut pack = Listpack::new(writer.finish()).unwrap();
        for text in &texts {
            assert!(*pack.text().unwrap() == *text.as_bytes(), "{text:.30}");
        }
        assert_eq!(pack.next(), Ok(None));
    }

    #[test]
    fn an_ambiguous_size_is_read_in_either_form() {
        let text = [b'x'; 16_378];
        assert!(has_ambiguous_size(&text) && !has_ambiguous_size(&text[1..]));
        for backlen in [&b"\x7f\xff"[..], b"\x00\xff\xff"] {
            let rest = [&b"\x01\x00\xf0\xfa\x3f\x00\x00"[..], &text, backlen, &[END]].concat();
            let whole = [&(4 + rest.len() as u32).to_le_bytes(), &rest[..]].concat();
            let mut pack = Listpack::new(&whole).unwrap();
            assert!(pack.next() == Ok(Some(Element::Bytes(&text))));
            assert_eq!(pack.next(), Ok(None));
        }
    }

    #[test]
    fn a_list_too_long_for_its_header_is_read_to_the_end() {
        let mut writer = ListpackWriter::default();
        writer.start();
        (0..70_000).for_each(|value| writer.integer(value));
        let mut pack = Listpack::new(writer.finish()).unwrap();
        assert_eq!(std::iter::from_fn(|| pack.next().unwrap()).count(), 70_000);
    }
}
