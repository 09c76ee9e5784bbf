//! Streams, their consumer groups and their policies.
