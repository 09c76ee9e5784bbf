//! Relays between nodes, so that a test can cut their links. A cut link holds its bytes back until
//! it heals, as TCP does across a partition.

use std::collections::HashSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

/// The pairs of processes between which nothing flows: from the first to the second.
type Cuts = Mutex<HashSet<(u32, u32)>>;

#[derive(Default)]
pub struct Relays {
    cuts: Arc<Cuts>,
    is_closed: Arc<AtomicBool>,
    addresses: Vec<SocketAddr>,
}

/// One connection's two ends, as the nodes' own sockets.
struct Link {
    /// Each socket's own port and its peer's.
    ports: [(u16, u16); 2],
    inodes: OnceLock<[Option<String>; 2]>,
    cuts: Arc<Cuts>,
}

impl Relays {
    /// The address of a new relay to `target`.
    pub fn open(&mut self, target: SocketAddr) -> SocketAddr {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        self.addresses.push(address);
        let (cuts, is_closed) = (Arc::clone(&self.cuts), Arc::clone(&self.is_closed));
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                if is_closed.load(Ordering::SeqCst) {
                    return;
                }
                // If the node is down, the caller is hung up on.
                let _ = join(caller, target, Arc::clone(&cuts));
            }
        });
        address
    }

    pub fn cut(&self, from_process: u32, to_process: u32) {
        self.cuts.lock().unwrap().insert((from_process, to_process));
    }

    pub fn heal(&self) {
        self.cuts.lock().unwrap().clear();
    }
}

impl Drop for Relays {
    fn drop(&mut self) {
        self.heal();
        self.is_closed.store(true, Ordering::SeqCst);
        for &address in &self.addresses {
            let _ = TcpStream::connect(address);
        }
    }
}

fn join(caller: TcpStream, target: SocketAddr, cuts: Arc<Cuts>) -> std::io::Result<()> {
    let sockets = [caller, TcpStream::connect(target)?];
    let ports_of = |socket: &TcpStream| {
        socket.set_nodelay(true)?;
        std::io::Result::Ok((socket.peer_addr()?.port(), socket.local_addr()?.port()))
    };
    let ports = [ports_of(&sockets[0])?, ports_of(&sockets[1])?];
    let shared = Arc::new((Link { ports, inodes: OnceLock::new(), cuts }, sockets));
    for from in 0..2 {
        let shared = Arc::clone(&shared);
        thread::spawn(move || shared.0.carry(&shared.1, from));
    }
    Ok(())
}

impl Link {
    fn carry(&self, sockets: &[TcpStream; 2], from: usize) {
        let (mut source, mut sink) = (&sockets[from], &sockets[1 - from]);
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = source.read(&mut buffer).unwrap_or(0);
            while self.is_cut(from) {
                thread::sleep(Duration::from_millis(20));
            }
            if length == 0 {
                let _ = sink.shutdown(Shutdown::Write);
                return;
            }
            if sink.write_all(&buffer[..length]).is_err() {
                let _ = source.shutdown(Shutdown::Both);
                return;
            }
        }
    }

    /// Every connection comes from the loopback address, so only the kernel knows whose it is.
    fn is_cut(&self, from: usize) -> bool {
        let cuts = self.cuts.lock().unwrap().clone();
        cuts.into_iter().any(|(sender, receiver)| {
            let inodes = self.inodes.get_or_init(|| self.ports.map(inode_of));
            holds(sender, &inodes[from]) && holds(receiver, &inodes[1 - from])
        })
    }
}

/// `None` if the socket is closed. The list can skip a row while it changes, and a socket has no
/// inode until it is accepted.
fn inode_of((own, peer): (u16, u16)) -> Option<String> {
    let ends = [own, peer].map(|port| format!(":{port:04X}"));
    (0..10).find_map(|attempt| {
        thread::sleep(Duration::from_millis(attempt * 5));
        fs::read_to_string("/proc/net/tcp").unwrap().lines().find_map(|row| {
            let fields: Vec<_> = row.split_whitespace().collect();
            let is_found = fields[1].ends_with(&ends[0]) && fields[2].ends_with(&ends[1]);
            (is_found && fields[9] != "0").then(|| format!("socket:[{}]", fields[9]))
        })
    })
}

fn holds(process: u32, inode: &Option<String>) -> bool {
    let (Some(inode), Ok(files)) = (inode, fs::read_dir(format!("/proc/{process}/fd"))) else {
        return false;
    };
    files
        .flatten()
        .any(|file| fs::read_link(file.path()).is_ok_and(|to| to.as_os_str() == &**inode))
}
