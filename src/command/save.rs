//! The commands that write Redis's RDB files.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];

/// The `rdb_*` fields of `INFO persistence`.
pub fn info(_cx: &mut Context, _out: &mut super::info::Fields) {}
