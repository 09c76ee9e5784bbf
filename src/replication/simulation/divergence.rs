//! A node whose state goes wrong without any fault that Raft can see.

use super::run;
use crate::storage::StateMachine;

/// The effect that stores a function library, which no client of the simulation touches.
const STRAY_EFFECT: &[u8] = b"\x0b\x01a\x01b";

#[test]
fn a_node_whose_digest_differs_from_the_majority_stops() {
    let mut follower = 0;
    let outcome = run(0, |world| {
        world.wait_for_service();
        world.wait_for_all_to_vote();
        follower = (world.leader() + 1) % world.nodes.len();
        let process = world.nodes[follower].process.clone().expect("nothing has stopped it");
        process.shared.get().unwrap().engine().apply_record(STRAY_EFFECT).unwrap();
        drop(process);
        world.run_for(20 * world.settings.election_timeout);
    });
    let failure = outcome.map(drop).expect_err("the run fails");
    let expected = format!("n{follower} stopped: this node's data differs from the majority's");
    assert!(failure.contains(&expected), "{failure}");
}
