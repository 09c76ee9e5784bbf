//! One node of a group. Its ports, folder and log outlast its process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use socket2::{Domain, Socket, Type};

use super::http::{self, Response};
use super::process::READY;
use super::{Client, wait_until, xrill_program};

/// A socket that is bound but does not listen. Linux gives its port to nobody who asks for a free
/// one, and yet lets a server listen there.
pub struct ReservedPort {
    pub address: SocketAddr,
    _socket: Socket,
}

impl ReservedPort {
    pub fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        socket.set_reuse_address(true).unwrap();
        Self { address: socket.local_addr().unwrap().as_socket().unwrap(), _socket: socket }
    }
}

/// Its process is killed on drop.
pub struct Node {
    /// The client port.
    pub address: SocketAddr,
    pub sentinel_address: SocketAddr,
    pub http_address: SocketAddr,
    pub raft_port: SocketAddr,
    /// Its `raft-address`: the Raft port, or a relay to it.
    pub raft_address: String,
    pub peers: Vec<String>,
    /// For the next start. They win over the harness's own.
    pub flags: Vec<String>,
    home: PathBuf,
    child: Option<Child>,
    is_paused: bool,
    /// Where the last start's part of the log begins.
    log_start: usize,
    _ports: [ReservedPort; 4],
}

impl Node {
    pub(super) fn new(home: PathBuf, flags: Vec<String>) -> Self {
        fs::create_dir_all(home.join("data")).unwrap();
        File::create(home.join("log")).unwrap();
        let ports = [(); 4].map(|()| ReservedPort::new());
        Self {
            address: ports[0].address,
            sentinel_address: ports[1].address,
            http_address: ports[2].address,
            raft_port: ports[3].address,
            raft_address: ports[3].address.to_string(),
            peers: Vec::new(),
            flags,
            home,
            child: None,
            is_paused: false,
            log_start: 0,
            _ports: ports,
        }
    }

    pub fn add_flags(&mut self, flags: &[&str]) {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
    }

    /// Its data folder.
    pub fn dir(&self) -> PathBuf {
        self.home.join("data")
    }

    /// The folder around the data folder, for a test's own files.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Runs the program, and does not wait for it.
    pub fn spawn(&mut self) {
        assert!(self.child.is_none(), "the node is running");
        self.log_start = self.whole_log().len();
        let log = File::options().append(true).open(self.home.join("log")).unwrap();
        let mut command = Command::new(xrill_program());
        command.args(["--bind", "127.0.0.1", "--dir"]).arg(self.dir());
        for (option, address) in [
            ("--port", self.address),
            ("--sentinel-port", self.sentinel_address),
            ("--http-port", self.http_address),
            ("--raft-port", self.raft_port),
        ] {
            command.args([option, &address.port().to_string()]);
        }
        command.args(["--raft-address", &self.raft_address, "--raft-peers"]).args(&self.peers);
        command.args(&self.flags).current_dir(&self.home).stdin(Stdio::null());
        command.stdout(log.try_clone().unwrap()).stderr(log);
        self.child = Some(command.spawn().expect("the server can be run"));
    }

    /// Runs the program, and waits until its ports are open. It may not belong to a group yet.
    #[track_caller]
    pub fn start(&mut self) {
        self.spawn();
        self.wait_for_log(READY);
    }

    /// Runs the program, which must stop by itself with a message that holds all of `words`.
    #[track_caller]
    pub fn assert_refused(&mut self, words: &[&str]) {
        self.spawn();
        let (status, log) = (self.wait(), self.log());
        let is_said = log.lines().any(|line| words.iter().all(|word| line.contains(word)));
        assert!(status.code() == Some(1) && is_said, "{status}, and not {words:?}:\n{log}");
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
        self.is_paused = false;
    }

    /// With SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// With SIGSTOP, and waits until it has stopped.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(self.pid()), options).unwrap();
        self.is_paused = true;
    }

    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
        self.is_paused = false;
    }

    /// Kills it and starts it again.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    /// Kills it and empties its data folder.
    pub fn wipe(&mut self) {
        self.kill();
        fs::remove_dir_all(self.dir()).unwrap();
        fs::create_dir(self.dir()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the node ends", || self.has_ended());
        self.child.take().unwrap().wait().unwrap()
    }

    /// Whether the process has ended, and nobody has waited for it or killed it.
    pub fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.child.is_some() && waitid(WaitId::Pid(self.pid()), options).unwrap().is_some()
    }

    pub fn has_process(&self) -> bool {
        self.child.is_some()
    }

    /// Whether it has been started, and not paused or ended by the test.
    pub fn is_running(&self) -> bool {
        self.child.is_some() && !self.is_paused
    }

    #[track_caller]
    pub fn id(&self) -> u32 {
        self.child.as_ref().expect("the node has been started").id()
    }

    fn pid(&self) -> Pid {
        Pid::from_child(self.child.as_ref().expect("the node has been started"))
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }

    /// A client of the sentinel port, which speaks for this node alone.
    #[track_caller]
    pub fn sentinel(&self) -> Client {
        Client::connect(self.sentinel_address)
    }

    pub fn get(&self, target: &str) -> Response {
        http::request(self.http_address, "GET", target, &[], "")
    }

    /// What it has printed since its last start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&self.whole_log().as_bytes()[self.log_start..]).into_owned()
    }

    pub fn whole_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.home.join("log")).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text}"), || {
            let has_ended = self.has_ended();
            let is_said = self.log().contains(text);
            assert!(is_said || !has_ended, "the node ended without saying {text}");
            is_said
        });
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
