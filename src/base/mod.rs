//! What every layer builds on: time, limits, encoding and text.

pub mod budget;
pub mod codec;
// Only tests and fuzzers compare states so far.
#[cfg_attr(not(any(test, fuzzing)), allow(dead_code))]
pub mod digest;
pub mod effect;
pub mod glob;
pub mod host;
pub mod limits;
pub mod number;
pub mod time;
pub mod version;
pub mod words;
