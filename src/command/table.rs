//! The one table of commands, gathered from the families, and the look-up of a request in it.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::error::{CommandError, excerpt};
use super::spec::{Command, Flag, KeysBegin, KeysExtent};

/// Each family's rows, under the group that `COMMAND DOCS` gives them.
const FAMILIES: &[(&str, &[Command])] = &[
    ("stream", super::stream::COMMANDS),
    ("stream", super::policy::COMMANDS),
    ("generic", super::keys::COMMANDS),
    ("generic", super::expiry::COMMANDS),
    ("generic", super::scan::COMMANDS),
    ("generic", super::dump::COMMANDS),
    ("generic", super::object::COMMANDS),
    ("generic", super::sort::COMMANDS),
    ("string", super::string::COMMANDS),
    ("hash", super::hash::COMMANDS),
    ("list", super::list::COMMANDS),
    ("set", super::set::COMMANDS),
    ("sorted-set", super::sorted_set::COMMANDS),
    ("pubsub", super::pubsub::COMMANDS),
    ("transactions", super::transaction::COMMANDS),
    ("scripting", super::script::COMMANDS),
    ("connection", super::connection::COMMANDS),
    ("connection", super::client::COMMANDS),
    ("server", super::server::COMMANDS),
    ("server", super::info::COMMANDS),
    ("server", super::introspection::COMMANDS),
    ("server", super::config::COMMANDS),
    ("server", super::acl::COMMANDS),
    ("server", super::persistence::COMMANDS),
    ("server", super::save::COMMANDS),
    ("server", super::observe::COMMANDS),
    ("server", super::test_controls::COMMANDS),
];

const MAX_NAME_BYTES: usize = 32;

struct Table {
    rows: Vec<Command>,
    by_name: HashMap<&'static [u8], usize>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table { rows: Vec::new(), by_name: HashMap::default() };
    for &(group, commands) in FAMILIES {
        for command in commands {
            let mut row = *command;
            (row.index, row.group) = (table.rows.len(), group);
            if let Some((parent, _)) = row.name.split_once('|') {
                row.is_subcommand = true;
                table.rows[table.by_name[parent.as_bytes()]].has_subcommands = true;
            }
            let is_fixed = |begin, extent| {
                matches!((begin, extent), (KeysBegin::Index(_), KeysExtent::Range { .. }))
            };
            if !row.key_specs.iter().all(|keys| is_fixed(keys.begin, keys.extent)) {
                row = row.flags(&[Flag::MovableKeys]);
            }
            let twin = table.by_name.insert(row.name.as_bytes(), row.index);
            assert!(twin.is_none(), "{} is in the table twice", row.name);
            table.rows.push(row);
        }
    }
    table
});

/// Every row, subcommands included, in the order of their indexes.
pub fn all() -> &'static [Command] {
    &TABLE.rows
}

pub fn top_level() -> impl Iterator<Item = &'static Command> + Clone {
    all().iter().filter(|row| !row.is_subcommand)
}

pub fn subcommands_of(parent: &str) -> impl Iterator<Item = &'static Command> + Clone {
    all().iter().filter(move |row| row.name.split_once('|').is_some_and(|(of, _)| of == parent))
}

/// By a name such as `xadd` or `XGROUP|CREATE`.
pub fn by_name(name: &[u8]) -> Option<&'static Command> {
    find(&[name])
}

#[inline]
fn find(parts: &[&[u8]]) -> Option<&'static Command> {
    let (mut name, mut length) = ([0; MAX_NAME_BYTES], 0);
    for part in parts {
        name.get_mut(length..length + part.len())?.copy_from_slice(part);
        length += part.len();
    }
    name.make_ascii_lowercase();
    TABLE.by_name.get(&name[..length]).map(|&index| &TABLE.rows[index])
}

/// The row for a request of one word or more, whatever its arity.
#[inline]
pub fn lookup(argv: &[&[u8]]) -> Result<&'static Command, CommandError> {
    let command = by_name(argv[0]).filter(|command| !command.is_subcommand);
    let command = command.ok_or_else(|| unknown_command(argv))?;
    match argv.get(1) {
        Some(child) if command.has_subcommands => {
            find(&[argv[0], b"|", child]).ok_or_else(|| unknown_subcommand(argv[0], child))
        }
        _ => Ok(command),
    }
}

#[cold]
fn unknown_command(argv: &[&[u8]]) -> CommandError {
    let mut quoted = Vec::new();
    for word in &argv[1..] {
        let Some(room @ 1..) = 128_usize.checked_sub(quoted.len()) else { break };
        quoted.extend([b"'", excerpt(word, room), b"' "].concat());
    }
    let link: &[u8] = if quoted.is_empty() { b"'" } else { b"', with args beginning with: " };
    CommandError::from_parts(&[b"ERR unknown command '", excerpt(argv[0], 128), link, &quoted])
}

#[cold]
fn unknown_subcommand(parent: &[u8], child: &[u8]) -> CommandError {
    CommandError::from_parts(&[
        b"ERR unknown subcommand '",
        excerpt(child, 128),
        b"'. Try ",
        &parent.to_ascii_uppercase(),
        b" HELP.",
    ])
}
