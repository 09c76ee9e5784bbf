//! A group's side of dead letters: what one says, and its entry leaving and coming back.

use super::copies::fields_of;
use super::queue::Unfinished;
use super::{DeliveryCounts, EntryCopy, EntryLookup, PolicyChange};
use crate::base::budget::Budget;
use crate::base::time::UnixMs;
use crate::collections::table::Name;
use crate::stream::change::GroupChange;
use crate::stream::group::position::ReadCounter;
use crate::stream::{Entries, Entry, Group, GroupEditor, ReadError, Stream, StreamId};

const METADATA: [&[u8]; 5] =
    [b"xrill-stream", b"xrill-group", b"xrill-id", b"xrill-consumer", b"xrill-deliveries"];

/// How soon a dead-letter stream that could take nothing is tried again.
const RETRY_MS: u64 = 250;

/// An entry of a dead-letter stream.
pub struct Letter {
    pub stream: Name,
    pub group: Name,
    pub original: StreamId,
    copy: EntryCopy,
}

/// How a letter goes back to its group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    /// The stream still has the entry that failed.
    Original,
    /// It is appended, which would reach any other group too.
    NewEntry,
    /// It keeps its ID, and exists only as the group's copy.
    CopyOnly,
}

impl Letter {
    /// `None` unless the entry has a field of its own, and then the metadata.
    pub fn parse(entry: Entry) -> Option<Self> {
        let fields = fields_of(entry);
        let own = fields.len().checked_sub(2 * METADATA.len()).filter(|&own| own > 0)?;
        let (fields, metadata) = fields.split_at(own);
        let original = StreamId::parse(metadata[5])?;
        metadata.iter().step_by(2).eq(&METADATA).then(|| Self {
            stream: Name::from_slice(metadata[1]),
            group: Name::from_slice(metadata[3]),
            original,
            copy: EntryCopy::of(fields),
        })
    }

    /// The original's names and values in turn.
    pub fn fields(&self) -> Vec<&[u8]> {
        fields_of(self.copy.as_entry(self.original))
    }

    pub fn size(&self) -> usize {
        self.copy.size()
    }

    /// `None` if it cannot go back.
    pub fn destination(&self, stream: &Stream) -> Option<Destination> {
        let (group, id) = (stream.group(&self.group)?, self.original);
        let is_same = |entry: Entry| entry.fields().eq(self.copy.as_entry(id).fields());
        match stream.entries().lookup().get(id).ok()?.map(is_same) {
            Some(true) => Some(Destination::Original),
            _ if stream.group_count() == 1 => Some(Destination::NewEntry),
            Some(false) => None,
            // One ID must never stand for two entries, now or later.
            None => {
                let is_free = match group.copies().and_then(|copies| copies.get(id)) {
                    Some(copy) => *copy == self.copy,
                    None => group.pel.get(id).is_none(),
                };
                let is_past = StreamId::MIN < id && id <= stream.entries().last_id();
                (is_free && is_past).then_some(Destination::CopyOnly)
            }
        }
    }
}

impl Group {
    /// The next entry to be dead-lettered.
    pub fn next_letter_id(&self) -> Option<StreamId> {
        Some(self.policy_state.as_ref()?.awaiting_dead_letter.first()?.0)
    }

    /// The fields of that entry's letter. The stream is at `key`.
    pub fn next_letter(
        &self,
        key: &[u8],
        entries: &Entries,
    ) -> Option<Result<Vec<Vec<u8>>, ReadError>> {
        let (id, failure) = self.policy_state.as_ref()?.awaiting_dead_letter.first()?;
        let (id_text, deliveries) = (id.to_string(), failure.deliveries.to_string());
        let values =
            [key, &self.name, id_text.as_bytes(), &failure.consumer, deliveries.as_bytes()];
        let mut lookup = EntryLookup::new(entries);
        let fields = lookup.get(self.copies(), *id).transpose()?.map(|entry| {
            let pairs = entry.fields().chain(METADATA.into_iter().zip(values));
            pairs.flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect()
        });
        Some(fields)
    }
}

impl GroupEditor<'_, '_> {
    /// Acknowledges an entry whose letter has been written.
    pub fn finish_letter(&mut self, id: StreamId) {
        let dead_lettered = self.counts.dead_lettered.saturating_add(1);
        self.commit_policy_change(PolicyChange::DeliveryCounts(DeliveryCounts {
            dead_lettered,
            ..self.counts
        }));
        if let Some(policy_state) = &mut self.group.policy_state {
            policy_state.letters_wait_until = None;
        }
        self.acknowledge(&[id]);
        self.reschedule();
    }

    /// Leaves the letters for later, and returns whether the last try had gone well.
    pub fn postpone_letters(&mut self, now: UnixMs) -> bool {
        let Some(policy_state) = &mut self.group.policy_state else { return false };
        let is_first_failure =
            policy_state.letters_wait_until.replace(now.saturating_add(RETRY_MS)).is_none();
        self.reschedule();
        is_first_failure
    }

    /// Under `ORDERBY`, a redriven entry overtakes the unread ones before it, so those are held
    /// first. Returns whether the group is ready for [`Self::redrive`].
    pub fn prepare_redrive(
        &mut self,
        letter: &Letter,
        destination: Destination,
        now: UnixMs,
        budget: &mut Budget,
    ) -> Result<bool, ReadError> {
        let id = letter.original;
        match destination {
            _ if !self.is_ordered() => Ok(true),
            Destination::Original if self.pel.get(id).is_none() => {
                self.hold_unread(Some(id), now, budget)
            }
            Destination::NewEntry => self.hold_unread(None, now, budget),
            Destination::Original | Destination::CopyOnly => Ok(true),
        }
    }

    /// Makes the group deliver a letter's entry again, under the ID `id`.
    pub fn redrive(&mut self, letter: &Letter, destination: Destination, id: StreamId) {
        if !self.has_copy(id) {
            self.commit_policy_change(PolicyChange::KeepCopy(id, letter.copy.clone()));
        }
        let is_unread = id > self.position.last_delivered && destination != Destination::CopyOnly;
        let is_coming =
            self.pel.get(id).is_some() || self.holds(id) || (is_unread && !self.is_ordered());
        if !is_coming {
            if is_unread {
                let mut position = self.position;
                ReadCounter::of(self.entries).advance(&mut position, id);
                self.commit(&GroupChange::Move(position));
            }
            self.hold(Unfinished::Redriven { id, original: letter.original });
        }
        self.schedule();
    }
}
