//! A map from fields to values, in which each field may expire.

use super::blob::compare;
use super::{Blob, Members, NO_SUCH_ITEM, UNKNOWN_EFFECT};
use crate::base::codec::{Damaged, Decoder, Encode};
use crate::base::effect::{Editor, Effect, Stored};
use crate::base::time::UnixMs;
use crate::collections::rope::Rope;

/// Redis's default `hash-max-listpack-entries`.
const MAX_SMALL: usize = 512;

const NEVER: UnixMs = UnixMs::MAX;

#[derive(Debug, Clone)]
pub struct Field {
    pub value: Blob,
    /// The last millisecond in which the field exists.
    expires_at: UnixMs,
}

impl Field {
    pub fn expires_at(&self) -> Option<UnixMs> {
        (self.expires_at != NEVER).then_some(self.expires_at)
    }

    pub fn is_live(&self, now: UnixMs) -> bool {
        self.expires_at >= now
    }
}

/// A small hash shows the order that Redis's does: the fields that expire, soonest first, and then
/// the others in insertion order.
#[derive(Debug, Clone, Default)]
pub struct Hash {
    fields: Members<Field, MAX_SMALL>,
    /// The fields that expire, sorted.
    schedule: Rope<(UnixMs, Blob)>,
}

impl Hash {
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn members(&self) -> &Members<Field, MAX_SMALL> {
        &self.fields
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&Field> {
        self.fields.get(name)
    }

    /// Each field's name, value and expiry.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8], Option<UnixMs>)> + Clone {
        self.fields.iter().map(|(name, field)| (name, &*field.value, field.expires_at()))
    }

    pub fn first_expiry(&self) -> Option<UnixMs> {
        self.schedule.get(0).map(|&(time, _)| time)
    }

    /// Appends a field, replacing any of that name. Returns whether it is new.
    pub fn insert(&mut self, name: &[u8], value: &[u8], expires_at: Option<UnixMs>) -> bool {
        let is_new = self.remove(name).is_none();
        let expires_at = expires_at.unwrap_or(NEVER);
        self.fields.add(name, Field { value: value.into(), expires_at });
        self.schedule(name, expires_at);
        is_new
    }

    fn put(&mut self, name: &[u8], value: &[u8]) -> bool {
        let Some(field) = self.fields.get_mut(name) else {
            self.fields.add(name, Field { value: value.into(), expires_at: NEVER });
            return true;
        };
        field.value = value.into();
        false
    }

    fn remove(&mut self, name: &[u8]) -> Option<Field> {
        let field = self.fields.remove(name)?;
        if field.expires_at != NEVER {
            let index = self.index_in_schedule(name, field.expires_at);
            self.schedule.remove(index..index + 1);
        }
        Some(field)
    }

    fn set_expiry(&mut self, name: &[u8], expires_at: UnixMs) -> Option<()> {
        let field = Field { expires_at, ..self.remove(name)? };
        self.fields.add_at(name, field, |fields| match expires_at {
            NEVER => fields.len(),
            _ => fields.iter().take_while(|(_, other)| other.expires_at < expires_at).count(),
        });
        self.schedule(name, expires_at);
        Some(())
    }

    fn schedule(&mut self, name: &[u8], time: UnixMs) {
        if time != NEVER {
            self.schedule.insert(self.index_in_schedule(name, time), (time, name.into()));
        }
    }

    fn index_in_schedule(&self, name: &[u8], time: UnixMs) -> usize {
        self.schedule.partition_point(|other| compare((other.0, &other.1), (time, name)).is_lt())
    }
}

const PUT: u8 = 1;
const REMOVE: u8 = 2;
const EXPIRE: u8 = 3;
const PERSIST: u8 = 4;
const INSERT_EXPIRING: u8 = 5;

enum HashEffect<'a> {
    Put { name: &'a [u8], value: &'a [u8] },
    Remove { name: &'a [u8] },
    Expire { name: &'a [u8], at: Option<UnixMs> },
    InsertExpiring { name: &'a [u8], value: &'a [u8], at: UnixMs },
}

impl Effect for HashEffect<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let (tag, name, value, time) = match *self {
            Self::Put { name, value } => (PUT, name, Some(value), None),
            Self::Remove { name } => (REMOVE, name, None, None),
            Self::Expire { name, at } => (at.map_or(PERSIST, |_| EXPIRE), name, None, at),
            Self::InsertExpiring { name, value, at } => {
                (INSERT_EXPIRING, name, Some(value), Some(at))
            }
        };
        out.push(tag);
        out.put_bytes(name);
        if let Some(value) = value {
            out.put_bytes(value);
        }
        if let Some(time) = time {
            out.put_uint(time);
        }
    }
}

impl Editor<'_, Hash> {
    /// Sets a field's value and leaves its expiry. Returns whether it is new.
    pub fn put(&mut self, name: &[u8], value: &[u8]) -> bool {
        let (hash, recorder) = self.parts();
        recorder.record(&HashEffect::Put { name, value });
        hash.put(name, value)
    }

    /// Sets a field's value and clears its expiry. Returns whether it is new.
    pub fn overwrite(&mut self, name: &[u8], value: &[u8]) -> bool {
        let is_new = self.put(name, value);
        if !is_new && self.schedule.len() > 0 {
            self.set_expiry(name, None);
        }
        is_new
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<Blob> {
        let (hash, recorder) = self.parts();
        let field = hash.remove(name)?;
        recorder.record(&HashEffect::Remove { name });
        Some(field.value)
    }

    /// Returns whether the field exists and had another expiry.
    pub fn set_expiry(&mut self, name: &[u8], at: Option<UnixMs>) -> bool {
        let differs = self.get(name).is_some_and(|field| field.expires_at() != at);
        if differs {
            let (hash, recorder) = self.parts();
            recorder.record(&HashEffect::Expire { name, at });
            hash.set_expiry(name, at.unwrap_or(NEVER));
        }
        differs
    }

    /// Removes up to `limit` of the fields that have expired, and returns their names.
    pub fn remove_expired(&mut self, now: UnixMs, limit: usize) -> Vec<Blob> {
        let due = self.schedule.partition_point(|&(time, _)| time < now).min(limit);
        let names: Vec<Blob> = self.schedule.range(0..due).map(|(_, name)| name.clone()).collect();
        for name in &names {
            self.remove(name);
        }
        names
    }
}

impl Stored for Hash {
    fn replay(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
        let (tag, name) = (input.byte()?, input.bytes()?);
        match tag {
            PUT => _ = self.put(name, input.bytes()?),
            REMOVE => _ = self.remove(name).ok_or(NO_SUCH_ITEM)?,
            EXPIRE => self.set_expiry(name, input.uint()?).ok_or(NO_SUCH_ITEM)?,
            PERSIST => self.set_expiry(name, NEVER).ok_or(NO_SUCH_ITEM)?,
            INSERT_EXPIRING => _ = self.insert(name, input.bytes()?, Some(input.uint()?)),
            _ => return Err(UNKNOWN_EFFECT),
        }
        Ok(())
    }

    fn rebuild(&self, emit: &mut dyn FnMut(&dyn Effect)) {
        for (name, value, expires_at) in self.iter() {
            match expires_at {
                Some(at) => emit(&HashEffect::InsertExpiring { name, value, at }),
                None => emit(&HashEffect::Put { name, value }),
            }
        }
    }

    fn is_vacant(&self) -> bool {
        self.len() == 0
    }

    fn next_alarm(&self) -> Option<UnixMs> {
        self.first_expiry().map(|time| time + 1)
    }

    fn drop_effort(&self) -> usize {
        self.len()
    }

    fn memory_usage(&self) -> usize {
        size_of::<Self>()
            + self.fields.memory_usage(|field| field.value.memory_usage() + size_of::<UnixMs>())
            + self.schedule.len() * size_of::<(UnixMs, Blob)>()
    }
}
