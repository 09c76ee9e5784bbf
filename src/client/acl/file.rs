//! Users as `user` lines, in the configuration or in an ACL file.

use std::collections::BTreeMap;

use super::{RuleError, RuleParser, User};
use crate::config::{UserLine, directive_lines};

/// Users by name.
pub type Definitions = BTreeMap<Vec<u8>, User>;

impl RuleParser {
    /// An ACL file has no quoting: its words are what lies between spaces.
    pub fn read_file(self, name: &str, text: &[u8]) -> Result<Definitions, String> {
        let mut lines = Vec::new();
        for (number, line) in directive_lines(text) {
            let location = format!("{name}, line {number}");
            let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            if !words.next().is_some_and(|first| first.eq_ignore_ascii_case(b"user")) {
                return Err(format!("{location}: a line must start with 'user'"));
            }
            lines.push(UserLine { location, words: words.map(<[u8]>::to_vec).collect() });
        }
        self.read_lines(&lines)
    }

    pub fn read_lines(self, lines: &[UserLine]) -> Result<Definitions, String> {
        let mut users = Definitions::new();
        for UserLine { location, words } in lines {
            let named = words.split_first().filter(|(name, _)| User::is_valid_name(name));
            let (name, rules) =
                named.ok_or_else(|| format!("{location}: a user needs a one-word name"))?;
            let fail =
                |problem: &str| format!("{location}: user '{}': {problem}", name.escape_ascii());
            let user = User::new(name, self).with_rules(rules, self);
            let user = user.map_err(|error| fail(&without_secrets(&error)))?;
            if users.insert(name.clone(), user).is_some() {
                return Err(fail("it is defined twice"));
            }
        }
        Ok(users)
    }
}

/// These errors are logged, and an invalid rule may be a password without its `>`.
fn without_secrets(error: &RuleError) -> String {
    match error {
        RuleError::Unclosed(_) => "a selector has no closing parenthesis".to_owned(),
        RuleError::Invalid { rule, reason } => match rule.first() {
            Some(b'+' | b'-' | b'~' | b'%' | b'&') => {
                format!("'{}': {reason}", rule.escape_ascii())
            }
            _ => format!("{reason}, in a rule that is not shown in case it is a password"),
        },
    }
}
