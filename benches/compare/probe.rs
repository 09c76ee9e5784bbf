//! Measures how long the executor keeps other clients waiting, in its own CPU time.
//!
//! Wall time alone would also count the time that the server spent descheduled. The executor is the
//! server's main thread, and `schedstat` has its CPU time. But while a thread keeps running, the
//! kernel updates that figure only on a timer tick, and ticks are 1 to 10 ms apart. So each `PING`
//! is pipelined with `INFO cpu`, whose `getrusage` call brings the figure up to date.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::support::Process;
use crate::wire::Wire;

const INTERVAL: Duration = Duration::from_micros(200);

/// The worst that any `PING` met, and how long the work took. All are in milliseconds.
pub struct Stall {
    pub executor_cpu: f64,
    pub wait: f64,
    pub elapsed: f64,
}

fn cpu_time(schedstat: &File) -> Duration {
    let mut text = [0; 64];
    let length = schedstat.read_at(&mut text, 0).unwrap();
    let first = str::from_utf8(&text[..length]).unwrap().split(' ').next().unwrap();
    Duration::from_nanos(first.parse().unwrap())
}

/// Sends one `PING` after another while `work` runs.
pub fn longest_stall(server: &Process, work: impl FnOnce() + Send) -> Stall {
    let schedstat = File::open(format!("/proc/{0}/task/{0}/schedstat", server.id())).unwrap();
    let mut wire = Wire::connect(server);
    let mut ping = || {
        let (sent_at, before) = (Instant::now(), cpu_time(&schedstat));
        wire.send(b"PING\r\nINFO cpu\r\n");
        wire.receive(2, usize::MAX);
        let (cpu, wait) = (cpu_time(&schedstat) - before, sent_at.elapsed());
        // `before` may be stale, which overstates the CPU time. The wait is an upper bound too.
        (cpu.min(wait), wait)
    };
    ping();
    let (start, mut most_cpu, mut longest_wait) = (Instant::now(), Duration::ZERO, Duration::ZERO);
    std::thread::scope(|scope| {
        let worker = scope.spawn(work);
        while !worker.is_finished() {
            let (cpu, wait) = ping();
            (most_cpu, longest_wait) = (most_cpu.max(cpu), longest_wait.max(wait));
            std::thread::sleep(INTERVAL);
        }
    });
    assert!(!most_cpu.is_zero(), "the kernel keeps no CPU time in schedstat");
    let [executor_cpu, wait, elapsed] =
        [most_cpu, longest_wait, start.elapsed()].map(|time| time.as_secs_f64() * 1e3);
    Stall { executor_cpu, wait, elapsed }
}
