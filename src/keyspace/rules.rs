//! Applies the configuration's rules to a stream whenever it gets a name.

use triomphe::Arc;

use super::{Keyspace, Value};
use crate::stream::Rules;

impl Value {
    #[inline]
    pub(super) fn follow_rules(&mut self, rules: &Rules, key: &[u8]) {
        if let Self::Stream(stream) = self
            && !rules.is_empty()
            && stream.may_be_affected_by(rules, key)
        {
            Arc::make_mut(stream).follow_rules(rules, key);
        }
    }
}

impl Keyspace {
    /// Call before inserting any key. Rules are never recorded.
    pub fn set_rules(&mut self, rules: Rules) {
        debug_assert!(self.databases.iter().all(|database| database.keys.is_empty()));
        self.rules = Arc::new(rules);
    }
}
