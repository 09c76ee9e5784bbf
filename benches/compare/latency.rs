//! The time from sending an `XADD` to its entry reaching one of 100 blocked consumers.

use std::time::{Duration, Instant};

use crate::report;
use crate::support::{Process, encode};
use crate::wire::Wire;
use crate::workload::{IDS_IN_READ, tick};

const CONSUMERS: usize = 100;
const ENTRIES: u32 = 10_000;
const INTERVAL: Duration = Duration::from_micros(500);

fn blocking_read(out: &mut Vec<u8>, consumer: usize) {
    let name = format!("worker-{consumer}");
    encode(out, &["XREADGROUP", "GROUP", "crew", &name, "BLOCK", "0", "STREAMS", "ticks", ">"]);
}

/// The consumers block one by one, so they are served in this order.
pub fn blocked_consumers(server: &Process, count: usize) -> Vec<Wire> {
    let mut observer = server.client();
    observer.run("XGROUP CREATE ticks crew $ MKSTREAM");
    let block = |consumer| {
        let (mut wire, mut requests) = (Wire::connect(server), b"PING\r\n".to_vec());
        blocking_read(&mut requests, consumer);
        wire.send(&requests);
        wire.receive(1, 0);
        wire
    };
    let wires = (0..count).map(block).collect();
    observer.wait_for_blocked(count as u64);
    wires
}

/// Adds an entry at each interval. Its consumer acknowledges it, and blocks again.
pub fn deliver(
    server: &Process,
    consumers: &mut [Wire],
    entries: u32,
    interval: Duration,
) -> Vec<Duration> {
    let (mut producer, mut rng, start) =
        (Wire::connect(server), fastrand::Rng::with_seed(7), Instant::now());
    let add = |number: u32| {
        let (turn, mut requests) = (number as usize % consumers.len(), Vec::new());
        encode(
            &mut requests,
            &format!("XADD ticks * {}", tick(&mut rng, 10_000)).split(' ').collect::<Vec<_>>(),
        );
        while start.elapsed() < interval * number {
            std::hint::spin_loop();
        }
        let (sent_at, consumer) = (Instant::now(), &mut consumers[turn]);
        producer.send(&requests);
        consumer.receive(1, IDS_IN_READ);
        let wait = sent_at.elapsed();
        producer.receive(1, 0);
        requests.clear();
        consumer.received_ids.request(&mut requests, &["XACK", "ticks", "crew"]);
        blocking_read(&mut requests, turn);
        consumer.send(&requests);
        consumer.receive(1, 0);
        wait
    };
    (0..entries).map(add).collect()
}

pub fn run() {
    report::comparison_header("XADD to a blocked consumer, 2,000 a second");
    report::compare(["p50, µs", "p99, µs"], 3, |subject| {
        let server = subject.start(&[]);
        let mut waits =
            deliver(&server, &mut blocked_consumers(&server, CONSUMERS), ENTRIES, INTERVAL);
        [50, 99].map(|percent| report::percentile(&mut waits, percent))
    });
}
