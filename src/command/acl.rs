//! `ACL`, and the checks that every command passes.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];

/// Whether the caller may make this request.
#[inline]
pub fn authorize(_cx: &mut Context, _command: &Command, _argv: &[&[u8]]) -> Outcome {
    Ok(())
}

/// Makes the caller this user, for `AUTH` and `HELLO`.
pub fn log_in(cx: &mut Context, name: &[u8], password: &[u8]) -> Outcome {
    let user = cx.acl.authenticate(name, password).ok_or(CommandError::fixed(
        "WRONGPASS invalid username-password pair or user is disabled.",
    ))?;
    let client = cx.client_mut();
    (client.user, client.authenticated) = (user, true);
    Ok(())
}
