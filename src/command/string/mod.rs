//! The string commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];
