//! The effect log, snapshots and recovery.
