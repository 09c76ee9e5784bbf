//! Which entries the groups still need, and how far `ACKED` trimming has already looked.
//!
//! It is a cache: nothing here is recorded, and an empty one is always right.

use std::ops::RangeInclusive;

use crate::base::time::UnixMs;
use crate::collections::table::Name;
use crate::collections::tree::Tree;
use crate::stream::{Group, StreamId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::stream) enum Need {
    /// A group has yet to read it, and so every later entry too.
    Unread,
    Unacknowledged,
}

/// Why an `ACKED` retention has nothing to remove, until a group moves or acknowledges.
#[derive(Debug, Clone, Copy)]
pub(in crate::stream) enum Idle {
    AtUnread,
    /// It ends as well with a new entry, or at a time.
    WithinLimits {
        last_id: StreamId,
        until: Option<UnixMs>,
    },
}

#[derive(Clone, Default)]
pub(in crate::stream) struct AckedScan {
    /// Some group has yet to acknowledge each entry up to here, unless it is in `freed`.
    scanned_through: StreamId,
    freed: Tree<StreamId>,
    /// The group that last needed an entry. Asking it first keeps many groups cheap.
    last_needed_by: Name,
    pub idle: Option<Idle>,
}

impl AckedScan {
    #[inline]
    pub fn free(&mut self, id: StreamId) {
        if id <= self.scanned_through {
            self.freed.insert(id);
            self.idle = None;
        }
    }

    /// The lowest ID that may have no group in need of it.
    pub fn next_candidate(&self, from: StreamId) -> Option<StreamId> {
        self.freed
            .iter_from(&from)
            .next()
            .copied()
            .or_else(|| Some(self.scanned_through.next()?.max(from)))
    }

    /// Notes that each entry up to `id` is now gone or was found unacknowledged.
    pub fn pass(&mut self, id: StreamId) {
        while self.freed.first().is_some_and(|&freed| freed <= id) {
            self.freed.pop_first();
        }
        self.scanned_through = self.scanned_through.max(id);
    }

    pub fn need(&mut self, groups: &Tree<Group>, id: StreamId) -> Option<Need> {
        let earlier = groups.iter().take_while(|group| group.name < self.last_needed_by);
        let mut groups = groups.iter_from(&self.last_needed_by).chain(earlier);
        let (group, need) = groups.find_map(|group| Some((group, group.need(id)?)))?;
        if group.name != self.last_needed_by {
            self.last_needed_by = group.name.clone();
        }
        Some(need)
    }
}

impl Group {
    pub(super) fn needs_any(&self, range: RangeInclusive<StreamId>) -> bool {
        let pending = self.pel.iter_from(*range.start()).next();
        *range.end() > self.position.last_delivered
            || pending.is_some_and(|next| next.id <= *range.end())
            || self.held_in(&range).next().is_some()
    }

    fn need(&self, id: StreamId) -> Option<Need> {
        if id > self.position.last_delivered {
            return Some(Need::Unread);
        }
        (self.pel.get(id).is_some() || self.holds(id)).then_some(Need::Unacknowledged)
    }
}
