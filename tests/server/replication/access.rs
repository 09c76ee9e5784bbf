//! Changes of access in a group.

use std::fs;

use crate::support::group::{Group, Node, poll};
use crate::support::http::{basic, request};
use crate::support::{Client, Process};

/// `admin` never changes, so the harness can always ask for a node's status.
const USERS: [&str; 3] = [
    "user admin on >admin-word ~* &* +@all",
    "user ann on >ann-word ~* &* +@all",
    "user bo on >bo-word ~* &* +@all",
];
const ADMIN: &str = "AUTH admin admin-word";

const CHANGES: &str = "ACL DELUSER ann
    ACL SETUSER bo resetpass >bo-secret -set
    ACL SETUSER cy on >cy-secret +ping
    CONFIG SET requirepass new-secret";

fn write_users(node: &Node, lines: &[&str]) {
    fs::write(node.home().join("users.acl"), lines.join("\n")).unwrap();
}

fn start(mut group: Group) -> Group {
    group.login = Some(ADMIN.into());
    for node in &mut group.nodes {
        write_users(node, &USERS);
        let file = node.home().join("users.acl");
        node.add_flags(&["--aclfile", file.to_str().unwrap(), "--requirepass", "old-word"]);
    }
    group.started()
}

fn admin(group: &Group) -> Client {
    let mut client = group.client();
    client.run(ADMIN);
    client
}

fn accepts(mut client: Client, login: &str) -> bool {
    let reply = client.call(&format!("AUTH {login}"));
    assert!(reply == "OK" || reply.to_string().contains("WRONGPASS"), "{reply}");
    reply == "OK"
}

#[track_caller]
fn assert_changed(connect: impl Fn() -> Client) {
    for login in ["ann ann-word", "bo bo-word", "default old-word"] {
        assert!(!accepts(connect(), login), "{login}");
    }
    for login in ["bo bo-secret", "cy cy-secret", "default new-secret"] {
        assert!(accepts(connect(), login), "{login}");
    }
}

#[test]
fn neither_a_failover_nor_a_restart_brings_back_a_revoked_right() {
    let mut group = start(Group::new(3, &[]));
    let mut ann = group[group.follower()].sentinel();
    ann.run("AUTH ann ann-word");
    admin(&group).run(&format!("{CHANGES}\nFLUSHALL"));
    assert_eq!(ann.read_until_closed(), "");

    let leader = group.leader();
    group[leader].kill();
    assert_changed(|| group.client());
    let mut bo = group.client();
    bo.run("AUTH bo bo-secret");
    assert!(bo.call("SET k v").to_string().contains("NOPERM"));

    group.nodes.iter_mut().for_each(Node::kill);
    group.start_all();
    group.wait_for_followers();
    for node in &group.nodes {
        assert_changed(|| node.client());
        assert_changed(|| node.sentinel());
        let status =
            |login| request(node.http_address, "GET", "/metrics", &[&basic(login)], "").status;
        assert_eq!([status("ann:ann-word"), status("bo:bo-secret")], [401, 200]);
        for file in fs::read_dir(node.dir()).unwrap().map(|file| file.unwrap().path()) {
            let bytes = if file.is_file() { fs::read(&file).unwrap() } else { Vec::new() };
            assert!(!String::from_utf8_lossy(&bytes).contains("-secret"), "{}", file.display());
        }
    }
}

#[test]
fn a_new_node_gets_the_changes_with_its_copy() {
    let mut group = start(Group::new(3, &[]));
    admin(&group).run(CHANGES);
    let follower = group.follower();
    group[follower].wipe();
    group[follower].start();
    group.wait_for_voters(3);
    group.make_leader(follower);
    assert_changed(|| group[follower].client());
}

#[test]
fn a_deposed_leader_undoes_a_change_that_it_never_answered() {
    let group = start(Group::new(3, &[]).relayed());
    let (leader, mut client) = (group.leader(), admin(&group));
    group.isolate(leader);
    client.send("ACL SETUSER ann resetpass >never-committed");
    poll("the change has run", || accepts(group[leader].sentinel(), "ann never-committed"));
    assert_eq!(client.read_until_closed(), "");
    poll("the change is undone", || accepts(group[leader].sentinel(), "ann ann-word"));
    group.leader_among(&group.others(leader));
    group.heal();
    group.make_leader(leader);
    assert!(!accepts(group.client(), "ann never-committed"));
}

#[test]
fn acl_load_has_each_node_read_its_own_file() {
    let group = start(Group::new(3, &[]));
    let (leader, other) = (group.leader(), group.follower());
    let differing = || {
        let status = group.status(leader);
        let members = status.field("members").items().iter();
        members.filter(|member| member.field("settings-differ").integer() == 1).count()
    };
    admin(&group).run(CHANGES);
    for (index, node) in group.nodes.iter().enumerate() {
        write_users(node, &[USERS[0], if index == other { "user di on >di-word" } else { "" }]);
    }
    assert!(group.admin(leader).call("ACL LOAD").is_error());
    assert_eq!(differing(), 0);
    admin(&group).run("ACL LOAD");
    group.wait_for_followers();
    for (index, node) in group.nodes.iter().enumerate() {
        assert!(accepts(node.sentinel(), "default old-word"));
        assert!(
            !accepts(node.sentinel(), "bo bo-word") && !accepts(node.sentinel(), "cy cy-secret")
        );
        assert_eq!(accepts(node.sentinel(), "di di-word"), index == other);
    }
    poll("the leader sees the difference", || differing() == 1);
}

#[test]
fn until_it_has_applied_its_log_a_restarted_node_shows_only_its_status() {
    let mut group = start(Group::new(3, &[]));
    admin(&group).run(&format!("XADD orders 1 f v\n{CHANGES}"));
    group.wait_for_followers();
    group.nodes.iter_mut().for_each(Node::kill);
    group[0].start();

    let mut ann = group[0].sentinel();
    ann.run("AUTH ann ann-word\nXRILL.RAFT STATUS\nSENTINEL MASTERS");
    for command in ["SHUTDOWN", "CONFIG GET *", "XRILL.RAFT TRANSFER", "XRILL.RAFT REMOVE a:1"] {
        assert!(ann.call(command).to_string().contains("LOADING"), "{command}");
    }
    let address = group[0].http_address;
    let get = |target| request(address, "GET", target, &[&basic("ann:ann-word")], "");
    assert_eq!(["/", "/replication", "/metrics"].map(|target| get(target).status), [503, 200, 200]);
    assert!(!get("/metrics").body.contains("xrill_streams"));

    group.start_all();
    assert_eq!(ann.read_until_closed(), "");
    assert_eq!(get("/replication").status, 401);
    poll("it takes commands", || !group.admin(0).call("CONFIG GET port").is_error());
}

#[test]
fn a_backup_keeps_the_changes_until_acl_load() {
    let group = start(Group::new(3, &[]));
    admin(&group).run(&format!("{CHANGES}\nXRILL.BACKUP saved"));
    let folder = group[group.leader()].dir().join("backups/saved");
    let flags = ["--appendonly", "yes", "--dir", folder.to_str().unwrap()];
    let users = ["--requirepass", "old-word", "--user", "ann", "on", ">ann-word"];
    let alone = Process::xrill(&[&flags[..], &users].concat());
    assert!(alone.log().contains("ACL LOAD clears them"));
    assert_changed(|| alone.client());
    alone.client().run("AUTH new-secret\nSAVE\nACL LOAD");
    assert!(
        !String::from_utf8_lossy(&fs::read(folder.join("dump.rdb")).unwrap()).contains("+ping")
    );
    assert!(accepts(alone.client(), "ann ann-word") && accepts(alone.client(), "old-word"));
}
