//! TLS: the server's identity, the check of clients' certificates, and the handshake.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::{self, RootCertStore, ServerConfig, SupportedProtocolVersion, version};

use super::{ServerError, Shared, connection};
use crate::client::Peer;
use crate::config::{ClientCertificates, Config};

#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    handshake_timeout: Duration,
}

impl Tls {
    pub fn new(config: &Config) -> Result<Self, ServerError> {
        let cert_file = required("tls-cert-file", &config.tls_cert_file)?;
        let chain = certificates("tls-cert-file", cert_file)?;
        let key_file = required("tls-key-file", &config.tls_key_file)?;
        let key =
            PrivateKeyDer::from_pem_file(key_file).map_err(unusable("tls-key-file", key_file))?;
        let server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&versions(config)?)
            .map_err(|error| ServerError(format!("tls-protocols: {error}")))?
            .with_client_cert_verifier(client_verifier(config)?)
            .with_single_cert(chain, key)
            .map_err(|error| match error {
                rustls::Error::InvalidCertificate(cause) => {
                    let problem = format!("it is not a valid X.509 version 3 certificate: {cause}");
                    unusable("tls-cert-file", cert_file)(problem)
                }
                error => unusable("tls-key-file", key_file)(error),
            })?;
        Ok(Self {
            acceptor: Arc::new(server).into(),
            handshake_timeout: Duration::from_millis(config.tls_handshake_timeout),
        })
    }

    pub async fn serve(self, socket: TcpStream, peer: Peer, shared: Rc<Shared>) {
        let handshake = timeout(self.handshake_timeout, self.acceptor.accept(socket)).await;
        match handshake.unwrap_or_else(|late| Err(late.into())) {
            Ok(mut stream) => {
                connection::serve(&mut stream, peer, shared).await;
                // The closing alert goes if it can go at once: the peer may have stopped reading.
                let _ = timeout(Duration::ZERO, stream.shutdown()).await;
            }
            Err(error) => tracing::debug!("No TLS handshake with {}: {error}", peer.address),
        }
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is a far smaller build")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn required<'a>(option: &str, path: &'a Option<PathBuf>) -> Result<&'a Path, ServerError> {
    path.as_deref().ok_or_else(|| ServerError(format!("tls-port needs {option}")))
}

fn unusable<Error: Display>(option: &str, path: &Path) -> impl Fn(Error) -> ServerError {
    move |error| ServerError(format!("{option}: cannot use {}: {error}", path.display()))
}

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, ServerError> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.map_err(unusable(option, path))?;
    if found.is_empty() {
        Err(unusable(option, path)("it holds no PEM certificate"))
    } else {
        Ok(found)
    }
}

fn client_verifier(config: &Config) -> Result<Arc<dyn ClientCertVerifier>, ServerError> {
    const OPTION: &str = "tls-ca-cert-file";
    if config.tls_auth_clients == ClientCertificates::No {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let path = required("tls-ca-cert-file, or tls-auth-clients no", &config.tls_ca_cert_file)?;
    let mut authorities = RootCertStore::empty();
    for certificate in certificates(OPTION, path)? {
        authorities.add(certificate).map_err(unusable(OPTION, path))?;
    }
    let mut verifier = WebPkiClientVerifier::builder_with_provider(authorities.into(), provider());
    if config.tls_auth_clients == ClientCertificates::Optional {
        verifier = verifier.allow_unauthenticated();
    }
    verifier.build().map_err(unusable(OPTION, path))
}

fn versions(config: &Config) -> Result<Vec<&'static SupportedProtocolVersion>, ServerError> {
    if config.tls_protocols.is_empty() {
        return Ok(rustls::DEFAULT_VERSIONS.to_vec());
    }
    let named = |name: &String| match &*name.to_ascii_lowercase() {
        "tlsv1.2" => Ok(&version::TLS12),
        "tlsv1.3" => Ok(&version::TLS13),
        _ => Err(ServerError(format!("tls-protocols: xrill has TLSv1.2 and TLSv1.3, not {name}"))),
    };
    config.tls_protocols.iter().map(named).collect()
}
