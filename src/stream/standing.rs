//! What a stream does by itself: its retention, and the alarms of its governed groups.

use super::policy::Agenda;
use super::rules::{Rules, StreamRules};
use super::{Group, Retention, Stream};
use crate::table::Name;
use crate::time::UnixMs;

#[derive(Clone, Default)]
pub(super) struct Standing {
    pub agenda: Agenda,
    /// As a command set it.
    pub retention: Option<Retention>,
    pub rules: StreamRules,
}

impl Standing {
    /// Gives a group the policy of the first rule that matches it, or takes away an earlier rule's.
    pub fn rule(&mut self, group: &mut Group) {
        group.follow_rule(self.rules.policy_for(&group.name));
        self.agenda.book(group);
    }
}

impl Stream {
    /// Whether [`Self::follow_rules`] may change anything.
    pub fn heeds(&self, rules: &Rules, key: &[u8]) -> bool {
        self.standing.is_some() || !rules.for_stream(key).is_empty()
    }

    /// Takes the rules for the stream's name, in place of any that it had under another.
    pub fn follow_rules(&mut self, rules: &Rules, key: &[u8]) {
        let standing = self.standing.get_or_insert_default();
        standing.rules = rules.for_stream(key);
        self.sweep = None;
        for name in self.groups.iter().map(|group| group.name.clone()).collect::<Vec<Name>>() {
            self.groups.get_mut(&name).into_iter().for_each(|group| standing.rule(group));
        }
    }

    #[inline]
    pub(super) fn next_standing_alarm(&self) -> Option<UnixMs> {
        let of_groups = self.standing.as_ref()?.agenda.first_time();
        of_groups.into_iter().chain(self.next_retention()).min()
    }
}
