//! The classes of keyspace events, and the letters that stand for them.

use super::kinds::{Events, Syntax};

bitflags::bitflags! {
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct EventClasses: u32 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const ZSET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const ARRAY = 1 << 10;
        const NEW = 1 << 11;
        const OVERWRITTEN = 1 << 12;
        const TYPE_CHANGED = 1 << 13;
        const KEYSPACE = 1 << 14;
        const KEYEVENT = 1 << 15;
        const KEY_MISS = 1 << 16;
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACE_ITEM = 1 << 19;
        const SUBKEYSPACE_EVENT = 1 << 20;
    }
}

impl EventClasses {
    /// The forms of notification that name a hash's fields.
    pub const SUBKEY_FORMS: Self = Self::SUBKEYSPACE
        .union(Self::SUBKEYEVENT)
        .union(Self::SUBKEYSPACE_ITEM)
        .union(Self::SUBKEYSPACE_EVENT);
}

/// One letter for each bit, from the lowest.
const LETTERS: &[u8] = b"g$lshzxetdanocKEmSTIV";

/// What `A` stands for: `GENERIC` to `ARRAY`.
const ALL_DATA: EventClasses = EventClasses::from_bits_retain(EventClasses::NEW.bits() - 1);

impl Syntax<EventClasses> for Events {
    fn parse(&self, text: &[u8]) -> Result<EventClasses, String> {
        let class = |letter: &u8| match LETTERS.iter().position(|known| known == letter) {
            Some(bit) => Ok(EventClasses::from_bits_retain(1 << bit)),
            None if *letter == b'A' => Ok(ALL_DATA),
            None => Err("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'."),
        };
        Ok(text.iter().map(class).collect::<Result<_, _>>()?)
    }

    fn format(&self, classes: &EventClasses) -> Vec<u8> {
        let (mut text, mut rest) = (Vec::new(), *classes);
        if classes.contains(ALL_DATA) {
            // Redis leaves `n`, `o` and `c` out here, so its answer cannot be set again.
            text.push(b'A');
            rest -= ALL_DATA;
        }
        text.extend(rest.iter().map(|class| LETTERS[class.bits().trailing_zeros() as usize]));
        text
    }
}
