//! One set of permissions: commands, keys and channels.

use indexmap::{IndexMap, IndexSet};

use crate::base::glob;
use crate::config::ChannelDefault;

const SYNTAX: &str = "Syntax error";
const UNKNOWN: &str = "Unknown command or category name in ACL";

/// The rows of the command table that a name stands for.
pub struct CommandSet {
    pub rows: Vec<usize>,
    pub has_subcommands: bool,
}

/// Looks up `get`, `config|get` or `@read`, in lower case. The table is in a layer above.
pub type Catalog = fn(&[u8]) -> Option<CommandSet>;

bitflags::bitflags! {
    /// What a command does to a key's value. Empty if it reads only metadata, such as existence.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct Access: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

#[derive(Clone, Default)]
pub struct Selector {
    /// Whether the command rules start from `+@all` or `-@all`.
    starts_from_all: bool,
    /// The command rules applied since then, as `ACL LIST` shows them.
    command_rules: Vec<Vec<u8>>,
    /// Indexed by command table row. Rows past the end follow `starts_from_all`.
    allowed: Vec<bool>,
    /// Rows allowed only with a certain first argument, as by `+select|0`.
    allowed_first_args: Vec<(usize, Vec<u8>)>,
    all_keys: bool,
    keys: IndexMap<Vec<u8>, Access>,
    all_channels: bool,
    channels: IndexSet<Vec<u8>>,
}

pub(super) fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| byte.is_ascii_whitespace() || matches!(byte, 0 | 0x0b))
}

impl Selector {
    pub(super) fn new(channels: ChannelDefault) -> Self {
        Self { all_channels: channels == ChannelDefault::All, ..Self::default() }
    }

    pub(super) fn everything() -> Self {
        Self { starts_from_all: true, all_keys: true, all_channels: true, ..Self::default() }
    }

    #[inline]
    pub fn allows_everything(&self) -> bool {
        self.starts_from_all && self.allowed.is_empty() && self.all_keys && self.all_channels
    }

    pub fn allows_command(&self, row: usize, first_argument: Option<&[u8]>) -> bool {
        let is_allowed_arg = |(allowed_row, argument): &(usize, Vec<u8>)| {
            *allowed_row == row
                && first_argument.is_some_and(|it| it.eq_ignore_ascii_case(argument))
        };
        *self.allowed.get(row).unwrap_or(&self.starts_from_all)
            || self.allowed_first_args.iter().any(is_allowed_arg)
    }

    pub fn allows_key(&self, key: &[u8], needed: Access) -> bool {
        let grants = |(pattern, access): (&Vec<u8>, &Access)| {
            access.contains(needed) && glob::matches(pattern, key)
        };
        self.all_keys || self.keys.iter().any(grants)
    }

    pub fn allows_reading_any_key(&self) -> bool {
        self.all_keys
            || self.keys.get(&b"*"[..]).is_some_and(|access| access.contains(Access::READ))
    }

    /// A pattern subscription is allowed only by an identical pattern.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        match is_pattern {
            _ if self.all_channels => true,
            true => self.channels.contains(name),
            false => self.channels.iter().any(|pattern| glob::matches(pattern, name)),
        }
    }

    pub(super) fn apply(&mut self, rule: &[u8], catalog: Catalog) -> Result<(), &'static str> {
        match &rule.to_ascii_lowercase()[..] {
            b"allkeys" | b"~*" => (self.all_keys, self.keys) = (true, IndexMap::new()),
            b"resetkeys" => (self.all_keys, self.keys) = (false, IndexMap::new()),
            b"allchannels" | b"&*" => (self.all_channels, self.channels) = (true, IndexSet::new()),
            b"resetchannels" => (self.all_channels, self.channels) = (false, IndexSet::new()),
            b"allcommands" | b"+@all" => self.reset_commands(true),
            b"nocommands" | b"-@all" => self.reset_commands(false),
            [b'~' | b'%', ..] => self.add_keys(rule)?,
            [b'&', ..] => self.add_channels(&rule[1..])?,
            lower_case @ [b'+' | b'-', ..] => self.add_command_rule(lower_case, catalog)?,
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn add_keys(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        if self.all_keys {
            return Err(
                "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid \
                and does not have any effect. Try 'resetkeys' to start with an empty list of patterns",
            );
        }
        let mut parts = rule.splitn(2, |byte| *byte == b'~');
        let access = match &parts.next().unwrap_or_default().to_ascii_uppercase()[..] {
            b"" | b"%RW" | b"%WR" => Access::all(),
            b"%R" => Access::READ,
            b"%W" => Access::WRITE,
            _ => return Err(SYNTAX),
        };
        let pattern = Some(parts.next().unwrap_or_default()).filter(|it| is_one_word(it));
        *self.keys.entry(pattern.ok_or(SYNTAX)?.to_vec()).or_default() |= access;
        Ok(())
    }

    fn add_channels(&mut self, pattern: &[u8]) -> Result<(), &'static str> {
        if self.all_channels {
            return Err("Adding a pattern after the * pattern (or the 'allchannels' flag) is not \
                valid and does not have any effect. Try 'resetchannels' to start with an empty list \
                of channels");
        }
        self.channels.insert(is_one_word(pattern).then_some(pattern).ok_or(SYNTAX)?.to_vec());
        Ok(())
    }

    fn reset_commands(&mut self, from_all: bool) {
        self.starts_from_all = from_all;
        self.command_rules.clear();
        self.allowed.clear();
        self.allowed_first_args.clear();
    }

    fn add_command_rule(&mut self, rule: &[u8], catalog: Catalog) -> Result<(), &'static str> {
        let (is_allowed, name) = (rule.starts_with(b"+"), &rule[1..]);
        match (catalog(name), memchr::memrchr(b'|', name)) {
            (Some(commands), _) => {
                commands.rows.into_iter().for_each(|row| self.set(row, is_allowed))
            }
            (None, Some(bar)) if is_allowed && !name.starts_with(b"@") => {
                self.allow_first_argument(&name[..bar], &name[bar + 1..], catalog)?;
            }
            (None, _) => return Err(UNKNOWN),
        }
        // A rule overrides earlier ones about its command, or that command's subcommands.
        let is_overridden = |old: &[u8]| matches!(old.strip_prefix(name), Some([] | [b'|', ..]));
        self.command_rules.retain(|old| !is_overridden(&old[1..]));
        self.command_rules.push(rule.to_vec());
        Ok(())
    }

    fn set(&mut self, row: usize, is_allowed: bool) {
        self.allowed.resize(self.allowed.len().max(row + 1), self.starts_from_all);
        self.allowed[row] = is_allowed;
        self.allowed_first_args.retain(|(allowed_row, _)| *allowed_row != row);
    }

    fn allow_first_argument(
        &mut self,
        name: &[u8],
        argument: &[u8],
        catalog: Catalog,
    ) -> Result<(), &'static str> {
        let command = catalog(name).ok_or(UNKNOWN)?;
        if name.contains(&b'|') {
            return Err("Allowing first-arg of a subcommand is not supported");
        } else if argument.is_empty() || !is_one_word(argument) {
            return Err(SYNTAX);
        } else if command.has_subcommands {
            return Err(UNKNOWN);
        }
        self.allowed_first_args
            .extend(command.rows.into_iter().map(|row| (row, argument.to_vec())));
        Ok(())
    }

    pub fn describe_commands(&self) -> Vec<u8> {
        let start = if self.starts_from_all { b"+@all" } else { b"-@all" };
        [&[start.to_vec()], &self.command_rules[..]].concat().join(&b' ')
    }

    pub fn describe_keys(&self) -> Vec<u8> {
        let rule = |(pattern, access): (&Vec<u8>, &Access)| match *access {
            Access::READ => [b"%R~", &pattern[..]].concat(),
            Access::WRITE => [b"%W~", &pattern[..]].concat(),
            _ => [b"~", &pattern[..]].concat(),
        };
        let rules: Vec<_> = self.keys.iter().map(rule).collect();
        if self.all_keys { b"~*".to_vec() } else { rules.join(&b' ') }
    }

    pub fn describe_channels(&self) -> Vec<u8> {
        let rules: Vec<_> = self.channels.iter().map(|it| [b"&", &it[..]].concat()).collect();
        if self.all_channels { b"&*".to_vec() } else { rules.join(&b' ') }
    }

    /// The rules that make this selector, whatever `acl-pubsub-default` is.
    pub(super) fn describe(&self) -> Vec<u8> {
        let reset = if self.all_channels { Vec::new() } else { b"resetchannels".to_vec() };
        let mut parts =
            vec![self.describe_keys(), reset, self.describe_channels(), self.describe_commands()];
        parts.retain(|part| !part.is_empty());
        parts.join(&b' ')
    }

    /// As [`Self::describe`], but a pattern `*` among others does not turn into `allkeys`.
    pub(super) fn rules(&self) -> Vec<Vec<u8>> {
        let split = |text: Vec<u8>| text.split(|&byte| byte == b' ').map(Vec::from).collect();
        let mut rules: Vec<Vec<u8>> = split(self.describe());
        if !self.all_keys {
            rules.iter_mut().filter(|rule| *rule == b"~*").for_each(|rule| *rule = b"%RW~*".into());
        }
        rules
    }
}
