//! How a value records what changed in it, so that the log can replay the change.
//!
//! A kind of value has an enum of effects. Each effect has one primitive method on the value, which
//! both its [`Editor`] and [`Stored::replay`] call. A snapshot is effects too: those that
//! [`Stored::rebuild`] emits.

use std::any::Any;
use std::ops::Deref;

use super::codec::{Damaged, Decoder, Encode};
use super::digest::Digest;
use super::time::UnixMs;

/// A change with every choice already made: no clock, option or random draw is needed to redo it.
pub trait Effect {
    fn encode(&self, out: &mut Vec<u8>);

    /// As [`Self::encode`], for a reader that does not have this server's files.
    fn encode_portable(&self, out: &mut Vec<u8>) -> std::io::Result<()> {
        self.encode(out);
        Ok(())
    }
}

/// A kind of value that a key can hold. `clone` must be shallow: a snapshot shares the value, and
/// the next write clones it on the executor's thread.
pub trait Stored: Clone + Default + Send + Sync + 'static {
    /// Reads one effect and applies it. Any bytes may arrive: bad ones are an error, not a panic.
    fn replay(&mut self, input: &mut Decoder) -> Result<(), Damaged>;

    /// Gives the effects that turn the default value into this one, each of a modest size.
    fn rebuild(&self, emit: &mut dyn FnMut(&dyn Effect));

    /// Covers what [`Self::rebuild`] gives, in any order, since a table's order varies by process.
    fn digest(&self) -> Digest {
        let mut sum = Digest::default();
        self.rebuild(&mut |effect| sum += Digest::default().then_effect(effect));
        sum
    }

    /// Whether the key should go, as it does with the last member of a set.
    fn is_vacant(&self) -> bool;

    /// When the value next has something to do by itself. Called after every edit.
    fn next_alarm(&self) -> Option<UnixMs> {
        None
    }

    /// Whether an edit has freed something for blocked clients. Called after every edit.
    #[inline]
    fn take_wake_up(&mut self) -> bool {
        false
    }

    /// Whether part of it could be compressed. Called after every edit.
    #[inline]
    fn may_need_packing(&self) -> bool {
        false
    }

    /// Roughly how many allocations dropping it frees. Large values are dropped off the executor.
    fn drop_effort(&self) -> usize;

    /// Roughly the bytes it holds, for `MEMORY USAGE`.
    fn memory_usage(&self) -> usize;

    /// As [`Self::memory_usage`], in constant time.
    fn size_estimate(&self) -> usize {
        self.memory_usage()
    }
}

/// Starts a run of changes to one key: `uint` database, `bytes` key.
pub const SELECT_TAG: u8 = 1;
/// Precedes one effect on the selected key's value.
pub const CHANGE_TAG: u8 = 2;

/// The encoded effects that are not yet in a log record.
#[derive(Debug, Default)]
pub struct Journal {
    /// `None` where nothing is persisted, which makes recording free.
    pub bytes: Option<Vec<u8>>,
    /// Every change so far, recorded or not.
    pub changes: u64,
    /// How many of the running command's bytes no reply needs to wait for.
    pub unawaited_bytes: usize,
    /// What edits have removed, to be freed off the executor's thread.
    pub discarded: Vec<Box<dyn Any + Send>>,
}

impl Journal {
    #[cfg(test)]
    pub fn recording() -> Self {
        Self { bytes: Some(Vec::new()), ..Self::default() }
    }

    #[inline]
    pub fn record(&mut self, effect: &(impl Effect + ?Sized)) {
        self.changes += 1;
        if let Some(out) = &mut self.bytes {
            effect.encode(out);
        }
    }
}

/// Writes the effects of one key into the journal.
pub struct Recorder<'a> {
    journal: &'a mut Journal,
    /// The database and key, until the first effect has written their `SELECT_TAG`.
    unselected: Option<(usize, &'a [u8])>,
}

impl<'a> Recorder<'a> {
    pub fn new(journal: &'a mut Journal, database: usize, key: &'a [u8]) -> Self {
        Self { journal, unselected: Some((database, key)) }
    }

    /// For a key that the journal's last effect has selected.
    pub fn continuing(journal: &'a mut Journal) -> Self {
        Self { journal, unselected: None }
    }

    /// Whether effects are kept. If not, there is no need to gather what only an effect would use.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.journal.bytes.is_some()
    }

    #[inline]
    pub fn record(&mut self, effect: &(impl Effect + ?Sized)) {
        self.journal.changes += 1;
        let Some(out) = &mut self.journal.bytes else { return };
        if let Some((database, key)) = self.unselected.take() {
            out.push(SELECT_TAG);
            out.put_uint(database as u64);
            out.put_bytes(key);
        }
        out.push(CHANGE_TAG);
        effect.encode(out);
    }

    /// Records an effect that does not count as a change, and that a crash may lose.
    pub fn record_unawaited(&mut self, effect: &(impl Effect + ?Sized)) {
        let length = |journal: &Journal| journal.bytes.as_ref().map_or(0, Vec::len);
        let before = length(self.journal);
        self.record(effect);
        self.journal.changes -= 1;
        self.journal.unawaited_bytes += length(self.journal) - before;
    }

    /// Whether this edit has recorded anything yet.
    #[inline]
    pub fn has_recorded(&self) -> bool {
        self.unselected.is_none()
    }

    /// Has something large freed off the executor's thread.
    pub fn discard(&mut self, item: impl Any + Send) {
        self.journal.discarded.push(Box::new(item));
    }
}

/// The only way to change a stored value. Each kind adds its operations in its own module, as
/// `impl Editor<'_, Kind>`.
pub struct Editor<'a, T> {
    value: &'a mut T,
    recorder: Recorder<'a>,
}

impl<'a, T> Editor<'a, T> {
    pub fn new(value: &'a mut T, recorder: Recorder<'a>) -> Self {
        Self { value, recorder }
    }

    /// Only for the value type's own module, which must record whatever it changes.
    #[inline]
    pub fn parts(&mut self) -> (&mut T, &mut Recorder<'a>) {
        (self.value, &mut self.recorder)
    }
}

impl<T> Deref for Editor<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value
    }
}

/// Edits a value that no key holds yet. Nothing is recorded until the whole value is stored.
pub fn edit_detached<T, R>(value: &mut T, edit: impl FnOnce(&mut Editor<T>) -> R) -> R {
    edit(&mut Editor::new(value, Recorder::continuing(&mut Journal::default())))
}

#[cfg(test)]
pub mod testing {
    use super::*;

    /// Applies what a [`Recorder::continuing`] wrote.
    pub fn replay_all<T: Stored>(value: &mut T, bytes: &[u8]) -> Result<(), Damaged> {
        let mut input = Decoder::new(bytes);
        while !input.is_empty() {
            if input.byte()? != CHANGE_TAG {
                return Err(Damaged("not a change"));
            }
            value.replay(&mut input)?;
        }
        Ok(())
    }

    /// What a snapshot would hold of the value, in the form that [`replay_all`] reads.
    pub fn rebuild_bytes(value: &impl Stored) -> Vec<u8> {
        let mut journal = Journal::recording();
        let mut recorder = Recorder::continuing(&mut journal);
        value.rebuild(&mut |effect| recorder.record(effect));
        journal.bytes.unwrap_or_default()
    }
}
