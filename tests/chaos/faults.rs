//! What is done to the nodes.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::support::group::Group;

/// Longer than a new connection waits for a leader.
const LONG_OUTAGE: Duration = Duration::from_secs(6);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Terminate,
    Pause,
    Isolate,
    CutOneLink,
    /// It hears the others, who do not hear it.
    Mute,
    Deafen,
    KillAll,
    /// It is left alone until it refuses clients.
    KillOthers,
    /// An empty node takes its address.
    Replace,
}

use Fault::*;

const FAULTS: &[Fault] = &[
    Kill, Kill, Kill, Terminate, Terminate, Pause, Pause, Pause, Isolate, Isolate, CutOneLink,
    Mute, Deafen, KillAll, KillOthers, Replace,
];

/// Brings on one or two faults, mends them, and waits until the group is whole.
pub fn strike(group: &mut Group, rng: &mut Rng) -> Vec<Fault> {
    let leader = group.leader();
    let mut faults = Vec::new();
    for _ in 0..if rng.u8(..3) == 0 { 2 } else { 1 } {
        let (fault, running) = (*rng.choice(FAULTS).unwrap(), group.running());
        let (hits_leader, pick) = (rng.u8(..3) > 0, rng.usize(..60));
        let wait = Duration::from_millis(rng.u64(..3000));
        if running.len() < 2 {
            break;
        }
        let hits_leader = hits_leader && running.contains(&leader);
        let node = if hits_leader { leader } else { running[pick % running.len()] };
        // A group of three does not survive the loss of two folders.
        if fault == Replace && faults.contains(&Replace) {
            continue;
        }
        print!(" {fault:?} {node}{}", if node == leader { " (leader)" } else { "" });
        inflict(group, fault, node, pick);
        faults.push(fault);
        sleep(wait);
    }
    println!();
    if rng.u8(..8) == 0 || faults.contains(&KillOthers) {
        sleep(LONG_OUTAGE);
    }
    mend(group);
    sleep(Duration::from_millis(rng.u64(..1500)));
    faults
}

fn inflict(group: &mut Group, fault: Fault, node: usize, pick: usize) {
    for (index, node) in group.nodes.iter().enumerate() {
        assert!(!node.has_ended(), "node {index} has ended by itself");
    }
    let others = group.others(node);
    match fault {
        Kill => group[node].kill(),
        Terminate => assert!(group[node].terminate().success(), "node {node} stopped badly"),
        Pause => group[node].pause(),
        Isolate => group.isolate(node),
        CutOneLink => group.cut(node, others[pick % others.len()]),
        Mute => others.into_iter().for_each(|other| group.cut_one_way(node, other)),
        Deafen => others.into_iter().for_each(|other| group.cut_one_way(other, node)),
        KillAll => group.nodes.iter_mut().for_each(|node| node.kill()),
        KillOthers => others.into_iter().for_each(|other| group[other].kill()),
        Replace => group[node].wipe(),
    }
}

fn mend(group: &mut Group) {
    group.heal();
    for node in group.nodes.iter_mut().filter(|node| node.has_process() && !node.is_running()) {
        node.resume();
    }
    group.start_all();
    group.wait_for_voters(group.nodes.len());
}
