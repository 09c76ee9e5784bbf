//! Who serves a connection once it is accepted.

use std::rc::Rc;

use tokio::io::{AsyncRead, AsyncWrite};

use super::{Shared, connection};
use crate::client::{Peer, Via};
use crate::replication::Router;

#[derive(Clone)]
pub enum Service {
    Standalone(Rc<Shared>),
    Member(Rc<Router>),
    Sentinel(Rc<Shared>),
}

impl Service {
    pub async fn serve(self, socket: impl AsyncRead + AsyncWrite + Unpin, peer: Peer) {
        match self {
            Self::Standalone(shared) => connection::serve(socket, peer, shared).await,
            // Boxed, so that a standalone server's connections stay small.
            Self::Member(router) => Box::pin(router.serve(socket, peer)).await,
            Self::Sentinel(shared) => {
                connection::serve(socket, Peer { via: Via::SentinelPort, ..peer }, shared).await;
            }
        }
    }
}
