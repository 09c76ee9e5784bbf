//! Gives each stream the configuration's rules for its name, whenever it comes to have that name.

use triomphe::Arc;

use super::{Keyspace, Value};
use crate::stream::Rules;

impl Value {
    #[inline]
    pub(super) fn follow_rules(&mut self, rules: &Rules, key: &[u8]) {
        if let Self::Stream(stream) = self
            && !rules.is_empty()
            && stream.heeds(rules, key)
        {
            Arc::make_mut(stream).follow_rules(rules, key);
        }
    }
}

impl Keyspace {
    /// It comes before the first key. Rules are never recorded.
    pub fn with_rules(self, rules: Rules) -> Self {
        debug_assert!(self.databases.iter().all(|database| database.keys.is_empty()));
        Self { rules: Arc::new(rules), ..self }
    }
}
