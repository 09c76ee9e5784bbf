//! `DUMP` and `RESTORE`.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];
