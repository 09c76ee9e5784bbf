//! A group's side of dead letters: what one says, and its entry leaving and coming back.

use super::queue::Unfinished;
use super::{DeliveryCounts, PolicyChange};
use crate::base::time::UnixMs;
use crate::stream::{Entries, Entry, Group, GroupEditor, StreamId};

const METADATA: [&[u8]; 5] =
    [b"xrill-stream", b"xrill-group", b"xrill-id", b"xrill-consumer", b"xrill-deliveries"];

/// How soon a dead-letter stream that could take nothing is tried again.
const RETRY_MS: u64 = 250;

/// An entry of a dead-letter stream.
pub struct Letter<'a> {
    pub stream: &'a [u8],
    pub group: &'a [u8],
    pub original: StreamId,
    /// The original's names and values in turn.
    pub fields: Vec<&'a [u8]>,
}

impl<'a> Letter<'a> {
    /// `None` unless the entry has a field of its own, and then the metadata.
    pub fn parse(entry: Entry<'a>) -> Option<Self> {
        let mut fields: Vec<_> = entry.fields().flat_map(<[_; 2]>::from).collect();
        let own = fields.len().checked_sub(2 * METADATA.len()).filter(|&own| own > 0)?;
        let metadata = fields.split_off(own);
        let original = StreamId::parse(metadata[5])?;
        let letter = Self { stream: metadata[1], group: metadata[3], original, fields };
        metadata.iter().step_by(2).eq(&METADATA).then_some(letter)
    }

    /// Whether the stream still has the very entry that failed.
    pub fn has_original_in(&self, entries: &Entries) -> bool {
        let fields =
            entries.get(self.original).map(|entry| entry.fields().flat_map(<[_; 2]>::from));
        fields.is_some_and(|fields| fields.eq(self.fields.iter().copied()))
    }
}

impl Group {
    /// The next entry to be dead-lettered from the stream at `key`, and its letter's fields.
    pub fn next_letter(&self, key: &[u8], entries: &Entries) -> Option<(StreamId, Vec<Vec<u8>>)> {
        let (id, failure) = self.policy_state.as_ref()?.awaiting_dead_letter.first()?;
        let (id_text, deliveries) = (id.to_string(), failure.deliveries.to_string());
        let values =
            [key, &self.name, id_text.as_bytes(), &failure.consumer, deliveries.as_bytes()];
        let pairs = entries.get(*id)?.fields().chain(METADATA.into_iter().zip(values));
        Some((*id, pairs.flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect()))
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

    /// Makes the group deliver an entry again. It first had the ID `original`.
    pub fn redrive(&mut self, id: StreamId, original: StreamId, now: UnixMs) {
        let is_unread = id > self.position.last_delivered;
        let is_coming = self.pel.get(id).is_some() || self.holds(id);
        let Some(entry) = self.entries.get(id) else { return };
        if is_coming || (is_unread && !self.is_ordered()) {
            return;
        }
        if is_unread {
            // It is to overtake the unread entries of its value.
            self.pass_over_to(id);
        }
        self.commit_policy_change(PolicyChange::Redrive { id, original });
        self.with_index(|index, sources| {
            index.add(Unfinished::Redriven { id, original }, index.policy.value_of(entry), sources);
        });
        self.prepare(now);
    }
}
