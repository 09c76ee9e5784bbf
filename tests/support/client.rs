//! A blocking client.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::{PATIENCE, Reply, wait_until};

pub struct Client {
    input: BufReader<TcpStream>,
}

/// Appends a framed request.
pub fn encode(out: &mut Vec<u8>, words: &[impl AsRef<[u8]>]) {
    write!(out, "*{}\r\n", words.len()).unwrap();
    for word in words {
        write!(out, "${}\r\n", word.as_ref().len()).unwrap();
        out.extend_from_slice(word.as_ref());
        out.extend_from_slice(b"\r\n");
    }
}

impl Client {
    #[track_caller]
    pub fn connect(address: SocketAddr) -> Self {
        Self::try_connect(address, PATIENCE).expect("the server accepts connections")
    }

    /// `patience` limits each read and write too.
    pub fn try_connect(address: SocketAddr, patience: Duration) -> io::Result<Self> {
        let socket = TcpStream::connect_timeout(&address, patience)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
        Ok(Self { input: BufReader::new(socket) })
    }

    pub fn resp3(mut self) -> Self {
        assert_eq!(self.call("HELLO 3").field("proto").integer(), 3);
        self
    }

    pub fn socket(&self) -> &TcpStream {
        self.input.get_ref()
    }

    /// `command` is quoted as in a shell.
    #[track_caller]
    pub fn call(&mut self, command: &str) -> Reply {
        self.send(command);
        self.read()
    }

    #[track_caller]
    pub fn call_args(&mut self, words: &[impl AsRef<[u8]>]) -> Reply {
        self.send_args(words);
        self.read()
    }

    /// Runs commands, one a line, none of which may fail.
    #[track_caller]
    pub fn run(&mut self, commands: &str) {
        for command in commands.lines().filter(|line| !line.trim().is_empty()) {
            let reply = self.call(command);
            assert!(!reply.is_error(), "{command} gave {reply}");
        }
    }

    #[track_caller]
    pub fn send(&mut self, command: &str) {
        self.send_args(&shlex::split(command).expect("quotes are balanced"));
    }

    #[track_caller]
    pub fn send_args(&mut self, words: &[impl AsRef<[u8]>]) {
        let mut request = Vec::new();
        encode(&mut request, words);
        self.send_raw(&request);
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.socket().write_all(bytes).expect("the server reads");
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().expect("the server replies")
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.input)
    }

    /// Waits for the server to hang up, and returns what it sent first.
    #[track_caller]
    pub fn read_until_closed(&mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.input.read_to_end(&mut rest) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset, "the server hangs up");
        }
        String::from_utf8_lossy(&rest).into_owned()
    }

    /// One field of `INFO everything`.
    #[track_caller]
    pub fn info(&mut self, name: &str) -> String {
        let info = self.call("INFO everything").text();
        let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("INFO has no {name}")).to_owned()
    }

    #[track_caller]
    pub fn info_number(&mut self, name: &str) -> u64 {
        self.info(name).parse().expect("a number")
    }

    #[track_caller]
    pub fn wait_for_blocked(&mut self, clients: u64) {
        wait_until("the clients block", || self.info_number("blocked_clients") == clients);
    }

    pub fn history_info(&mut self) -> String {
        self.call("INFO history").text()
    }

    /// Waits until all that can be packed is in frames and, with a data folder, in segments. Redis
    /// has no such section, and so is never waited for.
    #[track_caller]
    pub fn wait_for_packing(&mut self) {
        let (start, mut pause) = (Instant::now(), Duration::from_micros(50));
        while self.history_info().contains("history_packing_in_progress:1") {
            assert!(start.elapsed() < PATIENCE, "gave up waiting until the entries are packed");
            std::thread::sleep(pause);
            // The benchmark counts the CPU that the asking costs.
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }
}
