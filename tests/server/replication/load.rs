//! A producer that goes on while a test changes the group.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::support::group::Group;
use crate::support::{Client, wait_until};

/// It adds each number once, through any node, and sends it again until it is answered.
pub struct Load {
    progress: Arc<Progress>,
    producer: Option<JoinHandle<Vec<String>>>,
}

#[derive(Default)]
struct Progress {
    answered: AtomicUsize,
    is_over: AtomicBool,
}

impl Load {
    pub fn start(group: &Group) -> Self {
        group.client().run(
            "XGROUP CREATE load g 0 MKSTREAM
            XCFGSET load IDMP-DURATION 3600 IDMP-MAXSIZE 10000",
        );
        let addresses: Vec<_> = group.nodes.iter().map(|node| node.address).collect();
        let progress = Arc::<Progress>::default();
        let shared = Arc::clone(&progress);
        let producer = thread::spawn(move || produce(&addresses, &shared));
        let load = Self { progress, producer: Some(producer) };
        load.wait_for_more();
        load
    }

    #[track_caller]
    pub fn wait_for_more(&self) {
        let wanted = self.progress.answered.load(SeqCst) + 10;
        wait_until("writes are answered", || self.progress.answered.load(SeqCst) >= wanted);
    }

    /// Every running node must hold each answered entry once, in order and under its ID.
    #[track_caller]
    pub fn check(mut self, group: &Group) {
        self.wait_for_more();
        self.progress.is_over.store(true, SeqCst);
        let ids = self.producer.take().unwrap().join().unwrap();
        for node in group.running() {
            group.make_leader(node);
            let entries = group[node].client().call("XRANGE load - +");
            // The last may have been sent and not answered.
            assert!((ids.len()..=ids.len() + 1).contains(&entries.items().len()), "node {node}");
            for (n, id) in ids.iter().enumerate() {
                assert_eq!(entries[n], &*format!(r#"["{id}", ["n", "{n}"]]"#), "node {node}");
            }
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.progress.is_over.store(true, SeqCst);
    }
}

fn produce(addresses: &[SocketAddr], progress: &Progress) -> Vec<String> {
    let mut ids = Vec::new();
    let goes_on = || {
        thread::sleep(Duration::from_millis(10));
        !progress.is_over.load(SeqCst)
    };
    for &address in addresses.iter().cycle().take_while(|_| goes_on()) {
        let Ok(mut client) = Client::try_connect(address, Duration::from_secs(3)) else { continue };
        while goes_on() {
            let add = format!("XADD load IDMP p {0} * n {0}\r\n", ids.len());
            match client.socket().write_all(add.as_bytes()).and_then(|()| client.try_read()) {
                Ok(reply) if !reply.is_error() => ids.push(reply.text()),
                _ => break,
            }
            progress.answered.store(ids.len(), SeqCst);
        }
    }
    ids
}
