//! Going into the background, and telling whoever started us that we are ready.
//!
//! A daemon is this program run again. The parent reads its standard error, so a failed start
//! still gives a message and a status, and a successful one returns only once it listens.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use socket2::{Domain, SockAddr, Socket, Type};

use crate::config::{Config, Supervisor};

/// Set in the daemon's environment.
const DAEMON_VARIABLE: &str = "XRILL_IS_DAEMON";

/// What the daemon writes to its parent once it is ready.
const READY: &str = "ready\n";

/// As in Redis, a server that systemd waits for stays in the foreground: systemd follows the
/// process that it started.
pub fn is_wanted(config: &Config) -> bool {
    let is_supervised =
        !matches!(config.supervised, Supervisor::No) && std::env::var_os("NOTIFY_SOCKET").is_some();
    config.daemonize && !is_supervised
}

pub fn is_daemon() -> bool {
    std::env::var_os(DAEMON_VARIABLE).is_some()
}

pub fn spawn(args: &[OsString], input: &[u8]) -> Result<(), String> {
    let output = start(args, input).map_err(|error| format!("cannot daemonize: {error}"))?;
    match output.trim_start_matches("xrill: ").trim_end() {
        _ if output.ends_with(READY) => Ok(()),
        "" => Err("the daemon ended before it was ready".to_owned()),
        problem => Err(problem.to_owned()),
    }
}

/// Returns what the daemon wrote before it closed its standard error.
fn start(args: &[OsString], input: &[u8]) -> io::Result<String> {
    let (mut output, to_parent) = io::pipe()?;
    let mut daemon = Command::new(std::env::current_exe()?)
        .args(args)
        .env(DAEMON_VARIABLE, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(to_parent)
        .spawn()?;
    daemon.stdin.take().map_or(Ok(()), |mut pipe| pipe.write_all(input))?;
    let mut text = String::new();
    output.read_to_string(&mut text).map(|_| text)
}

pub fn announce_ready(config: &Config) {
    if let Err(error) = notify_systemd(config.supervised) {
        tracing::warn!("Cannot tell systemd that the server is ready: {error}");
    }
    if is_wanted(config)
        && let Err(error) = detach(config)
    {
        tracing::warn!("Cannot leave the parent process: {error}");
    }
}

fn notify_systemd(supervisor: Supervisor) -> io::Result<()> {
    match (supervisor, std::env::var_os("NOTIFY_SOCKET")) {
        (Supervisor::No, _) | (Supervisor::Auto, None) => Ok(()),
        (Supervisor::Systemd, None) => Err(io::Error::other("NOTIFY_SOCKET is not set")),
        (_, Some(socket)) => {
            let address = notify_address(&socket)?;
            Socket::new(Domain::UNIX, Type::DGRAM, None)?.send_to(b"READY=1\n", &address).map(drop)
        }
    }
}

/// A leading `@` stands for the zero byte that begins an abstract address.
fn notify_address(socket: &OsStr) -> io::Result<SockAddr> {
    match socket.as_bytes() {
        [b'@', name @ ..] => SockAddr::unix(OsStr::from_bytes(&[b"\0", name].concat())),
        _ => SockAddr::unix(socket),
    }
}

fn detach(config: &Config) -> io::Result<()> {
    let session = rustix::process::setsid();
    let _ = io::stderr().write_all(READY.as_bytes());
    // A panic's message then reaches the log file.
    let target = config.logfile.clone().unwrap_or_else(|| "/dev/null".into());
    rustix::stdio::dup2_stderr(File::options().append(true).open(target)?)?;
    Ok(session.map(drop)?)
}
