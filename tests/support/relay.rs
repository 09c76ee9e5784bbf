//! Relays between nodes, so that a test can cut their links. A cut link holds its bytes back until
//! it heals, as TCP does across a partition.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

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
    /// Whether each end is a process's, as far as that has been looked up.
    owners: Mutex<HashMap<(usize, u32), bool>>,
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
    let shared = Arc::new((Link { ports, owners: Mutex::default(), cuts }, sockets));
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

    fn is_cut(&self, from: usize) -> bool {
        let cuts = self.cuts.lock().unwrap().clone();
        cuts.into_iter()
            .any(|(sender, receiver)| self.is_of(1 - from, receiver) && self.is_of(from, sender))
    }

    /// Every connection comes from the loopback address, so only the kernel knows whose it is.
    fn is_of(&self, end: usize, process: u32) -> bool {
        let mut owners = self.owners.lock().unwrap();
        if !owners.contains_key(&(end, process))
            && let Some(inode) = inode_of(self.ports[end])
        {
            owners.insert((end, process), holds(process, inode));
        }
        owners.get(&(end, process)) == Some(&true)
    }
}

/// `None` if the socket is closed, or not yet accepted. It asks as sock_diag(7) describes, since
/// reading /proc/net/tcp on a busy machine is slow enough to stall the links that are not cut.
fn inode_of((own, peer): (u16, u16)) -> Option<u32> {
    const AF_NETLINK: i32 = 16;
    const NETLINK_SOCK_DIAG: i32 = 4;
    const SOCK_DIAG_BY_FAMILY: [u8; 2] = 20_u16.to_ne_bytes();
    const NLM_F_REQUEST: [u8; 2] = 1_u16.to_ne_bytes();
    const IPV4_AND_TCP: [u8; 2] = [2, 6];
    const NO_COOKIE: u8 = 0xff;

    // An `nlmsghdr`, and from byte 16 an `inet_diag_req_v2`.
    let mut request = [0; 72];
    request[..4].copy_from_slice(&72_u32.to_ne_bytes());
    request[4..8].copy_from_slice([SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST].as_flattened());
    request[16..18].copy_from_slice(&IPV4_AND_TCP);
    request[24..28].copy_from_slice([own, peer].map(u16::to_be_bytes).as_flattened());
    for address in [28, 44] {
        request[address..][..4].copy_from_slice(&Ipv4Addr::LOCALHOST.octets());
    }
    request[64..].fill(NO_COOKIE);
    let mut kernel =
        Socket::new(Domain::from(AF_NETLINK), Type::DGRAM, Some(NETLINK_SOCK_DIAG.into())).unwrap();
    kernel.write_all(&request).unwrap();

    // An `nlmsghdr`, and an `inet_diag_msg` that ends with the inode.
    let mut reply = [0; 88];
    let is_found = kernel.read(&mut reply).unwrap() == 88 && reply[4..6] == SOCK_DIAG_BY_FAMILY;
    Some(u32::from_ne_bytes(*reply.last_chunk().unwrap())).filter(|&inode| is_found && inode != 0)
}

fn holds(process: u32, inode: u32) -> bool {
    let name = format!("socket:[{inode}]");
    let mut files = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    files.any(|file| fs::read_link(file.path()).is_ok_and(|to| to.as_os_str() == &*name))
}
