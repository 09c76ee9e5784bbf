//! Malformed, huge, slow and greedy clients.

use std::io::Write;
use std::net::{Shutdown, TcpStream};

use xrill::Server;

use crate::support::{Client, Process, encode, wait_until};

#[test]
fn a_protocol_error_follows_the_good_replies_and_closes_that_connection_alone() {
    let server = Server::start().unwrap();
    let mut bystander = Client::connect(server.address());
    for (request, message) in [
        (b"*x\r\n".to_vec(), "invalid multibulk length"),
        (b"*2147483648\r\n".to_vec(), "invalid multibulk length"),
        (b"*1\r\n:1\r\n".to_vec(), "expected '$', got ':'"),
        (b"*1\r\n$-1\r\n".to_vec(), "invalid bulk length"),
        (b"*1\r\n$536870913\r\n".to_vec(), "invalid bulk length"),
        (b"ECHO \"open\r\n".to_vec(), "unbalanced quotes in request"),
        (vec![b'a'; 65_537], "too big inline request"),
    ] {
        let mut client = Client::connect(server.address());
        client.send_raw(&[b"PING\r\n", &request[..]].concat());
        assert_eq!(
            client.read_until_closed(),
            format!("+PONG\r\n-ERR Protocol error: {message}\r\n")
        );
    }
    assert_eq!(bystander.call("PING"), "PONG");
}

#[test]
fn inline_commands_and_empty_requests_are_taken() {
    let server = Server::start().unwrap();
    let mut client = Client::connect(server.address());
    client.send_raw(b"\r\n*0\r\n*-1\r\n  echo \"a\\x20b\"\n");
    assert_eq!(client.read(), r#""a b""#);
}

#[test]
fn an_http_request_is_hung_up_on_before_its_body_runs() {
    let server = Server::start().unwrap();
    for head in ["POST / HTTP/1.1\r\n", "GET / HTTP/1.1\r\nHost: localhost\r\n"] {
        let mut client = Client::connect(server.address());
        client.send_raw(format!("{head}\r\nXADD s * f v\r\n").as_bytes());
        client.read_until_closed();
    }
    assert_eq!(Client::connect(server.address()).call("DBSIZE"), "0");
}

#[test]
fn requests_are_small_until_the_password_is_given() {
    let server = Server::start_with(["--requirepass", "secret"]).unwrap();
    for (request, kind) in [("*11\r\n", "multibulk"), ("*1\r\n$16385\r\n", "bulk")] {
        let mut client = Client::connect(server.address());
        client.send_raw(request.as_bytes());
        assert_eq!(
            client.read_until_closed(),
            format!("-ERR Protocol error: unauthenticated {kind} length\r\n")
        );
    }
    let mut client = Client::connect(server.address());
    assert_eq!(client.call("XLEN s"), "-NOAUTH Authentication required.");
    client.send_raw(b"AUTH secret\r\n");
    client.send("EXISTS a b c d e f g h i j k");
    assert_eq!([client.read(), client.read()], ["OK", "0"]);
}

#[test]
fn a_declared_length_allocates_nothing() {
    let server = Process::xrill_limited("-v 8000000", &[]);
    let mut observer = server.client();
    let (memory, received) =
        (observer.info_number("used_memory"), observer.info_number("total_net_input_bytes"));
    let mut clients: Vec<_> = (0..100).map(|_| server.client()).collect();
    let request = b"*2000000000\r\n$500000000\r\nabc";
    clients.iter_mut().for_each(|client| client.send_raw(request));
    wait_until("all is read", || observer.info_number("total_net_input_bytes") > received + 2800);
    assert!(observer.info_number("used_memory") < memory + 5_000_000);
}

#[test]
fn a_client_past_the_query_buffer_limit_is_dropped() {
    let server = Server::start_with(["--client-query-buffer-limit", "1mb"]).unwrap();
    let mut client = Client::connect(server.address());
    client.send_raw(b"*2\r\n$4\r\nECHO\r\n$9000000\r\n");
    // The server may hang up before it is all written.
    let _ = client.socket().write_all(&vec![b'x'; 2_000_000]);
    assert_eq!(client.read_until_closed(), "");
    let mut observer = Client::connect(server.address());
    assert_eq!(observer.info_number("client_query_buffer_limit_disconnections"), 1);
}

#[test]
fn a_large_request_may_arrive_in_small_pieces() {
    let server = Server::start().unwrap();
    let (mut client, mut request) = (Client::connect(server.address()), Vec::new());
    let words = ["EXISTS"].into_iter().chain(std::iter::repeat_n("some-key", 200_000));
    encode(&mut request, &words.collect::<Vec<_>>());
    request.chunks(251).for_each(|piece| client.send_raw(piece));
    assert_eq!(client.read(), "0");
}

#[test]
fn a_client_that_never_reads_is_made_to_wait() {
    let server = Process::xrill(&[]);
    let (mut greedy, mut observer) = (server.client(), server.client());
    greedy.call_args(&["XADD", "s", "1-0", "f", &"v".repeat(1_000_000)]);
    let before = observer.info_number("used_memory");
    greedy.send_raw("XRANGE s - +\r\n".repeat(300).as_bytes());
    wait_until("a read has run", || observer.call("INFO commandstats").text().contains("xrange"));
    for _ in 0..20 {
        assert!(observer.info_number("used_memory") < before + 20_000_000);
    }
    assert!((0..300).all(|_| greedy.read()[0][1][1].bytes().len() == 1_000_000));
}

#[test]
fn a_client_may_write_a_whole_pipeline_before_it_reads() {
    let server = Server::start().unwrap();
    let (mut client, mut request) = (Client::connect(server.address()), Vec::new());
    let word = "w".repeat(100);
    encode(&mut request, &["ECHO", &word]);
    client.send_raw(&request.repeat(400_000));
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert!(client.read_until_closed() == format!("$100\r\n{word}\r\n").repeat(400_000));
}

#[test]
fn ten_thousand_connections_are_served_and_the_next_is_refused() {
    use rustix::process::{Resource::Nofile, getrlimit, setrlimit};
    let mut limit = getrlimit(Nofile);
    limit.current = limit.current.map(|current| current.max(12_000));
    setrlimit(Nofile, limit).expect("this test needs a hard limit of 12,000 open files");
    let server = Process::xrill_limited("-Sn 1024", &[]);
    let connect = |_| {
        let mut client = server.client();
        assert_eq!(client.call("PING"), "PONG");
        client
    };
    let mut clients: Vec<_> = (0..10_000).map(connect).collect();
    assert_eq!(server.client().read_until_closed(), "-ERR max number of clients reached\r\n");
    assert_eq!(clients[0].call("PING"), "PONG");
}

#[test]
fn running_out_of_descriptors_does_not_end_the_server() {
    let server = Process::xrill_limited("-n 64", &[]);
    let mut first = server.client();
    assert_eq!(first.call("PING"), "PONG");
    let crowd: Vec<_> = (0..100).map(|_| TcpStream::connect(server.address).unwrap()).collect();
    assert_eq!(first.call("PING"), "PONG");
    drop(crowd);
    wait_until("a newcomer is served", || {
        let mut newcomer = server.client();
        newcomer.send("PING");
        newcomer.try_read().is_ok_and(|reply| reply == "PONG")
    });
}

#[test]
fn replies_and_messages_of_several_megabytes_arrive_whole() {
    let server = Process::xrill(&[]);
    let (mut client, mut listener) = (server.client(), server.client().resp3());
    let value = |number: usize| format!("{number:07}").repeat(10_000);
    client.run("XGROUP CREATE s g 0 MKSTREAM");
    for number in 1..=40 {
        client.call_args(&["XADD", "s", &number.to_string(), "f", &value(number)]);
    }
    let entries = client.call("XRANGE s - +");
    let values = entries.items().iter().map(|entry| entry[1][1].text());
    assert!(values.eq((1..=40).map(value)));
    assert!(client.call("XREADGROUP GROUP g ann COUNT 1000 STREAMS s >")[0][1] == entries);
    let claimed = client.call("XAUTOCLAIM s g bo 0 0 COUNT 1000");
    assert!(claimed[0].text() == "0-0" && claimed[1] == entries);
    let script = "return redis.call('XRANGE', 's', '-', '+')";
    assert!(client.call_args(&["EVAL", script, "0"]) == entries);

    listener.run("SUBSCRIBE news");
    let message = value(1).repeat(30);
    client.call_args(&["PUBLISH", "news", &message]);
    assert!(listener.read()[2].text() == message);
}
