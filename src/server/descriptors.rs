//! Fits `maxclients` and the process's limit on open files to each other.

use rustix::process::{Resource, getrlimit, setrlimit};

use super::ServerError;
use crate::base::limits::MAX_HTTP_CONNECTIONS;
use crate::config::{Config, Port};

/// Kept from clients, so that they cannot starve the log and the snapshots of files.
const RESERVED: u64 = 32;

/// For the links between nodes, their handshakes and the Raft log.
const RESERVED_FOR_RAFT: u64 = 160;

pub fn fit_limit(config: &mut Config) -> Result<(), ServerError> {
    let for_http = if config.http_port == Port::Off { 0 } else { MAX_HTTP_CONNECTIONS as u64 };
    // A follower has a second connection for each client, to the leader.
    let (for_raft, per_client) =
        if config.is_replicated() { (RESERVED_FOR_RAFT, 2) } else { (0, 1) };
    let (reserved, maxclients) = (RESERVED + for_http + for_raft, &mut config.maxclients);
    let (mut limit, wanted) =
        (getrlimit(Resource::Nofile), *maxclients as u64 * per_client + reserved);
    if limit.current.is_none_or(|current| current >= wanted) {
        return Ok(());
    }
    let granted = wanted.min(limit.maximum.unwrap_or(wanted));
    if granted < reserved + per_client {
        return Err(ServerError(format!(
            "a limit of {granted} open files is too low: raise ulimit -n"
        )));
    }
    limit.current = Some(granted);
    setrlimit(Resource::Nofile, limit).map_err(|error| {
        ServerError(format!(
            "cannot raise the limit on open files to {granted}: {error}; lower maxclients"
        ))
    })?;
    if granted < wanted {
        *maxclients = ((granted - reserved) / per_client) as usize;
        tracing::warn!("maxclients is lowered to {maxclients}, since ulimit -n is {granted}");
    }
    Ok(())
}
