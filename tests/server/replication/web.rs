//! The HTTP port of a group's nodes.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::http_metrics::check_documented;
use crate::support::group::{Group, Node, poll};
use crate::support::http::{Response, Site, between, load, request, sample};

const FOLLOWER_NOTICE: &str = "It shows its own copy";

fn metric(node: &Node, series: &str) -> Option<String> {
    sample(&node.get("/metrics").body, series).map(str::to_owned)
}

/// What `node` reports of `member`.
fn member_metric(node: &Node, name: &str, member: &Node) -> Option<String> {
    let start = format!("xrill_raft_member_{name}{{member=\"{}\",", member.raft_address);
    let metrics = node.get("/metrics").body;
    Some(between(&metrics, &start, "\n").first()?.split_once(' ')?.1.to_owned())
}

fn redrive(node: &Node) -> Response {
    let headers =
        ["Sec-Fetch-Site: same-origin", "Content-Type: application/x-www-form-urlencoded"];
    request(node.http_address, "POST", "/redrive", &headers, "key=dead")
}

#[test]
fn a_server_that_stands_alone_is_ready_and_has_no_group() {
    let site = Site::start(&["--requirepass", "pw"]);
    assert_eq!(site.page("/readyz"), "ok\n");
    assert_eq!(site.get_as(":pw", "/replication").status, 404);
    assert!(!site.get_as(":pw", "/").body.contains("replication"));
}

#[test]
fn a_node_is_healthy_by_itself_and_ready_only_with_a_leader() {
    let mut group = Group::new(3, &[]);
    group[0].start();
    assert_eq!([group[0].get("/healthz").status, group[0].get("/readyz").status], [200, 503]);
    assert!(group[0].get("/replication").body.contains("No group yet"));
    assert_eq!(metric(&group[0], r#"xrill_raft_role{role="waiting"}"#).unwrap(), "1");

    let mut group = group.started();
    assert!(group.nodes.iter().all(|node| node.get("/readyz").body == "ok\n"));
    let leader = group.leader();
    for other in group.others(leader) {
        group[other].kill();
    }
    let node = &group[leader];
    poll("it is not ready", || node.get("/readyz").body.contains("no leader"));
    assert_eq!([node.get("/healthz").status, node.get("/readyz").status], [200, 503]);
    poll("it has no leader", || metric(node, "xrill_raft_has_leader").is_some_and(|it| it == "0"));
    assert_eq!(redrive(node).status, 503);
}

#[test]
fn the_metrics_and_the_page_show_each_member() {
    let mut group = Group::new(3, &[]);
    group[2].add_flags(&["--databases", "17"]);
    let mut group = group.started();
    group.make_leader(0);
    check_documented(&group[0].get("/metrics").body, |_| true);
    let shows = |group: &Group, name: &str, values: [&str; 3]| {
        poll(&format!("{name} is {values:?}"), || {
            let seen = [0, 1, 2].map(|member| member_metric(&group[0], name, &group[member]));
            seen.iter().map(Option::as_deref).eq(values.map(Some))
        });
    };
    shows(&group, "leader", ["1", "0", "0"]);
    shows(&group, "voter", ["1", "1", "1"]);
    shows(&group, "settings_differ", ["0", "0", "1"]);
    shows(&group, "lag_entries", ["0", "0", "0"]);
    assert_eq!(member_metric(&group[1], "lag_entries", &group[2]), None);
    assert_eq!(metric(&group[1], r#"xrill_raft_role{role="follower"}"#).unwrap(), "1");
    let term = group.status_number(0, "term").to_string();
    assert_eq!(metric(&group[0], "xrill_raft_term"), Some(term));

    group[1].kill();
    group[0].client().run("SET k v");
    shows(&group, "reachable", ["1", "0", "1"]);
    poll("it lags", || member_metric(&group[0], "lag_entries", &group[1]).unwrap() != "0");
    let page = group[0].get("/replication").body;
    let row = |node: &Node| {
        let rows = between(&page, "<tr>", "</tr>");
        rows.into_iter().find(|row| row.contains(&node.raft_address)).unwrap()
    };
    assert!(row(&group[0]).contains("this node") && row(&group[0]).contains(">leader<"));
    assert!(row(&group[1]).contains(">down<") && row(&group[2]).contains(">differ<"));
}

#[test]
fn a_follower_shows_its_own_copy_and_sends_actions_to_the_leader() {
    let group = Group::start(3, &[]);
    let (leader, follower) = (&group[group.leader()], &group[group.follower()]);
    let mut client = leader.client();
    client.run(
        "XGROUP CREATE jobs g 0 MKSTREAM
        XRILL.POLICY SET jobs g MAXDELIVERIES 1 DEADLETTER dead
        XADD jobs 1 task paint
        XREADGROUP GROUP g ann STREAMS jobs >
        XNACK jobs g FATAL IDS 1 1-0",
    );
    group.wait_for_followers();
    for target in ["/", "/stream?key=jobs", "/group?key=jobs&group=g", "/letters?key=dead"] {
        let [led, followed] = [leader, follower].map(|node| node.get(target));
        assert_eq!([led.status, followed.status], [200, 200], "{target}");
        assert!(followed.body.contains("jobs") && followed.body.contains(FOLLOWER_NOTICE));
        assert!(!led.body.contains(FOLLOWER_NOTICE));
    }
    let has_button = |node: &Node| node.get("/letters?key=dead").body.contains("./redrive");
    assert!(has_button(leader) && !has_button(follower));

    let refusal = redrive(follower);
    assert_eq!(refusal.status, 409);
    assert!(refusal.body.contains(&format!("for clients is {}.", leader.address)));
    assert_eq!(client.call("XLEN dead").integer(), 1);
    assert_eq!(redrive(leader).status, 303);
    assert_eq!(client.call("XLEN dead").integer(), 0);
}

#[test]
fn a_cut_off_leader_never_shows_what_it_then_loses() {
    let group = Group::new(3, &[]).relayed().started();
    let leader = group.leader();
    let (node, mut client) = (&group[leader], group[leader].client());
    // Enough for a page to take many slices.
    load(&mut client, (0..3000).map(|index| format!("XADD kept:{index} 1 f v")));
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let watchers = ["/", "/metrics", "/stream?key=a-lost-stream"].map(|target| {
            scope.spawn(move || {
                let mut interrupted = false;
                while !is_over.load(Ordering::Relaxed) {
                    let response = node.get(target);
                    assert!(!response.body.contains("a-lost-stream"), "{target}");
                    interrupted |= response.body.contains("The leader has changed");
                }
                interrupted
            })
        });
        group.isolate(leader);
        client.send("XADD a-lost-stream 1 f v");
        let unanswered = client.try_read().is_err();
        // The watchers must end even if this fails.
        let reloaded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            poll("it shows its copy", || node.get("/stream?key=kept:2999").status == 200);
        }));
        is_over.store(true, Ordering::Relaxed);
        assert!(unanswered && reloaded.is_ok());
        assert!(watchers.into_iter().all(|watcher| watcher.join().unwrap()));
    });
    assert_eq!(node.get("/stream?key=a-lost-stream").status, 404);
}
