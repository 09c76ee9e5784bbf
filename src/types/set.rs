//! A set of strings.

use super::{Members, NO_SUCH_ITEM, UNKNOWN_EFFECT};
use crate::base::codec::{Damaged, Decoder, Encode};
use crate::base::effect::{Editor, Effect, Stored};
use crate::base::number::parse_integer;

/// Redis's default `set-max-intset-entries`.
const MAX_SMALL: usize = 512;

/// A small set shows the order that Redis's does: numeric while it has only ever held integers,
/// and from then on with each new member last.
#[derive(Debug, Clone, Default)]
pub struct Set {
    members: Members<(), MAX_SMALL>,
    has_held_text: bool,
}

impl Set {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn members(&self) -> &Members<(), MAX_SMALL> {
        &self.members
    }

    pub fn is_numeric(&self) -> bool {
        !self.has_held_text
    }

    pub fn contains(&self, member: &[u8]) -> bool {
        self.members.get(member).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.members.iter().map(|(member, ())| member)
    }

    /// Returns whether the member is new.
    pub fn insert(&mut self, member: &[u8]) -> bool {
        if self.contains(member) {
            return false;
        }
        let number = parse_integer(member);
        self.has_held_text |= number.is_none();
        if self.has_held_text {
            self.members.add(member, ());
        } else {
            self.members.add_at(member, (), |items| {
                items.partition_point(|(other, ())| parse_integer(other) < number)
            });
        }
        true
    }
}

impl<'a> FromIterator<&'a [u8]> for Set {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(members: I) -> Self {
        let mut set = Self::default();
        for member in members {
            set.insert(member);
        }
        set
    }
}

const ADD: u8 = 1;
const REMOVE: u8 = 2;
const UNSORTED: u8 = 3;

enum SetEffect<'a> {
    Add(&'a [u8]),
    Remove(&'a [u8]),
    Unsorted,
}

impl Effect for SetEffect<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let (tag, member) = match *self {
            Self::Add(member) => (ADD, member),
            Self::Remove(member) => (REMOVE, member),
            Self::Unsorted => return out.push(UNSORTED),
        };
        out.push(tag);
        out.put_bytes(member);
    }
}

impl Editor<'_, Set> {
    /// Returns whether the member is new.
    pub fn add(&mut self, member: &[u8]) -> bool {
        let (set, recorder) = self.parts();
        let added = set.insert(member);
        if added {
            recorder.record(&SetEffect::Add(member));
        }
        added
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let (set, recorder) = self.parts();
        let removed = set.members.remove(member).is_some();
        if removed {
            recorder.record(&SetEffect::Remove(member));
        }
        removed
    }
}

impl Stored for Set {
    fn replay(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        match input.byte()? {
            ADD => _ = self.insert(input.bytes()?),
            REMOVE => self.members.remove(input.bytes()?).ok_or(NO_SUCH_ITEM)?,
            UNSORTED => self.has_held_text = true,
            _ => return Err(UNKNOWN_EFFECT),
        }
        Ok(())
    }

    fn rebuild(&self, emit: &mut dyn FnMut(&dyn Effect)) {
        if self.has_held_text {
            emit(&SetEffect::Unsorted);
        }
        self.iter().for_each(|member| emit(&SetEffect::Add(member)));
    }

    fn is_vacant(&self) -> bool {
        self.len() == 0
    }

    fn drop_effort(&self) -> usize {
        self.len()
    }

    fn memory_usage(&self) -> usize {
        size_of::<Self>() + self.members.memory_usage(|()| 0)
    }
}
