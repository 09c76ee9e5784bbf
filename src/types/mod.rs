//! Strings, hashes, lists, sets and sorted sets.
