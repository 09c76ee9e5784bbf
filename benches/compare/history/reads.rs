//! Three ways to read a long stream. Each leaves it without groups.

use std::time::{Duration, Instant};

use crate::subject::cost;
use crate::support::{Process, encode};
use crate::wire::drive;
use crate::workload::{self, IDS_IN_RANGE, IDS_IN_READ, PAGE};
use crate::{latency, report};

/// The CPU for each entry, in nanoseconds, of a group that reads and acknowledges the oldest.
pub fn catch_up(server: &Process, entries: usize) -> f64 {
    let mut client = server.client();
    client.run("XGROUP CREATE ticks crew 0");
    let cpu = cost(server, entries, || drop(workload::read_and_acknowledge(server, entries, None)));
    client.run("XGROUP DESTROY ticks crew");
    cpu
}

/// One client reads pages from random times. Returns a page's p50, p99 and CPU, in microseconds.
pub fn random_pages(server: &Process, pages: usize) -> [f64; 3] {
    let [first, last] = ["XRANGE ticks - + COUNT 1", "XREVRANGE ticks + - COUNT 100"].map(|read| {
        let id = server.client().call(read).items().last().unwrap()[0].text();
        id.split_once('-').unwrap().0.parse::<u64>().unwrap()
    });
    let (mut rng, mut sent, mut waits) = (fastrand::Rng::with_seed(7), 0, Vec::new());
    let cpu = cost(server, pages, || {
        waits = drive(server, 1, IDS_IN_RANGE, |received, out| {
            assert!(sent == 0 || received.id_count == PAGE, "a page is short");
            if sent == pages {
                return 0;
            }
            sent += 1;
            let start = rng.u64(first..=last).to_string();
            encode(out, &["XRANGE", "ticks", &start, "+", "COUNT", "100"]);
            1
        });
    });
    [report::percentile(&mut waits, 50), report::percentile(&mut waits, 99), cpu / 1e3]
}

/// A second group reads from the start, a page at a time and as fast as it can.
fn replay(server: &Process, entries: usize) {
    let read = "XREADGROUP GROUP replay worker COUNT 100 NOACK STREAMS ticks >";
    let (words, mut delivered): (Vec<_>, _) = (read.split(' ').collect(), 0);
    drive(server, 1, IDS_IN_READ, |received, out| {
        delivered += received.id_count;
        (delivered < entries).then(|| encode(out, &words)).into_iter().count()
    });
}

/// The p99 from `XADD` to a blocked consumer in microseconds: alone, and then for as long as
/// another group takes to read `entries`. The third figure is that time, in seconds.
pub fn live_group(server: &Process, entries: usize) -> [f64; 3] {
    const ALONE: Duration = Duration::from_secs(3);
    let mut consumers = latency::blocked_consumers(server, latency::CONSUMERS);
    let mut p99_while = |goes_on: &dyn Fn() -> bool| {
        // Spinning until the next entry is due would take one of two cores from the other work.
        let mut waits = latency::deliver_while(server, &mut consumers, |number| {
            std::thread::sleep(latency::INTERVAL);
            number == 0 || goes_on()
        });
        report::percentile(&mut waits, 99)
    };
    let start = Instant::now();
    let alone = p99_while(&|| start.elapsed() < ALONE);
    server.client().run("XGROUP CREATE ticks replay 0");
    let start = Instant::now();
    let beside = std::thread::scope(|scope| {
        let reader = scope.spawn(|| replay(server, entries));
        p99_while(&|| !reader.is_finished())
    });
    let seconds = start.elapsed().as_secs_f64();
    server.client().run("XGROUP DESTROY ticks crew\nXGROUP DESTROY ticks replay");
    [alone, beside, seconds]
}
