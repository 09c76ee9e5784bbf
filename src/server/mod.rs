//! The I/O around the engine: sockets, clocks, signals and threads.

pub mod certificates;
pub mod connection;
mod descriptors;
mod export;
mod history;
mod import;
pub mod listen;
pub mod machine;
mod platform;
mod script_thread;
mod shared;
mod signals;
mod stopwatch;
mod storage;
mod tls;

use std::net::SocketAddr;
use std::rc::Rc;

use crate::config::{Config, Port};
use crate::engine::Engine;
use listen::Listeners;
pub use machine::measure_memory_with;
pub use platform::{Machine, Platform};
pub use shared::Shared;
pub use signals::Stop;
use signals::Stopper;

/// Why the server could not start, or could not stop cleanly, in words for its operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServerError(pub String);

impl ServerError {
    pub fn from_io(doing: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self(format!("cannot {doing}: {error}"))
    }
}

/// Serves on this thread until stopped. `on_ready` gets the first plain TCP address, if any.
pub fn run(
    config: Config,
    stop: Stop,
    on_ready: impl FnOnce(Option<SocketAddr>),
) -> Result<(), ServerError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build_local(Default::default())
        .map_err(ServerError::from_io("start the runtime"))?;
    runtime.block_on(serve(config, stop, on_ready))
}

async fn serve(
    mut config: Config,
    stop: Stop,
    on_ready: impl FnOnce(Option<SocketAddr>),
) -> Result<(), ServerError> {
    // An embedded server leaves its host's limits alone.
    if matches!(stop, Stop::OnSignal) {
        descriptors::fit_limit(&mut config.maxclients, config.http_port != Port::Off)?;
    }
    let stopper = Stopper::new(stop)?;
    let listeners = Listeners::bind(&config)?;
    let http_listeners = listen::bind_all(&config, config.http_port)?;
    let engine = Engine::new(config, machine::host(), machine::now()).map_err(ServerError)?;
    let shared = Rc::new(Shared::new(engine));
    let driver = storage::open(&shared)?;

    let stopped = stopper.finish_loading()?;
    let address = listeners.tcp_address();
    let (port, tls_port) = listeners.ports();
    shared.engine().set_ports(port, tls_port);
    tokio::task::spawn_local(Rc::clone(&shared).run_timers());
    let storing = tokio::task::spawn_local(storage::run(Rc::clone(&shared), driver));
    tokio::task::spawn_local(history::run(Rc::clone(&shared)));
    tokio::task::spawn_local(export::run(Rc::clone(&shared)));
    let _http = crate::web::start(http_listeners, &shared)?;
    listeners.start(&shared);
    on_ready(address);
    stopwatch::calibrate_in_background();

    tokio::select! {
        () = stopped => {}
        () = shared.shutdown.notified() => {}
    }
    tracing::info!("Shutting down");
    shared.engine().shut_down();
    shared.records.notify_one();
    let closed = storing.await.map_err(|error| ServerError(error.to_string()))?;
    // One more turn, so that replies already committed reach their sockets.
    shared.react();
    tokio::task::yield_now().await;
    closed
}
