//! The commands about the log and its snapshots.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];

/// The log's fields of `INFO persistence`.
pub fn info(_cx: &mut Context, _out: &mut super::info::Fields) {}
