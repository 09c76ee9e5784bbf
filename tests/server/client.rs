//! `CLIENT`'s subcommands that involve other connections. The live tests run these on Redis too.

use crate::start;
use crate::support::{Client, Process};

fn two_clients() -> (Process, Client, Client, i64) {
    let server = start(&[]);
    let (admin, mut other) = (server.client(), server.client());
    let id = other.call("CLIENT ID").integer();
    (server, admin, other, id)
}

#[track_caller]
fn assert_listed_with(admin: &mut Client, id: i64, fields: &str) {
    let line = admin.call(&format!("CLIENT LIST ID {id}")).text();
    for field in fields.split(' ') {
        assert!(line.split_whitespace().any(|listed| listed == field), "no {field} in {line}");
    }
}

#[test]
fn list_follows_a_connections_state() {
    let (server, mut admin, mut other, id) = two_clients();
    let address = other.socket().local_addr().unwrap();
    assert_listed_with(&mut admin, id, &format!("addr={address} laddr={}", server.address));
    assert_listed_with(&mut admin, id, "name= flags=N db=0 multi=-1 cmd=client|id resp=2");
    other.run("CLIENT SETNAME ann\nCLIENT SETINFO LIB-NAME lib\nCLIENT SETINFO LIB-VER 1.2");
    assert_listed_with(&mut admin, id, "name=ann lib-name=lib lib-ver=1.2 user=default tot-cmds=4");
    other.run("SELECT 3\nWATCH a b\nMULTI\nPING");
    assert_listed_with(&mut admin, id, "flags=x db=3 multi=1 watch=2");
    other.run("DISCARD\nHELLO 3\nSUBSCRIBE a\nPSUBSCRIBE b\nSSUBSCRIBE c");
    assert_listed_with(&mut admin, id, "flags=P sub=1 psub=1 ssub=1 resp=3 watch=0");
    assert_eq!(admin.call("CLIENT LIST TYPE pubsub").text().lines().count(), 1);
    other.run("RESET");
    assert_listed_with(&mut admin, id, "name= flags=N db=0 sub=0 resp=2");
    other.send("XREAD BLOCK 0 STREAMS s $");
    admin.wait_for_blocked(1);
    assert_listed_with(&mut admin, id, "flags=b cmd=xread");
}

#[test]
fn list_by_id_keeps_the_order_asked_for() {
    let (_server, mut admin, _other, id) = two_clients();
    let own = admin.call("CLIENT ID");
    let list = admin.call(&format!("CLIENT LIST ID {id} {own} {id}")).text();
    let ids: Vec<_> = list.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(ids, [format!("id={id}"), format!("id={own}"), format!("id={id}")]);
}

#[test]
fn info_has_the_fields_in_order() {
    let info = start(&[]).client().call("CLIENT INFO").text();
    let names: Vec<_> = info.split(' ').map(|field| field.split_once('=').unwrap().0).collect();
    let expected = "id addr laddr fd name age idle flags db sub psub ssub multi watch qbuf \
        qbuf-free argv-mem multi-mem rbs rbp obl oll omem omem-shared omem-unshared tot-mem events \
        cmd user redir resp lib-name lib-ver io-thread tot-net-in tot-net-out tot-cmds";
    assert_eq!(names[..37].join(" "), expected);
}

#[test]
fn kill_ends_the_connections_that_match_every_filter() {
    let (server, mut admin, mut other, id) = two_clients();
    assert_eq!(admin.call(&format!("CLIENT KILL ID {id} TYPE pubsub")), "0");
    assert_eq!(admin.call(&format!("CLIENT KILL USER default LADDR {}", server.address)), "1");
    assert_eq!(other.read_until_closed(), "");
    assert_eq!(admin.call("CLIENT KILL TYPE normal SKIPME no"), "1");
    assert_eq!(admin.read_until_closed(), "");
}

#[test]
fn a_killed_reader_is_given_nothing() {
    let (_server, mut admin, mut other, _) = two_clients();
    admin.run("XGROUP CREATE s g $ MKSTREAM");
    other.send("XREADGROUP GROUP g ann BLOCK 0 STREAMS s >");
    admin.wait_for_blocked(1);
    let address = other.socket().local_addr().unwrap();
    admin.run(&format!("MULTI\nXADD s 1-0 f v\nCLIENT KILL {address}"));
    assert_eq!(admin.call("EXEC"), r#"["1-0", OK]"#);
    assert_eq!(other.read_until_closed(), "");
    assert_eq!(admin.call("XPENDING s g")[0], "0");
}

#[test]
fn unblock_ends_a_wait_as_a_timeout_or_an_error() {
    let (_server, mut admin, mut other, id) = two_clients();
    assert_eq!(admin.call(&format!("CLIENT UNBLOCK {id}")), "0");
    let error = "-UNBLOCKED client unblocked via CLIENT UNBLOCK";
    for (reason, reply) in [("", "nil-array"), ("TIMEOUT", "nil-array"), ("ERROR", error)] {
        other.send_raw(b"XREAD BLOCK 0 STREAMS s $\r\nPING\r\n");
        admin.wait_for_blocked(1);
        assert_eq!(admin.call(&format!("CLIENT UNBLOCK {id} {reason}")), "1");
        assert_eq!([other.read(), other.read()], [reply, "PONG"]);
    }
}

#[test]
fn reply_silences_one_command_or_all() {
    let (_server, mut client, ..) = two_clients();
    client.send_raw(b"CLIENT REPLY SKIP\r\nECHO 1\r\nECHO 2\r\n");
    assert_eq!(client.read(), r#""2""#);
    client.send_raw(b"CLIENT REPLY OFF\r\nXADD k * f v\r\nNOSUCH\r\nCLIENT REPLY SKIP\r\nPING\r\n");
    assert_eq!(client.call("CLIENT REPLY ON"), "OK");
    assert_eq!(client.call("XLEN k"), "1");
}

#[test]
fn reply_off_does_not_silence_subscriptions() {
    let (_server, mut admin, mut other, _) = two_clients();
    other.send_raw(b"CLIENT REPLY OFF\r\nSUBSCRIBE news\r\nUNSUBSCRIBE none\r\n");
    assert_eq!(other.read(), r#"["subscribe", "news", 1]"#);
    assert_eq!(other.read(), r#"["unsubscribe", "none", 1]"#);
    admin.run("PUBLISH news hello");
    assert_eq!(other.read(), r#"["message", "news", "hello"]"#);
}
