//! Applies a stopped member's whole Raft log to its snapshot, committed or not.

use crate::base::codec::Damaged;
use crate::replication::applied::{MemberNote, Sequencer, Step};
use crate::replication::log::{decode_entry, decode_vote, end_after};
use crate::replication::types::{Entry, LogId};
use crate::storage::{Apply, Disk, StorageError, raft_log};

const GAP: &str = "the entries between the snapshot and the log are missing";

/// How far a replay came.
pub struct Reach {
    pub last: Option<LogId>,
    /// What the next start will cut off.
    pub torn_bytes: u64,
    /// The index after the last entry that the log once had, if that is known.
    pub known_end: Option<u64>,
}

struct Replay {
    sequencer: Sequencer,
    /// The last entry that was applied without a fault.
    last: Option<LogId>,
    /// The log has another entry where the snapshot ends, so what follows is of another history.
    is_superseded: bool,
}

impl Replay {
    fn new(note: &MemberNote) -> Self {
        let sequencer = Sequencer::new(note.applied.clone());
        Self { sequencer, last: note.applied.log_id, is_superseded: false }
    }

    fn take(&mut self, entry: Entry, apply: Apply) -> Result<(), Damaged> {
        let (id, next) = (entry.log_id, end_after(self.last));
        if id.index < next || self.is_superseded {
            self.is_superseded |= id.index + 1 == next && Some(id) != self.last;
            return Ok(());
        }
        if id.index > next {
            return Err(Damaged(GAP));
        }
        if Some(id) < self.last {
            return Err(Damaged("an entry's term falls"));
        }
        if let Step::Record { bytes, .. } = self.sequencer.advance(entry) {
            apply(&bytes)?;
        }
        self.last = Some(id);
        Ok(())
    }
}

/// Fails at any damage.
pub fn replay(disk: &dyn Disk, note: &MemberNote, apply: Apply) -> Result<Reach, StorageError> {
    let mut replay = Replay::new(note);
    let loaded = raft_log::load(disk, note.node, &mut |index, bytes| {
        replay.take(decode_entry(index, bytes)?, apply)
    })?;
    loaded.decode_vote(disk, decode_vote)?;
    loaded.expect_purged_at_most(disk, end_after(note.applied.log_id), GAP)?;
    Ok(Reach { last: replay.last, torn_bytes: loaded.torn_bytes, known_end: Some(loaded.end()) })
}

/// Stops at the first entry that the snapshot lacks and that cannot be read or applied.
pub fn salvage(disk: &dyn Disk, note: &MemberNote, apply: Apply) -> Result<Reach, StorageError> {
    let (mut replay, mut has_stopped, mut seen_end) = (Replay::new(note), false, 0);
    let synced_end = raft_log::salvage(disk, note.node, &mut |index, bytes| {
        seen_end = seen_end.max(index + 1);
        has_stopped = has_stopped
            || decode_entry(index, bytes).and_then(|entry| replay.take(entry, apply)).is_err();
    })?;
    let known_end = synced_end.map(|end| end.max(seen_end));
    Ok(Reach { last: replay.last, torn_bytes: 0, known_end })
}
