//! Users on a node of a group.

use crate::engine::Engine;

impl Engine {
    /// Call after applying records or replacing the keyspace, which may have changed users.
    pub fn follow_access(&mut self) {}

    /// Equal on nodes whose files give the same rules and users.
    pub fn settings_digest(&self) -> u64 {
        0
    }
}
