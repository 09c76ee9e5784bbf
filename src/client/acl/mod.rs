//! Users, their passwords and their permissions.

mod file;
mod log;
mod selector;
mod sources;
#[cfg(test)]
mod tests;
mod user;

use std::collections::BTreeMap;

pub use file::Definitions;
pub use log::{Attempt, DenialLog, Reason};
pub use selector::{Access, Catalog, CommandSet, Selector};
pub use sources::{Sources, digest_of};
pub use user::{RuleError, User};

use crate::config::{ChannelDefault, Config};

pub const DEFAULT_NAME: &[u8] = b"default";

/// Identifies a user. IDs are never reused, so a deleted user's ID grants nothing. The default
/// value is the `default` user's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UserId(usize);

/// What parsing ACL rules depends on.
#[derive(Clone, Copy)]
pub struct RuleParser {
    pub catalog: Catalog,
    pub channels: ChannelDefault,
}

pub struct Acl {
    users: Vec<Option<Box<User>>>,
    by_name: BTreeMap<Vec<u8>, UserId>,
    pub log: DenialLog,
    pub sources: Sources,
}

/// Unless `default` is defined, it may do everything, and `requirepass` is its password.
pub fn with_default(mut definitions: Definitions, requirepass: &[u8]) -> Definitions {
    if !definitions.contains_key(DEFAULT_NAME) {
        let mut user = User::unrestricted(DEFAULT_NAME);
        user.set_only_password(requirepass);
        definitions.insert(DEFAULT_NAME.to_vec(), user);
    } else if !requirepass.is_empty() {
        tracing::warn!("requirepass is ignored, because a `user default` line replaces it");
    }
    definitions
}

impl Acl {
    pub fn new(config: &Config, definitions: Definitions) -> Self {
        let definitions = with_default(definitions, &config.requirepass);
        let mut sources = Sources { requirepass: config.requirepass.clone(), ..Sources::default() };
        sources.set_files(definitions.clone());
        let mut acl = Self {
            users: Vec::new(),
            by_name: BTreeMap::new(),
            log: DenialLog::default(),
            sources,
        };
        acl.put(User::unrestricted(DEFAULT_NAME));
        acl.replace_all(definitions);
        acl
    }

    /// Users that stay keep their IDs.
    pub fn replace_all(&mut self, definitions: Definitions) {
        let names: Vec<_> = self.by_name.keys().cloned().collect();
        for name in names.iter().filter(|name| !definitions.contains_key(*name)) {
            self.delete(name);
        }
        definitions.into_values().for_each(|user| self.put(user));
    }

    /// Adds a user, or replaces the one of its name.
    pub fn put(&mut self, user: User) {
        let id = *self.by_name.entry(user.name.clone()).or_insert(UserId(self.users.len()));
        if id.0 == self.users.len() {
            self.users.push(None);
        }
        self.users[id.0] = Some(Box::new(user));
    }

    /// Returns whether the user was deleted. `default` cannot be.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let id = (name != DEFAULT_NAME).then(|| self.by_name.remove(name)).flatten();
        id.and_then(|id| self.users[id.0].take()).is_some()
    }

    /// Makes this `default`'s only password. An empty one opens it to all.
    pub fn require_password(&mut self, password: &[u8]) {
        if let Some(user) = &mut self.users[UserId::default().0] {
            user.set_only_password(password);
        }
    }

    #[inline]
    pub fn user(&self, id: UserId) -> Option<&User> {
        self.users[id.0].as_deref()
    }

    /// In the order of their names.
    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.by_name.values().filter_map(|id| self.user(*id))
    }

    pub fn find(&self, name: &[u8]) -> Option<UserId> {
        self.by_name.get(name).copied()
    }

    pub fn name(&self, id: UserId) -> &[u8] {
        self.user(id).map_or(b"(deleted)", |user| &user.name)
    }

    /// Whether a new connection is `default` without giving a password.
    #[inline]
    pub fn default_is_open(&self) -> bool {
        self.user(UserId::default()).is_some_and(|user| user.is_enabled && user.needs_no_password)
    }

    pub fn authenticate(&self, name: &[u8], password: &[u8]) -> Option<UserId> {
        // Hashed first, so that the time taken does not tell which names exist.
        let hash = user::hash(password);
        self.find(name).filter(|id| self.user(*id).is_some_and(|user| user.accepts(&hash)))
    }
}
