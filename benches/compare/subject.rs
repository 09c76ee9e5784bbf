//! The servers under measurement, and their gauges as the kernel gives them.

use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::floor;
use crate::support::group::Node;
use crate::support::{Client, Process, xrill_program};

/// A process that stands alone, or a node of a group.
pub trait Server {
    fn client(&self) -> Client;
    fn id(&self) -> u32;
}

impl Server for Process {
    fn client(&self) -> Client {
        self.client()
    }

    fn id(&self) -> u32 {
        self.id()
    }
}

impl Server for Node {
    fn client(&self) -> Client {
        self.client()
    }

    fn id(&self) -> u32 {
        self.id()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Xrill,
    Redis,
    Valkey,
    Floor,
}

impl Subject {
    pub const REAL: [Self; 3] = [Self::Xrill, Self::Redis, Self::Valkey];

    pub fn start(self, flags: &[&str]) -> Process {
        match self {
            Self::Xrill => Process::start(
                Command::new(xrill_program()).args(["--save", "", "--port", "auto"]).args(flags),
                None,
            ),
            Self::Redis => Process::redis(flags),
            Self::Valkey => Process::valkey(flags),
            Self::Floor => Process::start(
                Command::new(std::env::current_exe().unwrap()).arg(floor::ARGUMENT),
                None,
            ),
        }
    }

    /// Its entries stay plain however long a row takes, until [`pack_now`].
    pub fn start_unpacked(self, flags: &[&str]) -> Process {
        /// `XRILL_PROGRAM` may name a release that has no packing.
        static XRILL_PACKS: LazyLock<bool> = LazyLock::new(|| packs(&Subject::Xrill.start(&[])));
        if self == Self::Xrill && *XRILL_PACKS {
            return self.start(&[flags, &["--stream-pack-delay", "3600000"]].concat());
        }
        self.start(flags)
    }
}

fn packs(server: &Process) -> bool {
    !server.client().call("CONFIG GET stream-pack-delay").items().is_empty()
}

/// Brings the entries to rest without the wait, and then sets the default delay.
pub fn pack_now(server: &Process) {
    if packs(server) {
        let mut client = server.client();
        client.run("CONFIG SET stream-pack-delay 0");
        client.wait_for_packing();
        assert!(client.info_number("history_expanded_bytes") > 0, "nothing was packed");
        client.run("CONFIG SET stream-pack-delay 3000");
    }
}

/// Flags for a log that is rewritten only on request, so that no child's time goes uncounted.
pub fn log_flags(fsync: &str) -> [&str; 6] {
    ["--appendonly", "yes", "--appendfsync", fsync, "--auto-aof-rewrite-percentage", "0"]
}

/// The user and system time of all the server's threads.
pub fn cpu_time(server: &dyn Server) -> Duration {
    clock_getcpuclockid(Pid::from_raw(server.id() as i32)).unwrap().now().unwrap().into()
}

pub fn resident_bytes(server: &Process) -> f64 {
    let pages = std::fs::read_to_string(format!("/proc/{}/statm", server.id())).unwrap();
    pages.split(' ').nth(1).unwrap().parse::<f64>().unwrap() * rustix::param::page_size() as f64
}

/// How far the server's resident memory rises above its present size while `work` runs, in bytes.
pub fn peak_resident_growth(server: &Process, work: impl FnOnce()) -> f64 {
    // Writing 5 resets the peak to the present size.
    std::fs::write(format!("/proc/{}/clear_refs", server.id()), "5").unwrap();
    let before = resident_bytes(server);
    work();
    peak_resident_bytes(server) - before
}

pub fn peak_resident_bytes(server: &Process) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    peak.unwrap().trim().parse::<f64>().unwrap() * 1024.0
}

/// The server's CPU for each of `units`, in nanoseconds, while `work` runs.
pub fn cost(server: &Process, units: usize, work: impl FnOnce()) -> f64 {
    let before = cpu_time(server);
    work();
    (cpu_time(server) - before).as_nanos() as f64 / units as f64
}

/// The longest wait for a `PING`, in milliseconds, while `work` runs.
pub fn longest_pause(server: &Process, work: impl FnOnce() + Send) -> f64 {
    let (mut client, mut longest) = (server.client(), Duration::ZERO);
    client.run("PING");
    std::thread::scope(|scope| {
        let worker = scope.spawn(work);
        while !worker.is_finished() {
            let start = Instant::now();
            client.run("PING");
            longest = longest.max(start.elapsed());
            std::thread::sleep(Duration::from_micros(200));
        }
    });
    longest.as_secs_f64() * 1e3
}
