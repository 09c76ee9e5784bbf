//! `WAIT` and `WAITAOF` on a leader.

use super::*;

/// A leader that has committed one write, which one of its two followers has.
fn after_a_write() -> (Node, ClientId) {
    let mut node = Node::leader();
    let client = node.connect(Via::ClientPort);
    node.call(client, "SET k v");
    assert_eq!(node.commit(), 1);
    assert_eq!(node.output(client), "+OK");
    node.engine.set_follower_sequences(vec![1, 0]);
    (node, client)
}

#[test]
fn wait_ends_when_enough_followers_have_the_writes_before_it() {
    let (mut node, client) = after_a_write();
    assert_eq!(node.call(client, "WAIT 1 0\r\nWAIT -1 0\r\nWAITAOF 0 1 0"), ":1 :1 *2 :0 :1");
    assert!(!node.engine.awaits_followers());
    assert_eq!(node.call(client, "WAIT 2 0"), "");
    assert!(node.engine.awaits_followers());

    let other = node.connect(Via::ClientPort);
    node.call(other, "SET later v");
    assert_eq!(node.commit(), 2);
    node.engine.set_follower_sequences(vec![2, 0]);
    assert_eq!(node.output(client), "");
    node.engine.set_follower_sequences(vec![2, 1]);
    assert_eq!(node.output(client), ":2");
    assert!(!node.engine.awaits_followers());
}

#[test]
fn waitaof_needs_both_this_node_and_the_followers_in_either_order() {
    let steps: [fn(&mut Engine); 2] =
        [|engine| engine.mark_synced(1), |engine| engine.set_follower_sequences(vec![1, 1])];
    for [first, second] in [steps, [steps[1], steps[0]]] {
        let (mut node, client) = after_a_write();
        node.call(client, "WAITAOF 1 2 0");
        first(&mut node.engine);
        assert_eq!(node.output(client), "");
        second(&mut node.engine);
        assert_eq!(node.output(client), "*2 :1 :2");
    }
}

#[test]
fn a_timeout_gives_the_count_so_far() {
    for (request, reply) in [("WAIT 2 50", ":1"), ("WAITAOF 1 2 50", "*2 :0 :1")] {
        let (mut node, client) = after_a_write();
        node.call(client, request);
        node.engine.tick(Moment { monotonic: 100, ..START });
        assert_eq!(node.output(client), reply);
        assert!(!node.engine.awaits_followers());
    }
}

#[test]
fn a_client_that_leaves_waits_no_more() {
    let (mut node, client) = after_a_write();
    node.call(client, "WAIT 2 0");
    node.engine.disconnect(client);
    assert!(!node.engine.awaits_followers());
    node.engine.set_follower_sequences(vec![1, 1]);
}

#[test]
fn no_follower_has_the_running_transaction() {
    let (mut node, client) = after_a_write();
    let queued = node.call(client, "MULTI\r\nWAIT 2 0\r\nSET k w\r\nWAIT 2 0\r\nEXEC");
    assert_eq!(queued, "+OK +QUEUED +QUEUED +QUEUED");
    node.commit();
    assert_eq!(node.output(client), "*3 :1 +OK :0");
}
