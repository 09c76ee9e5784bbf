//! A server inside the calling process, for tests.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use crate::config::Config;
use crate::server::{self, ServerError, Stop};

/// A server on a thread of its own and a free loopback port. Dropping it stops the server.
///
/// ```
/// use std::io::{Read, Write};
///
/// let server = xrill::Server::start()?;
///
/// let mut connection = std::net::TcpStream::connect(server.address())?;
/// connection.write_all(b"PING\r\n")?;
/// let mut reply = [0; 7];
/// connection.read_exact(&mut reply)?;
/// assert_eq!(&reply, b"+PONG\r\n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    running: Option<Running>,
}

#[derive(Debug)]
struct Running {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<(), ServerError>>,
}

impl Running {
    fn stop(self) -> io::Result<()> {
        drop(self.stop);
        let outcome = self.thread.join().map_err(|_| io::Error::other("the server panicked"))?;
        outcome.map_err(io::Error::other)
    }
}

impl Server {
    /// Starts an empty server that keeps its data in memory.
    pub fn start() -> io::Result<Self> {
        Self::start_with::<&str>([])
    }

    /// Starts a server with the `xrill` program's flags, such as `["--test-controls", "yes"]`.
    pub fn start_with<Flag: Into<OsString>>(
        flags: impl IntoIterator<Item = Flag>,
    ) -> io::Result<Self> {
        let mut flags: Vec<OsString> = flags.into_iter().map(Into::into).collect();
        if !flags.iter().any(|flag| flag == "--port") {
            flags.extend(["--port".into(), "auto".into()]);
        }
        let config = Config::from_args(flags).map_err(io::Error::other)?;
        let (stop, stopped) = oneshot::channel();
        let (ready, address) = mpsc::channel();
        let thread = thread::Builder::new().name("xrill".to_owned()).spawn(move || {
            server::run(config, Stop::OnHandle(stopped), move |address| {
                ready.send(address).unwrap_or(())
            })
        })?;
        let running = Running { stop, thread };
        match address.recv() {
            Ok(Some(address)) => Ok(Self { address, running: Some(running) }),
            _ => running.stop().and(Err(io::Error::other("an embedded server needs a TCP port"))),
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.running.take().map(Running::stop) {
            tracing::error!("{error}");
        }
    }
}
