//! Scripts and functions.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];
