//! Users and their passwords.

use subtle::ConstantTimeEq;

use crate::config::Config;

/// The default value is the user `default`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UserId;

#[derive(Debug, Default)]
pub struct Acl {
    password: Vec<u8>,
}

impl Acl {
    pub fn new(config: &Config) -> Result<Self, String> {
        Ok(Self { password: config.requirepass.clone() })
    }

    /// Whether a new connection is `default` without giving a password.
    #[inline]
    pub fn default_is_open(&self) -> bool {
        self.password.is_empty()
    }

    pub fn find(&self, name: &[u8]) -> Option<UserId> {
        (name == b"default").then_some(UserId)
    }

    pub fn name(&self, _user: UserId) -> &[u8] {
        b"default"
    }

    pub fn authenticate(&self, name: &[u8], password: &[u8]) -> Option<UserId> {
        self.find(name).filter(|_| self.default_is_open() || self.password.ct_eq(password).into())
    }
}
