//! A server in a child process, on a free port and in a folder of its own.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Client, packed, wait_until};

pub(super) const READY: &str = "Ready to accept connections tcp";

/// A running server, which is killed on drop.
pub struct Process {
    child: Child,
    pub address: SocketAddr,
    log: Arc<Mutex<String>>,
    folder: TempDir,
}

/// A program from the folder that `REDIS_BIN` or `VALKEY_BIN` names.
pub fn peer_program(variable: &str, name: &str) -> PathBuf {
    let folder = std::env::var_os(variable);
    Path::new(&folder.unwrap_or_else(|| panic!("set {variable} to the folder of {name}")))
        .join(name)
}

/// This build, unless `XRILL_PROGRAM` names another.
pub fn xrill_program() -> PathBuf {
    std::env::var_os("XRILL_PROGRAM").unwrap_or(Process::XRILL.into()).into()
}

impl Process {
    pub const XRILL: &str = env!("CARGO_BIN_EXE_xrill");

    #[track_caller]
    pub fn xrill(flags: &[&str]) -> Self {
        Self::start(Command::new(Self::XRILL).args(flags).args(["--port", "auto"]), None)
    }

    /// It packs at once, into its working directory unless `flags` name another.
    #[track_caller]
    pub fn packing_xrill(flags: &[&str]) -> Self {
        Self::xrill(&[&["--dir", ".", "--appendfsync", "no"], packed::FLAGS, flags].concat())
    }

    /// Under a shell's `ulimit`, such as `-n 64`.
    #[track_caller]
    pub fn xrill_limited(limit: &str, flags: &[&str]) -> Self {
        let script = format!("ulimit {limit} && exec \"$0\" \"$@\" --port auto");
        Self::start(Command::new("bash").args(["-c", &script, Self::XRILL]).args(flags), None)
    }

    #[track_caller]
    pub fn redis(flags: &[&str]) -> Self {
        Self::peer(&peer_program("REDIS_BIN", "redis-server"), flags)
    }

    #[track_caller]
    pub fn valkey(flags: &[&str]) -> Self {
        Self::peer(&peer_program("VALKEY_BIN", "valkey-server"), flags)
    }

    #[track_caller]
    pub fn peer(program: &Path, flags: &[&str]) -> Self {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
        let port = address.port().to_string();
        let fixed = ["--bind", "127.0.0.1", "--port", &port, "--save", ""];
        Self::start(Command::new(program).args(fixed).args(flags), Some(address))
    }

    /// Runs a server, and waits until it is ready. Without `address`, its log must give one.
    #[track_caller]
    pub fn start(command: &mut Command, address: Option<SocketAddr>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        command.current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.spawn().expect("the server can be run");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let log = Arc::new(Mutex::new(String::new()));
        let kept = Arc::clone(&log);
        let keep = move |line: &str| kept.lock().unwrap().extend([line, "\n"]);
        let Some(ready) =
            lines.by_ref().inspect(|line| keep(line)).find(|line| line.contains(READY))
        else {
            panic!("the server ended with {:?}:\n{}", child.wait(), log.lock().unwrap());
        };
        std::thread::spawn(move || lines.for_each(|line| keep(&line)));
        let address = address.unwrap_or_else(|| {
            let mut words = ready.split([' ', '"']);
            words.find_map(|word| word.parse().ok()).expect("the log gives an address")
        });
        Self { child, address, log, folder }
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The server's working directory.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The server's standard output so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text}"), || self.log().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the server ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Stops it with SIGTERM.
    #[track_caller]
    pub fn stop(mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
