//! The time from a signal to the leader until its successor answers a write.

use std::io::Write;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::start_group;
use crate::report::{self, figure};
use crate::support::group::Group;
use crate::support::{Client, PATIENCE, setting};

/// A node that has just started gives no vote, so the last round's victim needs a rest.
const SETTLING: Duration = Duration::from_millis(1500);

fn is_answered(client: &mut Client) -> bool {
    client.socket().write_all(b"XADD ticks * symbol AAAA\r\n").is_ok()
        && client.try_read().is_ok_and(|reply| !reply.is_error())
}

/// In milliseconds. The client writes through a follower, and connects again at once.
fn fail_over(group: &mut Group, signal: Signal) -> f64 {
    // The random part keeps the signal from following the heartbeat's beat.
    std::thread::sleep(SETTLING + Duration::from_millis(fastrand::u64(..200)));
    let leader = group.leader();
    let follower = &group[fastrand::choice(group.others(leader)).unwrap()];
    let mut client = follower.client();
    assert!(is_answered(&mut client));
    let start = Instant::now();
    group[leader].signal(signal);
    // What the old leader still answers does not count.
    while is_answered(&mut client) {
        assert!(start.elapsed() < PATIENCE, "the leader goes on");
    }
    while !is_answered(&mut follower.client()) {
        assert!(start.elapsed() < PATIENCE, "no node takes over");
        std::thread::sleep(Duration::from_millis(1));
    }
    let outage = start.elapsed();
    group[leader].wait();
    group[leader].start();
    group.wait_for_voters(3);
    outage.as_secs_f64() * 1e3
}

pub fn run() {
    report::header(&["From the signal to the next answered write, ms", "Median", "Least", "Most"]);
    for (name, signal) in [("kill -9", Signal::KILL), ("SIGTERM", Signal::TERM)] {
        if report::is_wanted(name) {
            let mut group = start_group();
            let mut times: Vec<_> =
                (0..setting("ROUNDS", 9)).map(|_| fail_over(&mut group, signal)).collect();
            times.sort_by(f64::total_cmp);
            report::row(name, [times.len() / 2, 0, times.len() - 1].map(|at| figure(times[at])));
        }
    }
}
