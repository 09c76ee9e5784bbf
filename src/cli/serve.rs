//! Runs the server as a process: its folder, log, limits and process ID file.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{daemon, logging};
use crate::base::version::{REDIS_VERSION, XRILL_VERSION};
use crate::config::Config;
use crate::server::{self, Stop};
use crate::storage::sync_parent;

pub fn run(args: Vec<OsString>) -> Result<(), String> {
    let mut input = Recorded(Vec::new());
    let config = Config::from_args_and_input(&args, &mut input);
    let mut config = config.map_err(|error| error.to_string())?;
    if daemon::is_wanted(&config) && !daemon::is_daemon() {
        return daemon::spawn(&args, &input.0);
    }
    create_folder(&config.dir)?;
    logging::start(&mut config)?;
    tracing::info!("xrill {XRILL_VERSION}, answering as Redis {REDIS_VERSION}");
    if let names @ [_, ..] = &config.without_effect()[..] {
        tracing::info!("These options have no effect in xrill: {}", names.join(", "));
    }
    raise_descriptor_limit();

    let mut written_pidfile = None;
    let outcome = server::run(config.clone(), Stop::OnSignal, |_| {
        // Not sooner, or a second server that fails to start would take the first one's file.
        written_pidfile = config.pidfile.as_ref().filter(|path| write_pidfile(path));
        daemon::announce_ready(&config);
    });
    if let Some(path) = written_pidfile {
        let _ = std::fs::remove_file(path);
    }
    if let (Err(error), Some(_)) = (&outcome, &config.logfile) {
        tracing::error!("{error}");
    }
    outcome.map_err(|error| error.0)
}

/// Standard input, with a copy of what was read, to pass on to a daemon.
struct Recorded(Vec<u8>);

impl Read for Recorded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::stdin().read(buffer).inspect(|length| self.0.extend(&buffer[..*length]))
    }
}

/// Parents are not created: a missing one is more likely a typo, or a disk not mounted.
fn create_folder(dir: &Path) -> Result<(), String> {
    if dir.is_dir() {
        return Ok(());
    }
    std::fs::create_dir(dir)
        .and_then(|()| sync_parent(dir))
        .map_err(|error| format!("dir: cannot create {}: {error}", dir.display()))
}

/// The stock redis.conf names a file that only root can write, so a failure does not stop us.
fn write_pidfile(path: &Path) -> bool {
    std::fs::write(path, format!("{}\n", std::process::id()))
        .inspect_err(|error| tracing::warn!("Cannot write the pidfile {}: {error}", path.display()))
        .is_ok()
}

/// Raises it to the hard limit, since `maxclients` can be raised later. Where a system does not grant
/// that, the server asks for what it needs now.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
