//! The unfinished entries of one ordering value.

use super::packed::PackedSet;
use crate::collections::tree::{Set, Tree};
use crate::stream::StreamId;

/// Most lanes are one pending entry and no more, which needs no allocation.
#[derive(Clone, Default)]
pub(super) struct ValueQueue {
    lowest_pending: Option<StreamId>,
    behind: Option<Box<Behind>>,
}

#[derive(Clone, Default)]
struct Behind {
    /// Only entries that were pending before `ORDERBY` took effect get here.
    pending: Tree<StreamId>,
    /// By the ID that each first had, then the one that it has.
    redriven: Set<(StreamId, StreamId)>,
    passed: PackedSet<StreamId>,
}

/// An entry, by the way in which it is unfinished.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unfinished {
    Pending(StreamId),
    Redriven { id: StreamId, original: StreamId },
    Passed(StreamId),
}

impl ValueQueue {
    #[inline]
    pub fn taken_by(id: StreamId) -> Self {
        Self { lowest_pending: Some(id), behind: None }
    }

    /// The only entry that may be handed out, or `None` if the lane is empty.
    #[inline]
    pub fn front(&self) -> Option<Unfinished> {
        if let Some(id) = self.lowest_pending {
            return Some(Unfinished::Pending(id));
        }
        let behind = self.behind.as_ref()?;
        match behind.redriven.first() {
            Some(&((original, id), ())) => Some(Unfinished::Redriven { id, original }),
            None => behind.passed.first().map(Unfinished::Passed),
        }
    }

    /// Pending entries must come in ID order.
    #[inline]
    pub fn add(&mut self, entry_state: Unfinished) {
        match entry_state {
            Unfinished::Pending(id) if self.lowest_pending.is_none() => {
                self.lowest_pending = Some(id)
            }
            Unfinished::Pending(id) => drop(self.behind.get_or_insert_default().pending.insert(id)),
            Unfinished::Redriven { id, original } => {
                self.behind.get_or_insert_default().redriven.insert(((original, id), ()));
            }
            Unfinished::Passed(id) => self.behind.get_or_insert_default().passed.insert(id),
        }
    }

    #[inline]
    pub fn remove(&mut self, entry_state: Unfinished) {
        match (entry_state, &mut self.behind) {
            (Unfinished::Pending(id), behind) if self.lowest_pending == Some(id) => {
                self.lowest_pending = behind.as_mut().and_then(|behind| behind.pending.pop_first());
            }
            (_, None) => {}
            (Unfinished::Pending(id), Some(behind)) => drop(behind.pending.remove(&id)),
            (Unfinished::Redriven { id, original }, Some(behind)) => {
                behind.redriven.remove(&(original, id));
            }
            (Unfinished::Passed(id), Some(behind)) => behind.passed.remove(id),
        }
    }
}
