//! `XRILL.CLOCK` and `XRILL.FAULT`.

use crate::support::{Client, Process, wait_until};

const HOUR: u64 = 3_600_000;

/// A server whose clock stands at 1,000,000 ms.
fn frozen() -> (Process, Client) {
    let server = Process::xrill(&["--test-controls", "yes"]);
    let mut client = server.client();
    client.run("XRILL.CLOCK FREEZE 1000000");
    (server, client)
}

fn unix_ms(client: &mut Client) -> u64 {
    let time = client.call("TIME");
    let [seconds, micros] = [0, 1].map(|part| time[part].text().parse::<u64>().unwrap());
    seconds * 1000 + micros / 1000
}

#[test]
fn the_controls_are_refused_unless_enabled_at_start() {
    let server = Process::xrill(&[]);
    let mut client = server.client();
    assert!(client.call("CONFIG SET test-controls yes").is_error());
    for command in
        ["CLOCK FREEZE", "CLOCK ADVANCE 1", "CLOCK RESUME", "FAULT CLEAR", "FAULT ADD GET DELAY 1"]
    {
        let reply = client.call(&format!("XRILL.{command}"));
        assert!(reply.is_error() && reply.text().contains("--test-controls yes"), "{reply}");
    }
}

#[test]
fn a_bad_argument_is_named_and_changes_nothing() {
    let (_server, mut client) = frozen();
    for (command, named) in [
        ("CLOCK FREEZE soon", "unix-ms"),
        ("CLOCK FREEZE -1", "unix-ms"),
        ("CLOCK FREEZE 9223372036854775807", "unix-ms"),
        ("CLOCK FREEZE 5 extra", "extra"),
        ("CLOCK ADVANCE -1", "ms"),
        ("CLOCK ADVANCE 9223372036854775807", "ms"),
        ("CLOCK REWIND", "REWIND"),
        ("FAULT ADD NOSUCH DELAY 1", "NOSUCH"),
        ("FAULT ADD TIME EXPLODE now", "EXPLODE"),
        ("FAULT ADD TIME DROP DURING", "DURING"),
        ("FAULT ADD TIME DELAY long", "DELAY"),
        ("FAULT ADD TIME ERROR ''", "ERROR"),
        ("FAULT ADD TIME ERROR no TIMES 0", "TIMES"),
        ("FAULT ADD TIME ERROR no TIMES", "TIMES"),
        ("FAULT ADD TIME ERROR no TIMES 1 extra", "extra"),
        ("FAULT ADD XRILL.FAULT ERROR no", "XRILL.FAULT"),
        ("FAULT ADD xrill.fault|clear ERROR no", "XRILL.FAULT"),
    ] {
        let reply = client.call(&format!("XRILL.{command}")).to_string();
        assert!(reply.starts_with("-ERR ") && reply.contains(named), "{command} gave {reply}");
        assert_eq!(unix_ms(&mut client), 1_000_000);
    }
}

#[test]
fn the_clock_drives_ids_which_never_go_back() {
    let (_server, mut client) = frozen();
    assert_eq!(client.call("XADD s * f v"), r#""1000000-0""#);
    assert_eq!(client.call("XRILL.CLOCK ADVANCE 5"), "OK");
    assert_eq!(client.call("XADD s * f v"), r#""1000005-0""#);
    assert_eq!(client.call("XRILL.CLOCK FREEZE 0"), "OK");
    assert_eq!(client.call("TIME"), r#"["0", "0"]"#);
    assert_eq!(client.call("XADD s * f v"), r#""1000005-1""#);
}

#[test]
fn a_resumed_clock_runs_on_from_where_it_stood() {
    let (_server, mut client) = frozen();
    client.run(&format!("XRILL.CLOCK RESUME\nXRILL.CLOCK ADVANCE {HOUR}"));
    let advanced = unix_ms(&mut client);
    assert_eq!((advanced - 1_000_000) / HOUR, 1);
    wait_until("the clock moves", || unix_ms(&mut client) > advanced);
}

#[test]
fn the_clock_drives_idle_times() {
    let (_server, mut client) = frozen();
    client.run("XADD s 1-0 f v\nXGROUP CREATE s g 0\nXREADGROUP GROUP g ann STREAMS s >");
    client.run("XRILL.CLOCK ADVANCE 59999");
    assert_eq!(client.call("XPENDING s g - + 1"), r#"[["1-0", "ann", 59999, 1]]"#);
    assert_eq!(client.call("XAUTOCLAIM s g bo 60000 0 JUSTID")[1], "[]");
    client.run("XRILL.CLOCK ADVANCE 1");
    assert_eq!(client.call("XAUTOCLAIM s g bo 60000 0 JUSTID")[1], r#"["1-0"]"#);
}

#[test]
fn every_key_that_falls_due_is_gone_before_advance_replies() {
    let (_server, mut client) = frozen();
    let keys = (0..3000).map(|key| format!("XADD {key} * f v\r\nPEXPIRE {key} 100\r\n"));
    client.send_raw(keys.collect::<String>().as_bytes());
    (0..6000).for_each(|_| assert!(!client.read().is_error()));
    client.run("MULTI\nXRILL.CLOCK ADVANCE 100\nDBSIZE\nXRILL.CLOCK ADVANCE 1\nDBSIZE");
    assert_eq!(client.call("EXEC"), "[OK, 3000, OK, 0]");
}

#[test]
fn the_clock_drives_idempotence_windows() {
    let (_server, mut client) = frozen();
    client.run("XADD s 1-0 f v\nXCFGSET s IDMP-DURATION 10");
    let first = client.call("XADD s IDMP shop order-1 * f v");
    client.run("XRILL.CLOCK ADVANCE 9000");
    assert_eq!(client.call("XADD s IDMP shop order-1 * f v"), first);
    client.run("XRILL.CLOCK ADVANCE 2000");
    assert_eq!(client.call("XADD s IDMP shop order-1 * f v"), r#""1011000-0""#);
}

#[test]
fn a_blocked_read_times_out_by_either_clock() {
    let (server, mut client) = frozen();
    assert_eq!(client.call("XREAD BLOCK 10 STREAMS s $"), "nil-array");
    let mut reader = server.client();
    reader.send(&format!("XREAD BLOCK {HOUR} STREAMS s $"));
    client.wait_for_blocked(1);
    client.run(&format!("XRILL.CLOCK ADVANCE {}", HOUR - 1));
    assert_eq!(client.info("blocked_clients"), "1");
    client.run("XRILL.CLOCK ADVANCE 1");
    assert_eq!(client.info("blocked_clients"), "0");
    assert_eq!(reader.read(), "nil-array");
}

#[test]
fn advancing_wakes_a_reader_that_waits_to_claim() {
    let (server, mut client) = frozen();
    client.run("XADD s 1-0 f v\nXGROUP CREATE s g 0\nXREADGROUP GROUP g ann STREAMS s >");
    let mut reader = server.client();
    reader.send(&format!("XREADGROUP GROUP g bo BLOCK 0 CLAIM {HOUR} STREAMS s >"));
    client.wait_for_blocked(1);
    client.run(&format!("XRILL.CLOCK ADVANCE {HOUR}"));
    assert_eq!(client.call("XPENDING s g - + 1"), r#"[["1-0", "bo", 0, 2]]"#);
    assert_eq!(reader.read()[0][1][0][0], r#""1-0""#);
}

#[test]
fn errors_hit_the_next_calls_from_any_connection_in_the_order_added() {
    let (server, mut client) = frozen();
    client.run("XRILL.FAULT ADD xadd ERROR 'LOADING wait' TIMES 2\nXRILL.FAULT ADD XADD ERROR NO");
    assert_eq!(client.call("XADD s * f v"), "-LOADING wait");
    assert_eq!(client.call("XLEN s"), "0");
    assert_eq!(server.client().call("XADD s * f v"), "-LOADING wait");
    assert_eq!(client.call("XADD s * f v"), "-NO");
    assert_eq!(client.call("XADD s * f v"), r#""1000000-0""#);
}

#[test]
fn an_error_stays_on_one_line() {
    let (_server, mut client) = frozen();
    client.call_args(&["XRILL.FAULT", "ADD", "PING", "ERROR", "ERR a\r\n+b"]);
    assert_eq!(client.call("PING"), "-ERR a  +b");
    assert_eq!(client.call("PING"), "PONG");
}

#[test]
fn a_fault_names_a_whole_command_or_one_subcommand() {
    let (_server, mut client) = frozen();
    client.run("XRILL.FAULT ADD client|getname ERROR ONE\nCLIENT ID");
    client.run("XRILL.FAULT ADD client ERROR ANY");
    assert_eq!(client.call("CLIENT ID"), "-ANY");
    assert_eq!(client.call("CLIENT GETNAME"), "-ONE");
}

#[test]
fn an_error_while_queueing_aborts_the_transaction() {
    let (_server, mut client) = frozen();
    client.run("XRILL.FAULT ADD XLEN ERROR NO\nMULTI\nXADD s * f v");
    assert_eq!(client.call("XLEN s"), "-NO");
    assert!(client.call("EXEC").text().starts_with("EXECABORT"));
    assert_eq!(client.call("DBSIZE"), "0");
}

#[test]
fn an_error_on_exec_is_given_as_written_and_ends_the_transaction() {
    let (_server, mut client) = frozen();
    client.run("XRILL.FAULT ADD EXEC ERROR 'TRYAGAIN later'\nMULTI\nXADD k * f v");
    assert_eq!(client.call("EXEC"), "-TRYAGAIN later");
    assert_eq!(client.call("DBSIZE"), "0");
}

#[test]
fn clear_removes_the_faults_to_come() {
    let (_server, mut client) = frozen();
    client.run("XRILL.FAULT ADD PING DROP BEFORE TIMES 100\nXRILL.FAULT CLEAR");
    assert_eq!(client.call("PING"), "PONG");
}

#[test]
fn a_delay_holds_up_its_own_connection_alone() {
    let (server, mut client) = frozen();
    client.run(&format!("XRILL.FAULT ADD XADD DELAY {HOUR}"));
    let mut slow = server.client();
    let id = slow.call("CLIENT ID");
    slow.send_raw(b"XADD s * f v\r\nXLEN s\r\n");
    wait_until("it is delayed", || client.call("CLIENT LIST").text().contains("cmd=xadd"));
    assert_eq!(client.call(&format!("CLIENT UNBLOCK {id}")), "0");
    assert_eq!(client.call("XADD s * f v"), r#""1000000-0""#);
    client.run(&format!("XRILL.CLOCK ADVANCE {HOUR}"));
    assert_eq!(slow.read(), r#""4600000-0""#);
    assert_eq!(slow.read(), "2");
}

#[test]
fn a_delayed_command_runs_though_its_client_has_given_up() {
    let (server, mut client) = frozen();
    client.run(&format!("XRILL.FAULT ADD XADD DELAY {HOUR}"));
    let mut impatient = server.client();
    impatient.send_raw(b"XADD s * f v\r\nXLEN s\r\n");
    impatient.socket().shutdown(std::net::Shutdown::Write).unwrap();
    client.wait_for_blocked(1);
    client.run(&format!("XRILL.CLOCK ADVANCE {HOUR}"));
    assert_eq!(impatient.read_until_closed(), "$9\r\n4600000-0\r\n:1\r\n");
}

#[test]
fn a_delay_ends_in_real_time_too() {
    let (_server, mut client) = frozen();
    client.run("XRILL.FAULT ADD PING DELAY 50");
    let start = std::time::Instant::now();
    assert_eq!(client.call("PING"), "PONG");
    assert!(start.elapsed().as_millis() >= 50);
}

#[test]
fn a_drop_loses_the_reply_and_the_rest_of_the_pipeline() {
    for (moment, length) in [("BEFORE", "0"), ("AFTER", "1")] {
        let (server, mut client) = frozen();
        client.run(&format!("XRILL.FAULT ADD XADD DROP {moment}"));
        client.send_raw(b"PING\r\nXADD s * f v\r\nXADD s * f v\r\n");
        assert_eq!(client.read_until_closed(), "+PONG\r\n");
        assert_eq!(server.client().call("XLEN s"), length);
    }
}

#[test]
fn a_drop_after_a_blocked_read_leaves_its_entry_pending() {
    let (server, mut client) = frozen();
    client.run("XGROUP CREATE s g $ MKSTREAM\nXRILL.FAULT ADD XREADGROUP DROP AFTER");
    let mut reader = server.client();
    reader.send("XREADGROUP GROUP g ann BLOCK 0 STREAMS s >");
    client.wait_for_blocked(1);
    client.run("XADD s 1-0 f v");
    assert_eq!(reader.read_until_closed(), "");
    assert_eq!(client.call("XPENDING s g - + 1"), r#"[["1-0", "ann", 0, 1]]"#);
}

#[test]
fn a_drop_after_reset_is_not_undone_by_it() {
    let (_server, mut client) = frozen();
    client.run("XRILL.FAULT ADD RESET DROP AFTER");
    client.send_raw(b"RESET\r\nQUIT\r\n");
    assert_eq!(client.read_until_closed(), "");
}

#[test]
fn a_delayed_command_that_is_then_refused_does_not_shield_the_next() {
    let (server, mut client) = frozen();
    client.run(&format!("XRILL.FAULT ADD XADD DELAY {HOUR}\nXRILL.FAULT ADD XLEN ERROR NO"));
    let mut slow = server.client();
    slow.send_raw(b"XADD s * f v\r\nXLEN s\r\n");
    wait_until("it is delayed", || client.call("CLIENT LIST").text().contains("cmd=xadd"));
    client.run(&format!("CONFIG SET maxmemory 1\nXRILL.CLOCK ADVANCE {HOUR}"));
    assert!(slow.read().text().starts_with("OOM"));
    assert_eq!(slow.read(), "-NO");
}

#[test]
fn advancing_announces_the_keys_that_expire() {
    let (server, mut client) = frozen();
    let mut listener = server.client();
    listener.run("SUBSCRIBE __keyevent@0__:expired");
    client.run("CONFIG SET notify-keyspace-events Ex\nSET late v PX 20\nSET soon v PX 10");
    client.run("XRILL.CLOCK ADVANCE 21");
    assert_eq!([listener.read()[2].text(), listener.read()[2].text()], ["soon", "late"]);
}

#[test]
fn the_controls_obey_acls() {
    let (_server, mut client) = frozen();
    client.run("ACL SETUSER app on nopass ~* +@all -@admin\nAUTH app any");
    for command in ["XRILL.CLOCK ADVANCE 1", "XRILL.FAULT ADD PING DROP BEFORE"] {
        assert!(client.call(command).text().starts_with("NOPERM"), "{command}");
    }
}

#[test]
fn only_so_many_faults_can_wait() {
    let (_server, mut client) = frozen();
    client.run(&"XRILL.FAULT ADD XLEN ERROR NO\n".repeat(1024));
    assert_eq!(
        client.call("XRILL.FAULT ADD PING ERROR NO"),
        "-ERR 1024 faults are already waiting"
    );
    assert_eq!(client.call("PING"), "PONG");
}

#[test]
fn a_script_is_struck_whole_and_its_commands_never() {
    let (server, mut client) = frozen();
    let script = ["EVAL", "return redis.call('XADD', 's', '*', 'f', 'v')", "0"];
    client.run("XRILL.FAULT ADD XADD ERROR NO\nXRILL.FAULT ADD EVAL DELAY 1");
    client.run("XRILL.FAULT ADD EVAL DROP AFTER");
    assert_eq!(client.call_args(&script), r#""1000000-0""#);
    client.send_args(&script);
    assert_eq!(client.read_until_closed(), "");
    let mut client = server.client();
    assert_eq!([client.call("XLEN s"), client.call("XADD s * f v")], ["2", "-NO"]);
}
