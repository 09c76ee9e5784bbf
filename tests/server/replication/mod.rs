//! Replicated groups of real processes.
