//! Fits `maxclients` and the process's limit on open files to each other.

use rustix::process::{Resource, getrlimit, setrlimit};

use super::ServerError;
use crate::base::limits::MAX_HTTP_CONNECTIONS;

/// Kept from clients, so that they cannot starve the log and the snapshots of files.
const RESERVED: u64 = 32;

pub fn fit_limit(maxclients: &mut usize, serves_http: bool) -> Result<(), ServerError> {
    let reserved = RESERVED + if serves_http { MAX_HTTP_CONNECTIONS as u64 } else { 0 };
    let (mut limit, wanted) = (getrlimit(Resource::Nofile), *maxclients as u64 + reserved);
    if limit.current.is_none_or(|current| current >= wanted) {
        return Ok(());
    }
    let granted = wanted.min(limit.maximum.unwrap_or(wanted));
    if granted <= reserved {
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
        *maxclients = (granted - reserved) as usize;
        tracing::warn!("maxclients is lowered to {maxclients}, since ulimit -n is {granted}");
    }
    Ok(())
}
