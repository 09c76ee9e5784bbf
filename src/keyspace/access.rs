//! The changes that commands have made to a group's users. They are stored, so that a failover or a
//! restart brings back no revoked right. `command/acl/stored.rs` puts them in force.

use std::collections::BTreeMap;

use triomphe::Arc;

use super::Keyspace;
use super::effects::KeyspaceEffect;
use crate::base::digest::Digest;
use crate::base::effect::Effect;
use crate::base::time::UnixMs;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AccessChanges {
    /// When `ACL LOAD` last ran, or 0. A node that sees it change reads its `aclfile` again.
    pub loaded_at: UnixMs,
    /// Each replaces the user of its name in a node's files.
    pub users: BTreeMap<Vec<u8>, StoredUser>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StoredUser {
    /// Tells a user that was deleted and made anew from one that was changed.
    pub deletions: u64,
    /// The ACL rules that make the whole user, one a line. A deleted user has none.
    pub rules: Vec<u8>,
}

impl AccessChanges {
    pub(super) fn digest(&self) -> Digest {
        self.effects().map(|effect| Digest::default().then_effect(&effect)).sum()
    }

    pub(super) fn rebuild(&self, payload: &mut Vec<u8>) {
        self.effects().for_each(|effect| effect.encode(payload));
    }

    fn effects(&self) -> impl Iterator<Item = KeyspaceEffect<'_>> {
        let load = (self.loaded_at > 0).then_some(KeyspaceEffect::LoadUsers { at: self.loaded_at });
        let users = self.users.iter().map(|(name, user)| KeyspaceEffect::User {
            name,
            deletions: user.deletions,
            rules: &user.rules,
        });
        load.into_iter().chain(users)
    }
}

impl Keyspace {
    /// `Arc::ptr_eq` with a kept clone tells whether they have changed since.
    pub fn access(&self) -> &Arc<AccessChanges> {
        &self.access
    }

    /// With no rules, the user is deleted.
    pub fn store_user(&mut self, name: &[u8], rules: &[u8]) {
        let old = self.access.users.get(name);
        if old.is_none_or(|old| old.rules != rules) {
            let deletions =
                old.map_or(0, |old| old.deletions).saturating_add(rules.is_empty().into());
            self.perform(KeyspaceEffect::User { name, deletions, rules });
        }
    }

    pub fn clear_stored_users(&mut self) {
        let at = self.now.max(self.access.loaded_at.saturating_add(1));
        self.perform(KeyspaceEffect::LoadUsers { at });
    }
}
