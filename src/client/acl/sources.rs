//! What the users in force are made from, once changes to them are stored with the data.

use triomphe::Arc;

use super::{Definitions, User};
use crate::base::digest::Digest;
use crate::keyspace::AccessChanges;

#[derive(Default)]
pub struct Sources {
    /// The users as this node's files gave them, `default` included.
    pub from_files: Definitions,
    /// Of what the files hold now, as far as the server knows.
    pub files_digest: Digest,
    /// The option as it was at the start.
    pub requirepass: Vec<u8>,
    /// The stored changes that are in force.
    pub followed: Arc<AccessChanges>,
}

impl Sources {
    pub fn set_files(&mut self, users: Definitions) {
        self.files_digest = digest_of(users.values());
        self.from_files = users;
    }
}

pub fn digest_of<'a>(users: impl Iterator<Item = &'a User>) -> Digest {
    users.map(|user| Digest::default().then(&user.name).then(&user.rules())).sum()
}
