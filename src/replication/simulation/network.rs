//! The hosts, what they listen on, and the state of the links between them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use futures_util::stream::{BoxStream, poll_fn};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::scheduler::sleep;
use super::socket::{Route, Socket, Wire};
use crate::replication::transport::{Connecting, Transport};

pub type Host = usize;

/// The clients' machine. Its links are never cut, so it also reaches a leader that is cut off.
pub const CLIENTS: Host = 99;

pub const RAFT_PORT: u16 = 7379;
pub const CLIENT_PORT: u16 = 6379;

/// The longest wait before what was lost is sent again.
const RETRY_DELAY: u64 = 200;

pub fn address(host: Host) -> String {
    format!("n{host}:{RAFT_PORT}")
}

pub fn host_at(address: &str) -> Host {
    let number = address.strip_prefix('n').and_then(|rest| rest.split(':').next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no node has the address {address}"))
}

/// Each pair is a host and another that it sends to.
#[derive(Default)]
pub struct Links {
    /// Nothing gets through in that direction.
    pub cut: BTreeSet<(Host, Host)>,
    /// Nothing gets through on the connections that the first has dialled.
    pub barred: BTreeSet<(Host, Host)>,
    pub extra_delay: BTreeMap<(Host, Host), u64>,
}

#[derive(Default)]
struct State {
    links: Links,
    powered_off: BTreeSet<Host>,
    listeners: BTreeMap<(Host, u16), UnboundedSender<(Host, Socket)>>,
    wires: Vec<Weak<Mutex<Wire>>>,
    max_delay: u64,
    window: usize,
}

impl State {
    fn routes(&self, [dialler, listener]: [Host; 2]) -> [Route; 2] {
        let is_dead = self.links.barred.contains(&(dialler, listener))
            || self.powered_off.contains(&dialler)
            || self.powered_off.contains(&listener);
        [(dialler, listener), (listener, dialler)].map(|pair| Route {
            is_cut: is_dead || self.links.cut.contains(&pair),
            max_delay: self.max_delay + self.links.extra_delay.get(&pair).unwrap_or(&0),
        })
    }

    fn for_each_wire(&self, mut work: impl FnMut(&mut Wire)) {
        self.wires
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|wire| work(&mut wire.lock().unwrap()));
    }

    fn reroute(&mut self) {
        self.wires.retain(|wire| wire.strong_count() > 0);
        self.for_each_wire(|wire| wire.reroute(self.routes(wire.hosts), RETRY_DELAY));
    }
}

#[derive(Clone)]
pub struct Network(Arc<Mutex<State>>);

impl Network {
    pub fn new(max_delay: u64, window: usize) -> Self {
        Self(Arc::new(Mutex::new(State { max_delay, window, ..State::default() })))
    }

    pub fn change_links(&self, change: impl FnOnce(&mut Links)) {
        let mut state = self.state();
        change(&mut state.links);
        state.reroute();
    }

    /// Breaks about half of a host's connections.
    pub fn reset_connections(&self, host: Host) {
        self.state().for_each_wire(|wire| {
            if wire.hosts.contains(&host) && fastrand::bool() {
                wire.reset();
            }
        });
    }

    /// Call before its sockets are dropped.
    pub fn power_off(&self, host: Host) {
        let mut state = self.state();
        state.for_each_wire(|wire| wire.cut_power(host));
        state.powered_off.insert(host);
        state.reroute();
    }

    pub fn power_on(&self, host: Host) {
        let mut state = self.state();
        if state.powered_off.remove(&host) {
            state.reroute();
        }
    }

    /// As with a backlog, connections succeed even while nobody takes them.
    pub fn listen(&self, host: Host, port: u16) -> UnboundedReceiver<(Host, Socket)> {
        let (sender, receiver) = unbounded_channel();
        self.state().listeners.insert((host, port), sender);
        receiver
    }

    pub async fn connect(&self, from: Host, to: Host, port: u16) -> io::Result<Socket> {
        let routes = || self.state().routes([from, to]);
        sleep(routes().iter().map(|route| fastrand::u64(..=route.max_delay)).sum()).await;
        while routes().iter().any(|route| route.is_cut) {
            sleep(RETRY_DELAY).await;
        }
        let mut state = self.state();
        let listener = state.listeners.get(&(to, port)).ok_or(ErrorKind::ConnectionRefused)?;
        let [near, far] = Wire::open([from, to], state.routes([from, to]), state.window);
        listener.send((from, far)).map_err(|_| ErrorKind::ConnectionRefused)?;
        state.wires.push(Arc::downgrade(&near.wire));
        Ok(near)
    }

    pub fn transport(&self, host: Host) -> Arc<dyn Transport> {
        Arc::new(Interface(self.clone(), host))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

struct Interface(Network, Host);

impl Transport for Interface {
    fn connect(&self, address: &str) -> Connecting {
        let (network, from, to) = (self.0.clone(), self.1, host_at(address));
        Box::pin(async move { Ok(Box::new(network.connect(from, to, RAFT_PORT).await?) as _) })
    }

    fn listen(&self) -> io::Result<BoxStream<'static, (String, Connecting)>> {
        let mut sockets = self.0.listen(self.1, RAFT_PORT);
        let accept = |(from, socket): (Host, Socket)| -> (String, Connecting) {
            (format!("n{from}"), Box::pin(async move { Ok(Box::new(socket) as _) }))
        };
        Ok(Box::pin(poll_fn(move |task| sockets.poll_recv(task).map(|next| next.map(accept)))))
    }
}
