//! Fits `maxclients` and the process's limit on open files to each other.

use rustix::process::{Resource, getrlimit, setrlimit};

use super::ServerError;

/// Kept from clients, so that they cannot starve the log and the snapshots of files.
const RESERVED: u64 = 32;

pub fn make_room(maxclients: &mut usize) -> Result<(), ServerError> {
    let (mut limit, wanted) = (getrlimit(Resource::Nofile), *maxclients as u64 + RESERVED);
    if limit.current.is_none_or(|current| current >= wanted) {
        return Ok(());
    }
    let granted = wanted.min(limit.maximum.unwrap_or(wanted));
    if granted <= RESERVED {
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
        *maxclients = (granted - RESERVED) as usize;
        tracing::warn!("maxclients is lowered to {maxclients}, since ulimit -n is {granted}");
    }
    Ok(())
}
