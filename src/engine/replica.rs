//! A second keyspace that is given every record, and must then equal the live one.

use super::Engine;
use crate::keyspace::{Frozen, Keyspace};

pub struct Replica(Keyspace);

impl Replica {
    /// Starts from a snapshot of `state`.
    #[track_caller]
    pub fn of(state: &Frozen) -> Self {
        Self::loaded_into(Keyspace::new(state.databases.len()), state)
    }

    /// As [`Self::of`], with an empty keyspace that can find the segments that `state` names.
    #[track_caller]
    pub fn loaded_into(mut keyspace: Keyspace, state: &Frozen) -> Self {
        state
            .rebuild(&mut |payload| keyspace.replay(payload).map_err(std::io::Error::other))
            .unwrap();
        assert_eq!(keyspace.freeze().digest(), state.digest(), "a snapshot differs from its state");
        Self(keyspace)
    }

    #[track_caller]
    pub fn apply(&mut self, payload: &[u8]) {
        self.0.replay(payload).expect("a record replays");
    }

    #[cfg(test)]
    pub fn freeze(&self) -> Frozen {
        self.0.freeze()
    }

    pub fn equals(&self, engine: &Engine) -> bool {
        self.0.freeze().digest() == engine.keyspace().freeze().digest()
    }
}
