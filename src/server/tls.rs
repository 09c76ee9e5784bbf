//! The TLS handshake with a client.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::service::Service;
use super::{ServerError, certificates};
use crate::client::Peer;
use crate::config::Config;

#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    handshake_timeout: Duration,
}

impl Tls {
    pub fn new(config: &Config) -> Result<Self, ServerError> {
        Ok(Self {
            acceptor: Arc::new(certificates::for_clients(config)?).into(),
            handshake_timeout: Duration::from_millis(config.tls_handshake_timeout),
        })
    }

    pub async fn serve(self, socket: TcpStream, peer: Peer, service: Service) {
        let handshake = timeout(self.handshake_timeout, self.acceptor.accept(socket)).await;
        match handshake.unwrap_or_else(|late| Err(late.into())) {
            Ok(mut stream) => {
                service.serve(&mut stream, peer).await;
                // The closing alert goes if it can go at once: the peer may have stopped reading.
                let _ = timeout(Duration::ZERO, stream.shutdown()).await;
            }
            Err(error) => tracing::debug!("No TLS handshake with {}: {error}", peer.address),
        }
    }
}
