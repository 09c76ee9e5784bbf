//! Kills, pauses and cuts off the nodes of a group while clients check every reply:
//! `env SECONDS=60 SEED=1 cargo test --test chaos -- --nocapture`. `NODES` sets the group's size,
//! and `XRILL_PROGRAM` names another build to test.
//!
//! The seed fixes the faults, but not their timing against the clients.

#[path = "../support/mod.rs"]
mod support;

mod counter;
mod faults;
mod ordered;
mod session;
mod writer;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use counter::Counter;
use ordered::Ordered;
use session::Session;
use support::group::Group;
use support::setting;
use writer::Writer;

/// Snapshots are frequent, and entries reach the segments at once.
const FLAGS: &[&str] = &["--auto-aof-rewrite-min-size", "64kb", "--stream-pack-delay", "0"];

/// A client that waits for longer than a node waits for a leader sees refusals. A hasty one moves on.
const PATIENT: Duration = Duration::from_secs(8);
const HASTY: Duration = Duration::from_secs(1);

/// Some faults come amid a pause in the writes. Otherwise a deposed leader's reads would all wait
/// behind a write that never commits, and none could be stale.
const LULL: Duration = Duration::from_millis(600);

/// Tells the clients to stop, even if the test has failed.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

#[test]
fn no_fault_loses_doubles_or_reorders_what_was_answered() {
    let (seed, seconds) = (setting("SEED", fastrand::u64(..1 << 32)), setting("SECONDS", 20));
    let size = setting("NODES", 3) as usize;
    println!("SEED={seed} SECONDS={seconds} NODES={size}");
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut group = Group::with_defaults(size, FLAGS).relayed().started();
    let addresses: Vec<_> = group.nodes.iter().map(|node| node.address).collect();
    let mut session_rng = rng.fork();
    let mut session = |patience| Session::new(&addresses, patience, session_rng.fork());

    let mut writers = [Writer::new("patient"), Writer::new("hasty")];
    let (counter, ordered) = (Counter::default(), Ordered::create(&mut session(PATIENT)));
    let (is_over, mut faults) = (AtomicBool::new(false), BTreeMap::<_, u64>::new());
    let goes_on = &|| {
        thread::sleep(Duration::from_millis(25));
        !is_over.load(Ordering::SeqCst)
    };
    let lull_end = Mutex::new(Instant::now());
    let may_write = &|| {
        let end = *lull_end.lock().unwrap();
        thread::sleep(end.saturating_duration_since(Instant::now()));
        goes_on()
    };
    thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        let (counter, ordered, mut clients) = (&counter, &ordered, Vec::new());
        for (writer, patience) in writers.iter_mut().zip([PATIENT, HASTY]) {
            let session = session(patience);
            clients.push(scope.spawn(move || writer.write(session, may_write)));
        }
        for &address in &addresses {
            clients.push(scope.spawn(move || counter.watch(address, goes_on)));
        }
        let [raising, producing] = [HASTY; 2].map(&mut session);
        clients.push(scope.spawn(move || counter.raise(raising, may_write)));
        clients.push(scope.spawn(move || ordered.produce(producing, may_write)));
        for (name, patience) in [("ann", HASTY), ("bob", HASTY), ("cy", PATIENT)] {
            let session = session(patience);
            clients.push(scope.spawn(move || ordered.work(name, session, goes_on)));
        }

        let start = Instant::now();
        while start.elapsed().as_secs() < seconds {
            if rng.bool() {
                *lull_end.lock().unwrap() = Instant::now() + LULL;
                thread::sleep(LULL / 2);
            }
            print!("{:7.1} s:", start.elapsed().as_secs_f64());
            for fault in faults::strike(&mut group, &mut rng) {
                *faults.entry(fault).or_default() += 1;
            }
            counter.wait_for_a_write();
            assert!(!clients.iter().any(|client| client.is_finished()), "a client has failed");
        }
    });
    ordered.finish(session(PATIENT));

    // Each node's copy is read, since only a leader serves its own.
    for node in 0..size {
        group.make_leader(node);
        let mut session = session(PATIENT);
        writers.iter().for_each(|writer| writer.check(&mut session));
        counter.check(&mut session);
        ordered.check(&mut session);
    }
    println!("Faults: {faults:?}");
    println!("Terms: {}", group.status_number(0, "term"));
    println!("{}\n{}\n{counter}\n{ordered}", writers[0], writers[1]);
}
