//! Options from flags and files.
