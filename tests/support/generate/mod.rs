//! Seeded random commands over a few keys, some of them malformed. Each family has a `command`.
//! They need only `fastrand`, because the crash simulation inside the crate shares them.

mod dice;
pub mod keys;
pub mod stream;

pub use dice::{Dice, words};
