//! `raft-tls`. The test certificates are for `localhost`.

use crate::support::group::{Group, Node, ReservedPort, poll};
use crate::tls::Authority;

fn secure(node: &mut Node, signer: &Authority, trusted: &Authority) {
    node.raft_address = format!("localhost:{}", node.raft_port.port());
    node.add_flags(&["--raft-tls", "yes", "--tls-ca-cert-file", &trusted.path("ca.crt")]);
    node.add_flags(&["--tls-cert-file", &signer.path("server.crt")]);
    node.add_flags(&["--tls-key-file", &signer.path("server.key")]);
}

fn secure_group(size: usize, authority: &Authority, flags: &[&str]) -> Group {
    let mut group = Group::new(size, flags);
    group.nodes.iter_mut().for_each(|node| secure(node, authority, authority));
    group.list_all_as_peers();
    group
}

#[test]
fn records_copies_and_clients_cross_tls() {
    let authority = Authority::new();
    let mut group = secure_group(3, &authority, &[]).started();
    let (follower, value) = (group.follower(), "x".repeat(3_000_000));
    let mut client = group[follower].client();
    assert_eq!(client.call_args(&["SET", "large", &value]), "OK");
    assert!(client.call("GET large").text() == value);

    group[follower].wipe();
    group = group.started();
    group.make_leader(follower);
    assert!(group[group.follower()].client().call("GET large").text() == value);
}

#[test]
fn with_tls_port_a_follower_passes_its_clients_on_and_the_sentinel_port_announces_it() {
    let (authority, ports) = (Authority::new(), [(); 2].map(|()| ReservedPort::new()));
    let mut group = secure_group(2, &authority, &[]);
    let numbers = ports.each_ref().map(|port| port.address.port().to_string());
    for (node, number) in group.nodes.iter_mut().zip(&numbers) {
        node.add_flags(&["--tls-port", number]);
    }
    group.start_all();
    for port in &ports {
        let set = || authority.call(port.address, &["SET", "a", "1"]);
        poll("a write is answered", || set() == "OK");
    }
    let ask = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "mymaster"];
    let leader = authority.call(group[0].sentinel_address, &ask);
    assert!(leader[0].text() == "localhost" && numbers.contains(&leader[1].text()), "{leader}");
}

#[test]
fn a_node_needs_a_certificate_from_the_authority_and_for_its_host() {
    let (authority, other) = (Authority::new(), Authority::new());
    // That option is about clients, and does not let a node in.
    let mut group = secure_group(1, &authority, &["--tls-auth-clients", "no"]).started();
    let [foreign, misnamed, plain] = [(); 3].map(|()| group.add());
    secure(&mut group[foreign], &other, &authority);
    secure(&mut group[misnamed], &authority, &authority);
    group[misnamed].raft_address = group[misnamed].raft_port.to_string();
    for node in [foreign, misnamed, plain] {
        group[node].peers.truncate(1);
        group[node].start();
    }
    group[0].wait_for_log("Refused a link from 127.0.0.1: invalid peer certificate");
    group[misnamed].wait_for_log("certificate not valid for name");
    group[plain].wait_for_log("raft-tls");
    for node in [foreign, misnamed, plain] {
        assert_eq!(group.status_number(node, "ready"), 0);
    }
    assert_eq!(group.status(0).field("members").items().len(), 1);
}

#[test]
fn a_missing_file_stops_the_start_and_is_named() {
    let authority = Authority::new();
    for option in ["tls-cert-file", "tls-key-file", "tls-ca-cert-file"] {
        let mut group = secure_group(1, &authority, &[]);
        group[0].add_flags(&[&format!("--{option}=")]);
        group[0].assert_refused(&[&format!("raft-tls needs {option}")]);
    }
}
