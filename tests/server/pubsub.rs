//! Pub/Sub beyond what a transcript can hold: bytes, volume, and subscribers that fall behind.

use crate::support::{Client, Process, wait_until};

fn subscriber(server: &Process) -> Client {
    let mut client = server.client();
    assert_eq!(client.call("SUBSCRIBE news"), r#"["subscribe", "news", 1]"#);
    client
}

fn publish_100_kb(client: &mut Client) -> i64 {
    client.call_args(&["PUBLISH", "news", &"x".repeat(100_000)]).integer()
}

#[test]
fn channels_and_messages_are_binary_safe() {
    let server = Process::xrill(&[]);
    let (mut listener, bytes) = (server.client(), (0..=255).collect::<Vec<u8>>());
    listener.call_args(&[&b"SUBSCRIBE"[..], &bytes]);
    assert_eq!(server.client().call_args(&[&b"PUBLISH"[..], &bytes, &bytes]), "1");
    let message = listener.read();
    assert_eq!([message[1].bytes(), message[2].bytes()], [&bytes, &bytes]);
}

#[test]
fn each_subscriber_gets_every_message_in_order() {
    let server = Process::xrill(&[]);
    let (mut publisher, listeners) = (server.client(), [(); 3].map(|()| subscriber(&server)));
    (0..2000).for_each(|number| publisher.send(&format!("PUBLISH news {number}")));
    for mut listener in listeners {
        (0..2000).for_each(|number| assert_eq!(listener.read()[2].text(), number.to_string()));
    }
}

#[test]
fn a_push_never_lands_inside_a_reply() {
    let server = Process::xrill(&[]);
    let mut client = server.client().resp3();
    client.run("SUBSCRIBE news\nMULTI\nPUBLISH news hello\nPING");
    assert_eq!(client.call("EXEC"), "[1, PONG]");
    assert_eq!(client.read(), r#">["message", "news", "hello"]"#);
}

#[test]
fn a_blocked_client_still_gets_pushes() {
    let server = Process::xrill(&[]);
    let (mut reader, mut writer) = (server.client().resp3(), server.client());
    reader.run("SUBSCRIBE news");
    reader.send("XREAD BLOCK 0 STREAMS s $");
    writer.wait_for_blocked(1);
    writer.run("PUBLISH news hello");
    assert_eq!(reader.read(), r#">["message", "news", "hello"]"#);
    writer.run("XADD s 1-0 f v");
    assert_eq!(reader.read(), r#"{"s": [["1-0", ["f", "v"]]]}"#);
}

#[test]
fn the_hard_limit_drops_a_stalled_subscriber_and_spares_one_that_reads() {
    let server = Process::xrill(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut stalled, mut reading) = (subscriber(&server), subscriber(&server));
    let mut publisher = server.client();
    wait_until("one is dropped", || {
        let recipients = publish_100_kb(&mut publisher);
        assert_eq!(reading.read()[2].bytes().len(), 100_000);
        recipients == 1
    });
    stalled.read_until_closed();
    assert_eq!(publisher.info("client_output_buffer_limit_disconnections"), "1");
    server.wait_for_log("bytes unread");
}

#[test]
fn one_message_over_the_hard_limit_drops_its_subscribers() {
    let server = Process::xrill(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (listeners, mut publisher) = ([(); 3].map(|()| subscriber(&server)), server.client());
    assert_eq!(publisher.call_args(&["PUBLISH", "news", &"x".repeat(2 << 20)]), "3");
    for mut listener in listeners {
        assert_eq!(listener.read_until_closed(), "");
    }
    assert_eq!(publisher.info("client_output_buffer_limit_disconnections"), "3");
}

#[test]
fn a_script_drops_its_listeners_at_the_hard_limit_and_not_at_its_end() {
    let server = Process::xrill(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut listener, mut monitor) = (subscriber(&server), server.client());
    monitor.run("MONITOR");
    let script = "for sent = 0, 100 do \
        if redis.call('publish', 'news', ('x'):rep(1e5)) == 0 then return sent end end";
    let mut publisher = server.client();
    let sent = publisher.call_args(&["EVAL", script, "0"]).integer();
    assert!((10..=22).contains(&sent), "{sent}");
    assert_eq!(listener.read_until_closed(), "");
    assert_eq!(monitor.read_until_closed(), "");
    assert_eq!(publisher.info("client_output_buffer_limit_disconnections"), "2");
}

#[test]
fn a_stalled_monitor_is_dropped_as_a_subscriber_is() {
    let server = Process::xrill(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut monitor, mut client) = (server.client(), server.client());
    monitor.run("MONITOR");
    wait_until("it is dropped", || {
        publish_100_kb(&mut client);
        client.info("client_output_buffer_limit_disconnections") == "1"
    });
    monitor.read_until_closed();
}

#[test]
fn the_soft_limit_drops_a_subscriber_that_stays_over_it() {
    let server = Process::xrill(&["--client-output-buffer-limit", "pubsub 0 200kb 1"]);
    let (_stalled, mut publisher) = (subscriber(&server), server.client());
    // This is more than the kernel buffers. No later message is needed to notice the time.
    for _ in 0..150 {
        publish_100_kb(&mut publisher);
    }
    wait_until("it is dropped", || publisher.call("PUBSUB NUMSUB news")[1] == "0");
    assert_eq!(publisher.info("client_output_buffer_limit_disconnections"), "1");
}

#[test]
fn an_idle_subscriber_outlasts_the_timeout() {
    let server = Process::xrill(&["--timeout", "1"]);
    let mut listener = subscriber(&server);
    assert_eq!(server.client().read_until_closed(), "");
    assert_eq!(listener.call("PING"), r#"["pong", ""]"#);
}
