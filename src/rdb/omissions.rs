//! Lists the stream state that an RDB cannot hold, for a warning.

use std::fmt;

use super::quoted;
use crate::keyspace::{Frozen, Value};

const MAX_NAMED: usize = 10;

/// Rules from the configuration file are not counted, since they stay in that file.
#[derive(Default)]
pub struct Omissions {
    settings: usize,
    named: Vec<String>,
    held_entries: usize,
    /// Redriven entries that exist only as a group's copy.
    copies: usize,
}

impl Omissions {
    pub fn of_file(frozen: &Frozen) -> Option<Self> {
        let mut omissions = Self::default();
        for (database, keys) in frozen.databases.iter().enumerate() {
            keys.iter().for_each(|(key, slot)| omissions.add(database, key, &slot.value));
        }
        omissions.non_empty()
    }

    pub fn of_key(database: usize, key: &[u8], value: &Value) -> Option<Self> {
        let mut omissions = Self::default();
        omissions.add(database, key, value);
        omissions.non_empty()
    }

    fn non_empty(self) -> Option<Self> {
        (self.settings + self.held_entries + self.copies > 0).then_some(self)
    }

    fn add(&mut self, database: usize, key: &[u8], value: &Value) {
        let Value::Stream(stream) = value else { return };
        let location = || format!("{} in database {database}", quoted(key));
        if stream.retention_from_command().is_some() {
            self.add_setting(|| format!("the retention of {}", location()));
        }
        for group in stream.groups() {
            self.held_entries += group.held_count();
            self.copies += group.copy_only_count(stream.entries());
            if group.policy_from_command().is_some() {
                self.add_setting(|| {
                    format!("the policy of {} on {}", quoted(group.name()), location())
                });
            }
        }
    }

    fn add_setting(&mut self, name: impl FnOnce() -> String) {
        self.settings += 1;
        if self.named.len() < MAX_NAMED {
            self.named.push(name());
        }
    }
}

/// The text that follows the name of the file or command in a warning.
impl fmt::Display for Omissions {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        if self.settings > 0 {
            let more = match self.settings - self.named.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            parts.push(format!("leaves out {}{more}", self.named.join(", ")));
        }
        if self.held_entries > 0 {
            parts.push(format!(
                "lists {} held entries as pending with no consumer, for a claim or a policy to \
                 hand out",
                self.held_entries
            ));
        }
        if self.copies > 0 {
            parts.push(format!(
                "leaves out the fields of {} redriven entries that their streams no longer have",
                self.copies
            ));
        }
        out.write_str(&parts.join("; it "))
    }
}
