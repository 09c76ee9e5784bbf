//! Which of the configuration's rules a stream and its groups follow.

use std::sync::Arc;

use super::{Policy, Retention};
use crate::base::glob;
use crate::collections::table::Name;

const STREAM_PLACEHOLDER: &[u8] = b"{stream}";
const GROUP_PLACEHOLDER: &[u8] = b"{group}";

#[derive(Default)]
pub struct Rules {
    policies: Vec<(Vec<u8>, Arc<GroupRule>)>,
    retentions: Vec<(Vec<u8>, Retention)>,
    /// A glob for each dead-letter template.
    dead_letter_names: Vec<Vec<u8>>,
}

struct GroupRule {
    pattern: Vec<u8>,
    /// Its dead-letter key is a template.
    policy: Arc<Policy>,
}

/// The rules that match one stream.
#[derive(Clone, Default)]
pub(super) struct StreamRules {
    key: Name,
    policies: Vec<Arc<GroupRule>>,
    pub retention: Option<Retention>,
}

impl Rules {
    /// Rules are added in the file's order.
    pub fn add_policy(&mut self, stream: &[u8], group: &[u8], policy: Policy) {
        if let Some(dead) = &policy.dead_letter {
            let escape = |byte, out: &mut Vec<u8>| out.extend([b'\\', byte]);
            self.dead_letter_names.push(fill_in(&dead.key, b"*", b"*", escape));
        }
        let rule = GroupRule { pattern: group.to_vec(), policy: Arc::new(policy) };
        self.policies.push((stream.to_vec(), Arc::new(rule)));
    }

    pub fn add_retention(&mut self, stream: &[u8], retention: Retention) {
        self.retentions.push((stream.to_vec(), retention));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.retentions.is_empty()
    }

    pub(super) fn for_stream(&self, key: &[u8]) -> StreamRules {
        let holds_letters = self.dead_letter_names.iter().any(|name| glob::matches(name, key));
        let matches = |pattern: &[u8]| {
            glob::matches(pattern, key) && !(holds_letters && has_wildcard(pattern))
        };
        let policies = self.policies.iter().filter(|(pattern, _)| matches(pattern));
        StreamRules {
            key: Name::from_slice(key),
            policies: policies.map(|(_, rule)| rule.clone()).collect(),
            retention: self.retentions.iter().find(|rule| matches(&rule.0)).map(|rule| rule.1),
        }
    }
}

impl StreamRules {
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.retention.is_none()
    }

    pub fn policy_for(&self, group: &[u8]) -> Option<Arc<Policy>> {
        let rule = self.policies.iter().find(|rule| glob::matches(&rule.pattern, group))?;
        let mut policy = rule.policy.clone();
        if policy.dead_letter.is_some()
            && let Some(dead) = &mut Arc::make_mut(&mut policy).dead_letter
        {
            dead.key = fill_in(&dead.key, &self.key, group, |byte, out| out.push(byte));
        }
        Some(policy)
    }
}

/// One pass, so that a name which holds a placeholder stays as it is.
fn fill_in(
    mut template: &[u8],
    stream: &[u8],
    group: &[u8],
    literal: impl Fn(u8, &mut Vec<u8>),
) -> Vec<u8> {
    let mut out = Vec::new();
    while let [byte, after @ ..] = template {
        template = if let Some(rest) = template.strip_prefix(STREAM_PLACEHOLDER) {
            out.extend_from_slice(stream);
            rest
        } else if let Some(rest) = template.strip_prefix(GROUP_PLACEHOLDER) {
            out.extend_from_slice(group);
            rest
        } else {
            literal(*byte, &mut out);
            after
        };
    }
    out
}

fn has_wildcard(pattern: &[u8]) -> bool {
    let mut bytes = pattern.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'*' | b'?' | b'[' => return true,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream::DeadLetter;

    fn rules(template: &str) -> Rules {
        let mut rules = Rules::default();
        let dead_letter = Some(DeadLetter { max_deliveries: 1, key: template.into() });
        rules.add_policy(b"*", b"*", Policy { dead_letter, ..Policy::default() });
        rules
    }

    #[test]
    fn names_that_hold_placeholders_are_not_filled_in_again() {
        let policy = rules("{stream}/{group}").for_stream(b"{group}").policy_for(b"{stream}");
        assert_eq!(policy.unwrap().dead_letter.as_ref().unwrap().key, b"{group}/{stream}");
    }

    #[test]
    fn a_template_has_no_wildcards_but_its_placeholders() {
        let rules = rules("[d]?{stream}");
        assert!(rules.for_stream(b"[d]?ticks").is_empty());
        assert!(!rules.for_stream(b"dxticks").is_empty());
    }
}
