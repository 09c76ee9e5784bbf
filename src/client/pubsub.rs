//! Who subscribes to what, and the messages on their way to them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::ClientId;
use crate::resp::Reply;

/// The three separate name spaces of Pub/Sub.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];
}

/// One client's side of Pub/Sub.
#[derive(Debug, Default)]
pub struct Subscriptions([BTreeSet<Vec<u8>>; 3]);

impl Subscriptions {
    pub fn of(&self, topic: Topic) -> &BTreeSet<Vec<u8>> {
        &self.0[topic as usize]
    }

    pub fn add(&mut self, topic: Topic, name: &[u8]) {
        self.0[topic as usize].insert(name.to_vec());
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(BTreeSet::is_empty)
    }
}

#[derive(Debug, Default)]
pub struct Subscribers([BTreeMap<Vec<u8>, BTreeSet<ClientId>>; 3]);

impl Subscribers {
    pub fn of(&self, topic: Topic) -> &BTreeMap<Vec<u8>, BTreeSet<ClientId>> {
        &self.0[topic as usize]
    }

    pub fn add(&mut self, id: ClientId, own: &mut Subscriptions, topic: Topic, name: &[u8]) {
        own.add(topic, name);
        self.0[topic as usize].entry(name.to_vec()).or_default().insert(id);
    }

    pub fn remove(&mut self, id: ClientId, own: &mut Subscriptions, topic: Topic, name: &[u8]) {
        own.0[topic as usize].remove(name);
        let names = &mut self.0[topic as usize];
        if names.get_mut(name).is_some_and(|clients| clients.remove(&id) && clients.is_empty()) {
            names.remove(name);
        }
    }

    pub fn clear(&mut self, id: ClientId, own: &mut Subscriptions) {
        for topic in Topic::ALL {
            for name in std::mem::take(&mut own.0[topic as usize]) {
                self.remove(id, own, topic, &name);
            }
        }
    }
}

/// Messages wait here until the command that caused them is over, so that none lands inside a
/// reply, and each can wait for that command's record.
#[derive(Debug, Default)]
pub struct Outbox {
    /// Encoded in RESP2. For RESP3, only an array's first byte changes, to make it a push.
    pub encoded: Reply,
    pub deliveries: Vec<(ClientId, Range<usize>)>,
    /// The size of `encoded` at the last [`Self::queued_bytes_if_doubled`].
    measured_bytes: usize,
}

impl Outbox {
    /// Returns the bytes queued for each recipient, but only if the total has doubled since the
    /// last time. Otherwise the map is empty.
    pub fn queued_bytes_if_doubled(&mut self) -> BTreeMap<ClientId, usize> {
        const MIN_MEASURED_BYTES: usize = 64 * 1024;
        let mut queued = BTreeMap::new();
        if self.encoded.bytes.len() > (2 * self.measured_bytes).max(MIN_MEASURED_BYTES) {
            self.measured_bytes = self.encoded.bytes.len();
            for (id, message) in &self.deliveries {
                *queued.entry(*id).or_default() += message.len();
            }
        }
        queued
    }

    /// Returns the number of recipients.
    pub fn send(
        &mut self,
        recipients: impl IntoIterator<Item = ClientId>,
        write: impl FnOnce(&mut Reply),
    ) -> usize {
        let (start, before) = (self.encoded.bytes.len(), self.deliveries.len());
        write(&mut self.encoded);
        let message = start..self.encoded.bytes.len();
        self.deliveries.extend(recipients.into_iter().map(|id| (id, message.clone())));
        self.deliveries.len() - before
    }
}
