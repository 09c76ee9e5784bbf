//! One user, and the rules that change it.

use indexmap::IndexSet;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::RuleParser;
use super::selector::Selector;

pub type Hash = [u8; 32];

pub fn hash(password: &[u8]) -> Hash {
    Sha256::digest(password).into()
}

/// An invalid ACL rule. Do not log it: it may contain a password.
pub enum RuleError {
    Invalid {
        rule: Vec<u8>,
        reason: &'static str,
    },
    /// The first word of a selector that never ends.
    Unclosed(Vec<u8>),
}

#[derive(Clone)]
pub struct User {
    pub name: Vec<u8>,
    pub is_enabled: bool,
    pub needs_no_password: bool,
    /// Only reported: every `RESTORE` payload is checked regardless.
    skips_sanitizing: bool,
    passwords: IndexSet<Hash>,
    pub root: Selector,
    /// A request is allowed if `root` or any one of these allows all of it.
    pub selectors: Vec<Selector>,
}

impl User {
    /// A disabled user with no permissions.
    pub fn new(name: &[u8], parser: RuleParser) -> Self {
        Self::with_root(name, Selector::new(parser.channels))
    }

    pub fn unrestricted(name: &[u8]) -> Self {
        Self {
            is_enabled: true,
            needs_no_password: true,
            ..Self::with_root(name, Selector::everything())
        }
    }

    fn with_root(name: &[u8], root: Selector) -> Self {
        Self {
            name: name.to_vec(),
            is_enabled: false,
            needs_no_password: false,
            skips_sanitizing: false,
            passwords: IndexSet::new(),
            root,
            selectors: Vec::new(),
        }
    }

    pub fn is_valid_name(name: &[u8]) -> bool {
        !name.is_empty() && super::selector::is_one_word(name)
    }

    pub fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        std::iter::once(&self.root).chain(&self.selectors)
    }

    pub(super) fn accepts(&self, hash: &Hash) -> bool {
        let matches = self.passwords.iter().fold(Choice::from(0), |any, own| any | own.ct_eq(hash));
        self.is_enabled && (self.needs_no_password || matches.into())
    }

    pub fn has_password(&self, password: &[u8]) -> bool {
        self.passwords.contains(&hash(password))
    }

    pub fn set_only_password(&mut self, password: &[u8]) {
        self.clear_passwords(password.is_empty());
        self.passwords.extend((!password.is_empty()).then(|| hash(password)));
    }

    fn clear_passwords(&mut self, needs_none: bool) {
        self.passwords.clear();
        self.needs_no_password = needs_none;
    }

    /// Applies ACL rules to this user. A selector may span several arguments.
    pub fn with_rules(
        mut self,
        words: &[impl AsRef<[u8]>],
        parser: RuleParser,
    ) -> Result<Self, RuleError> {
        let mut words = words.iter().map(AsRef::as_ref);
        while let Some(first) = words.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                rule.push(b' ');
                rule.extend(words.next().ok_or_else(|| RuleError::Unclosed(first.to_vec()))?);
            }
            self.apply(&rule, parser).map_err(|reason| RuleError::Invalid { rule, reason })?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], parser: RuleParser) -> Result<(), &'static str> {
        match (rule, &rule.to_ascii_lowercase()[..]) {
            ([], _) => {}
            (_, b"on") => self.is_enabled = true,
            (_, b"off") => self.is_enabled = false,
            (_, b"nopass") => self.clear_passwords(true),
            (_, b"resetpass") => self.clear_passwords(false),
            (_, b"sanitize-payload") => self.skips_sanitizing = false,
            (_, b"skip-sanitize-payload") => self.skips_sanitizing = true,
            (_, b"clearselectors") => self.selectors.clear(),
            (_, b"reset") => *self = Self::new(&self.name, parser),
            ([b'>', password @ ..], _) => self.add_password(hash(password)),
            ([b'#', digits @ ..], _) => self.add_password(parse_hash(digits)?),
            ([b'<', password @ ..], _) => self.remove_password(&hash(password))?,
            ([b'!', digits @ ..], _) => self.remove_password(&parse_hash(digits)?)?,
            ([b'(', rules @ .., b')'], _) => {
                let mut selector = Selector::new(parser.channels);
                for rule in rules.split(u8::is_ascii_whitespace).filter(|rule| !rule.is_empty()) {
                    selector.apply(rule, parser.catalog)?;
                }
                self.selectors.push(selector);
            }
            _ => self.root.apply(rule, parser.catalog)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: Hash) {
        self.passwords.insert(hash);
        self.needs_no_password = false;
    }

    fn remove_password(&mut self, hash: &Hash) -> Result<(), &'static str> {
        let missing = "The password you are trying to remove from the user does not exist";
        self.passwords.shift_remove(hash).then_some(()).ok_or(missing)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_enabled { "on" } else { "off" }];
        flags.extend(self.needs_no_password.then_some("nopass"));
        flags.push(if self.skips_sanitizing {
            "skip-sanitize-payload"
        } else {
            "sanitize-payload"
        });
        flags
    }

    pub fn password_hashes(&self) -> impl Iterator<Item = String> {
        self.passwords.iter().map(hex::encode)
    }

    /// The `user` line that makes this user.
    pub fn describe(&self) -> Vec<u8> {
        let mut words =
            vec![b"user".to_vec(), self.name.clone(), self.flags().join(" ").into_bytes()];
        words.extend(self.password_hashes().map(|hash| format!("#{hash}").into_bytes()));
        words.push(self.root.describe());
        words.extend(self.selectors.iter().map(|it| [b"(", &it.describe()[..], b")"].concat()));
        words.join(&b' ')
    }

    /// The rules that make this user, one a line, with hashes for passwords. Unlike a `user` line,
    /// they always read back as the same user.
    pub fn rules(&self) -> Vec<u8> {
        let mut rules: Vec<_> = self.flags().into_iter().map(Vec::from).collect();
        rules.extend(self.password_hashes().map(|hash| format!("#{hash}").into_bytes()));
        rules.extend(self.root.rules());
        let enclose =
            |selector: &Selector| [b"(", &selector.rules().join(&b' ')[..], b")"].concat();
        rules.extend(self.selectors.iter().map(enclose));
        rules.join(&b'\n')
    }

    /// Reads what [`Self::rules`] gave.
    pub fn from_rules(name: &[u8], rules: &[u8], parser: RuleParser) -> Result<Self, RuleError> {
        let rules: Vec<_> = rules.split(|&byte| byte == b'\n').collect();
        Self::new(name, parser).with_rules(&rules, parser)
    }
}

fn parse_hash(digits: &[u8]) -> Result<Hash, &'static str> {
    let mut hash = Hash::default();
    let is_valid = !digits.iter().any(u8::is_ascii_uppercase)
        && hex::decode_to_slice(digits, &mut hash).is_ok();
    is_valid.then_some(hash).ok_or(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters",
    )
}
