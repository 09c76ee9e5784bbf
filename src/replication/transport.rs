//! How bytes travel between nodes. The simulation has a network of its own.

use std::io;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

/// Ends once the connection is made, and encrypted if it is to be.
pub type Connecting = BoxFuture<'static, io::Result<Box<dyn Socket>>>;

pub trait Transport: Send + Sync {
    /// Looks the name up anew each time. The caller sets the time limit.
    fn connect(&self, address: &str) -> Connecting;

    /// Each connection to the Raft port, with the host that it comes from. Called once, on the
    /// thread that is to serve them.
    fn listen(&self) -> io::Result<BoxStream<'static, (String, Connecting)>>;
}
