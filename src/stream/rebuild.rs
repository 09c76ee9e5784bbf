//! The effects that a snapshot holds of a stream.

use super::change::{Change, GroupChange, StreamChange};
use super::entries::parts::Part;
use super::{Group, Stream, Window};

/// The most items in one of a snapshot's lists.
const LIST_LENGTH: usize = 128;

pub(super) fn in_lists<T>(mut items: impl Iterator<Item = T>, mut emit: impl FnMut(&[T])) {
    let mut list = Vec::new();
    loop {
        list.clear();
        list.extend(items.by_ref().take(LIST_LENGTH));
        if list.is_empty() {
            return;
        }
        emit(&list);
    }
}

impl Stream {
    pub(super) fn describe(&self, emit: &mut dyn FnMut(&Change)) {
        for part in self.entries.parts() {
            emit(&match part {
                Part::Block(block) => Change::Block(block),
                Part::Span(span) => Change::Frame(span),
            });
        }
        self.describe_metadata(emit);
    }

    /// Everything that follows the blocks.
    pub(super) fn describe_metadata(&self, emit: &mut dyn FnMut(&Change)) {
        let mut edit = |change: StreamChange| emit(&Change::Edit(&change));
        edit(StreamChange::Counters(self.entries.counters));
        if self.window != Window::default() {
            edit(StreamChange::Window(self.window));
        }
        if let retention @ Some(_) = self.retention_from_command() {
            edit(StreamChange::Retention(retention));
        }
        if let Some(idempotence) = &self.idempotence {
            for (producer, records) in self.producers() {
                records.for_each(|record| edit(StreamChange::Remember { producer, record }));
            }
            edit(StreamChange::IdempotenceTotals {
                added: idempotence.added,
                duplicates: idempotence.duplicates,
            });
        }
        for group in self.groups.iter() {
            emit(&Change::Edit(&StreamChange::CreateGroup(&group.name)));
            group.describe(&mut |change| emit(&Change::Group(&group.name, &change)));
        }
    }
}

impl Group {
    fn describe(&self, emit: &mut dyn FnMut(GroupChange)) {
        emit(GroupChange::Move(self.position));
        for consumer in self.consumers.iter() {
            let (owner, at) = (consumer.owner, consumer.seen_at);
            emit(GroupChange::AddConsumer { owner, name: &consumer.name, at });
            if let Some(active_at) = consumer.active_at {
                emit(GroupChange::Seen { owner, at: active_at, active: true });
                emit(GroupChange::Seen { owner, at, active: false });
            }
            if consumer.lease > at {
                emit(GroupChange::Lease { owner, at, until: consumer.lease });
            }
        }
        in_lists(self.pel.iter(), |entries| {
            emit(GroupChange::Restore { serial: self.next_serial, entries })
        });
        if self.pel.is_empty() && self.next_serial != 0 {
            emit(GroupChange::Restore { serial: self.next_serial, entries: &[] });
        }
        self.describe_policy(&mut |change| emit(GroupChange::Policy(change)));
    }
}
