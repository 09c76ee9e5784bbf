//! The hash commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];

/// Removes the fields that have expired.
pub fn ring_alarm(_cx: &mut Context, _key: &[u8]) {}
