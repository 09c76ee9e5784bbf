//! The check that every request passes: from a connection, `EXEC`, a script or the end of a wait.

use crate::client::ClientId;
use crate::client::acl::{Access, Attempt, Reason, Selector, UserId};
use crate::command::client::describe;
use crate::command::prelude::*;

/// What a user may not do: the command itself, or its argument at an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Denial(Reason, usize);

impl Denial {
    fn object<'a>(self, command: &Command, argv: &[&'a [u8]]) -> &'a [u8] {
        if self.0 == Reason::Command { command.name.as_bytes() } else { argv[self.1] }
    }

    /// The full explanation, for an administrator, who may see what a denied user may not.
    pub(super) fn explain(self, username: &[u8], command: &Command, argv: &[&[u8]]) -> Vec<u8> {
        explain(self.0, username, self.object(command, argv))
    }
}

fn explain(reason: Reason, username: &[u8], object: &[u8]) -> Vec<u8> {
    let verb: &[u8] = if reason == Reason::Command { b"run" } else { b"access" };
    let noun = reason.name().as_bytes();
    [b"User ", username, b" has no permissions to ", verb, b" the '", object, b"' ", noun].concat()
}

/// Whether the caller may make this request. A denial goes into `ACL LOG`.
#[inline]
pub fn authorize(cx: &mut Context, command: &Command, argv: &[&[u8]]) -> Outcome {
    if cx.acl.user(cx.client().user).is_some_and(|user| user.root.allows_everything()) {
        return Ok(());
    }
    authorize_restricted(cx, command, argv)
}

fn authorize_restricted(cx: &mut Context, command: &Command, argv: &[&[u8]]) -> Outcome {
    if cx.caller() == ClientId::INTERNAL {
        return Ok(());
    }
    check(cx, cx.client().user, command, argv)
        .map_err(|denial| deny(cx, denial.0, denial.object(command, argv)))
}

/// Whether the caller may, by this command, write a key that is not among its arguments.
pub fn authorize_key(cx: &mut Context, command: &Command, key: &[u8]) -> Outcome {
    let allows = |selector: &Selector| {
        selector.allows_command(command.index, None) && selector.allows_key(key, Access::WRITE)
    };
    let is_allowed =
        cx.caller() == ClientId::INTERNAL || selectors(cx, cx.client().user).any(allows);
    if is_allowed { Ok(()) } else { Err(deny(cx, Reason::Key, key)) }
}

/// Whether the caller may make a request that goes on to read keys of its own choosing.
pub fn may_read_any_key(cx: &Context, command: &Command, argv: &[&[u8]]) -> bool {
    let allows = |selector: &Selector| {
        selector.allows_reading_any_key() && check_selector(selector, command, argv).is_ok()
    };
    cx.caller() == ClientId::INTERNAL || selectors(cx, cx.client().user).any(allows)
}

/// Whether a user may make a request of the right arity. Nothing is logged.
pub fn permits(cx: &Context, user: UserId, command: &Command, argv: &[&[u8]]) -> bool {
    check(cx, user, command, argv).is_ok()
}

/// None for a deleted user.
pub(super) fn selectors(cx: &Context, user: UserId) -> impl Iterator<Item = &Selector> {
    cx.acl.user(user).into_iter().flat_map(|user| user.all_selectors())
}

/// If no selector allows the request, returns the denial of the one that came closest to allowing
/// it.
pub(super) fn check(
    cx: &Context,
    user: UserId,
    command: &Command,
    argv: &[&[u8]],
) -> Result<(), Denial> {
    let mut nearest = Denial(Reason::Command, 0);
    for selector in selectors(cx, user) {
        match check_selector(selector, command, argv) {
            Ok(()) => return Ok(()),
            Err(denial) => nearest = nearest.max(denial),
        }
    }
    Err(nearest)
}

fn check_selector(selector: &Selector, command: &Command, argv: &[&[u8]]) -> Result<(), Denial> {
    if !command.has(NoAuth) && !selector.allows_command(command.index, argv.get(1).copied()) {
        return Err(Denial(Reason::Command, 0));
    }
    // If the keys cannot be determined, the command itself rejects the request.
    for (index, spec) in command.find_keys(argv).unwrap_or_default() {
        if !selector.allows_key(argv[index], access_needed(&spec)) {
            return Err(Denial(Reason::Key, index));
        }
    }
    let (mut channels, are_patterns) = match command.name {
        "publish" | "spublish" => (1..2, false),
        "subscribe" | "ssubscribe" => (1..argv.len(), false),
        "psubscribe" => (1..argv.len(), true),
        _ => return Ok(()),
    };
    let denied = channels.find(|&index| !selector.allows_channel(argv[index], are_patterns));
    denied.map_or(Ok(()), |index| Err(Denial(Reason::Channel, index)))
}

fn access_needed(spec: &Keys) -> Access {
    let mut access = Access::empty();
    access.set(Access::READ, spec.has(crate::context::spec::KeyFlag::Access));
    access.set(Access::WRITE, spec.has(Insert) || spec.has(Update) || spec.has(Delete));
    access
}

#[cold]
fn deny(cx: &mut Context, reason: Reason, object: &[u8]) -> CommandError {
    let username = cx.acl.name(cx.client().user).to_vec();
    record(cx, reason, object, &username, describe(cx, cx.caller()));
    if cx.in_transaction && !cx.in_script {
        let what: &[u8] = match reason {
            Reason::Key => b"touch the specified keys",
            Reason::Channel => b"access one of the channels used as arguments",
            _ => b"execute the command or subcommand",
        };
        let start =
            b"NOPERM ACLs rules changed between the moment the transaction was accumulated \
            and the EXEC call. This command is no longer allowed for the following reason: no \
            permission to ";
        return CommandError::from_parts(&[start, what]);
    }
    let message = match reason {
        Reason::Command => explain(reason, &username, object),
        _ => format!("No permissions to access a {}", reason.name()).into_bytes(),
    };
    let start: &[u8] = if cx.in_script { b"ERR ACL failure in script: " } else { b"NOPERM " };
    CommandError::from_parts(&[start, &message])
}

fn record(cx: &mut Context, reason: Reason, object: &[u8], username: &[u8], client_info: String) {
    let is_multi = cx.in_transaction || cx.client().transaction.is_some();
    let context = match (cx.in_script, is_multi) {
        (true, _) => "lua",
        (_, true) => "multi",
        _ => "toplevel",
    };
    cx.stats.totals.access_denied[reason as usize] += 1;
    let attempt = Attempt::new(reason, context, object, username);
    cx.acl.log.record(attempt, client_info, cx.db.now(), cx.config.acllog_max_len);
}

/// Makes the caller this user, for `AUTH` and `HELLO`.
pub fn log_in(cx: &mut Context, name: &[u8], password: &[u8]) -> Outcome {
    let Some(user) = cx.acl.authenticate(name, password) else {
        let command = cx.client().last_command.unwrap_or_default().to_ascii_uppercase();
        record(cx, Reason::Auth, command.as_bytes(), name, describe(cx, cx.caller()));
        return Err(CommandError::fixed(
            "WRONGPASS invalid username-password pair or user is disabled.",
        ));
    };
    let client = cx.client_mut();
    (client.user, client.authenticated) = (user, true);
    Ok(())
}

/// Logs a failed login that did not come from a command, such as the dashboard's.
pub fn log_failed_login(cx: &mut Context, name: &[u8], client_info: String) {
    record(cx, Reason::Auth, b"AUTH", name, client_info);
}
