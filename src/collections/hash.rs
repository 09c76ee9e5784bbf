//! The hasher of every table and map.
//!
//! A server seeds it at random, so that clients cannot choose keys that collide. Unit tests and
//! fuzzers use a fixed seed, so that a failing run can be repeated in another process.

#[cfg(not(any(test, fuzzing)))]
pub type Hasher = foldhash::quality::RandomState;
#[cfg(any(test, fuzzing))]
pub type Hasher = foldhash::quality::FixedState;

pub type HashMap<K, V> = std::collections::HashMap<K, V, Hasher>;
pub type HashSet<K> = std::collections::HashSet<K, Hasher>;
