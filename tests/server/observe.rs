//! `SLOWLOG`, `LATENCY` and `MONITOR`. The live tests run these on Redis too.

use crate::start;
use crate::support::{Client, Process, Reply};

fn logging_everything() -> (Process, Client) {
    let server = start(&["--slowlog-log-slower-than", "0"]);
    let client = server.client();
    (server, client)
}

fn monitored() -> (Process, Client, Client) {
    let server = start(&[]);
    let (mut monitor, client) = (server.client(), server.client());
    assert_eq!(monitor.call("MONITOR"), "OK");
    (server, monitor, client)
}

fn newest_slow_command(client: &mut Client) -> Reply {
    client.call("SLOWLOG GET 1")[0].clone()
}

/// The command in a monitor's next line.
fn next_shown(monitor: &mut Client) -> String {
    monitor.read().text().split_once("] ").unwrap().1.to_owned()
}

#[test]
fn a_slow_command_is_kept_with_its_client() {
    let (_server, mut client) = logging_everything();
    client.run("CLIENT SETNAME worker\nXADD s 1-0 f v");
    let entry = newest_slow_command(&mut client);
    let now: i64 = client.call("TIME")[0].text().parse().unwrap();
    assert_eq!(entry[0], "1");
    assert!((now - 60..=now).contains(&entry[1].integer()));
    assert_eq!(entry[3], r#"["XADD", "s", "1-0", "f", "v"]"#);
    assert_eq!(entry[4].text(), client.socket().local_addr().unwrap().to_string());
    assert_eq!(entry[5], r#""worker""#);
    assert_eq!(entry.items().len(), 6);
}

#[test]
fn the_slow_log_is_bounded_and_can_be_reset_or_turned_off() {
    let (_server, mut client) = logging_everything();
    client.run(&format!("CONFIG SET slowlog-max-len 12\n{}", "PING\n".repeat(20)));
    assert_eq!(client.call("SLOWLOG LEN"), "12");
    assert_eq!(client.call("SLOWLOG GET").items().len(), 10);
    assert_eq!(client.call("SLOWLOG GET -1").items().len(), 12);
    client.run("CONFIG SET slowlog-max-len 2 slowlog-log-slower-than -1\nSLOWLOG RESET\nPING");
    assert_eq!(client.call("SLOWLOG LEN"), "0");
}

#[test]
fn the_slow_log_shortens_long_commands() {
    let (_server, mut client) = logging_everything();
    client.run(&format!("DEL {} {} {}", "a".repeat(128), "b".repeat(130), "k ".repeat(37)));
    let words = &newest_slow_command(&mut client)[3];
    assert_eq!(words[1].text(), "a".repeat(128));
    assert_eq!(words[2].text(), "b".repeat(128) + "... (2 more bytes)");
    assert_eq!(words.items()[31..], [r#""... (9 more arguments)""#]);
}

#[test]
fn the_slow_log_has_a_transactions_commands_but_not_exec() {
    let (_server, mut client) = logging_everything();
    client.run("MULTI\nXLEN s\nEXEC");
    assert_eq!(newest_slow_command(&mut client)[3], r#"["XLEN", "s"]"#);
}

#[test]
fn passwords_reach_neither_the_slow_log_nor_a_monitor() {
    let (server, mut client) = logging_everything();
    let mut monitor = server.client();
    monitor.run("MONITOR");
    client.run("CONFIG SET maxclients 100 REQUIREPASS secret\nAUTH secret\nAUTH default secret");
    client.run("HELLO 2 SETNAME ann AUTH default secret\nECHO end");
    let shown = std::iter::repeat_with(|| next_shown(&mut monitor));
    let shown: Vec<_> = shown.take_while(|command| command != r#""ECHO" "end""#).collect();
    let expected = [
        r#""AUTH" "(redacted)""#,
        r#""AUTH" "(redacted)" "(redacted)""#,
        r#""HELLO" "2" "SETNAME" "ann" "AUTH" "(redacted)" "(redacted)""#,
    ];
    assert_eq!(shown, expected);
    let log = client.call("SLOWLOG GET -1").to_string();
    assert!(log.contains(r#""REQUIREPASS", "(redacted)""#) && !log.contains("secret"), "{log}");
}

#[test]
fn the_slow_log_hides_users_names_and_rules() {
    let (_server, mut client) = logging_everything();
    for command in ["SETUSER ann >secret", "GETUSER ann", "DELUSER ann"] {
        client.run(&format!("ACL {command}"));
        let words = newest_slow_command(&mut client)[3].clone();
        assert_eq!(words.items()[2..], vec![r#""(redacted)""#; command.matches(' ').count()]);
    }
}

/// Redis does keep this password, so the server is xrill in the live tests too.
#[test]
fn the_slow_log_hides_the_arguments_of_a_dry_run() {
    let server = Process::xrill(&["--slowlog-log-slower-than", "0"]);
    let mut client = server.client();
    client.run("ACL DRYRUN default AUTH secret");
    let words = r#"["ACL", "DRYRUN", "default", "AUTH", "(redacted)"]"#;
    assert_eq!(newest_slow_command(&mut client)[3], words);
}

#[test]
fn a_monitor_line_has_the_time_database_address_and_escaped_words() {
    let (_server, mut monitor, mut client) = monitored();
    client.run("SELECT 2");
    client.call_args(&[&b"ECHO"[..], b"a \"b\" 'c' \\ \r\n\t\x07\x08\x00\xff"]);
    assert_eq!(next_shown(&mut monitor), r#""SELECT" "2""#);
    let line = monitor.read().text();
    let (time, rest) = line.split_once(' ').unwrap();
    assert_eq!(time.split('.').map(str::len).collect::<Vec<_>>(), [10, 6]);
    let address = client.socket().local_addr().unwrap();
    assert_eq!(rest, format!(r#"[2 {address}] "ECHO" "a \"b\" 'c' \\ \r\n\t\a\b\x00\xff""#));
}

#[test]
fn a_monitor_sees_what_ran_but_not_what_was_refused_or_administrative() {
    let (_server, mut monitor, mut client) = monitored();
    for command in ["NOSUCH", "XLEN", "CONFIG GET port", "XRANGE s x y", "MULTI", "PING", "EXEC"] {
        client.call(command);
    }
    for shown in [r#""XRANGE" "s" "x" "y""#, r#""MULTI""#, r#""PING""#, r#""EXEC""#] {
        assert_eq!(next_shown(&mut monitor), shown);
    }
}

#[test]
fn a_monitor_sees_a_blocked_read_once() {
    let (server, mut monitor, mut client) = monitored();
    let mut reader = server.client();
    reader.send("XREAD BLOCK 0 STREAMS s 0-0");
    assert_eq!(next_shown(&mut monitor), r#""XREAD" "BLOCK" "0" "STREAMS" "s" "0-0""#);
    client.run("XADD s 1-0 f v\nPING");
    assert_eq!(next_shown(&mut monitor), r#""XADD" "s" "1-0" "f" "v""#);
    assert_eq!(next_shown(&mut monitor), r#""PING""#);
}

#[test]
fn a_monitor_sees_a_script_and_then_its_commands() {
    let (_server, mut monitor, mut client) = monitored();
    client.call_args(&["EVAL", "return redis.call('XLEN', 's')", "0"]);
    assert_eq!(next_shown(&mut monitor), r#""EVAL" "return redis.call('XLEN', 's')" "0""#);
    assert_eq!(monitor.read().text().split_once(' ').unwrap().1, r#"[0 lua] "XLEN" "s""#);
}

#[test]
fn reset_ends_monitoring() {
    let (_server, mut monitor, mut client) = monitored();
    assert_eq!(monitor.call("RESET"), "RESET");
    client.run("ECHO unseen");
    assert_eq!(monitor.call("PING"), "PONG");
}

#[test]
fn latency_keeps_spikes_once_it_has_a_threshold() {
    const SLOW: &str = "EVAL 'local t = os.clock() repeat until os.clock() > t + 0.03' 0";
    let server = start(&[]);
    let mut client = server.client();
    client.run(SLOW);
    assert_eq!(client.call("LATENCY LATEST"), "[]");
    client.run(&format!("CONFIG SET latency-monitor-threshold 10\n{SLOW}"));
    client.run("CONFIG SET latency-monitor-threshold 0");

    let latest = &client.call("LATENCY LATEST")[0];
    assert_eq!(latest[0], r#""command""#);
    assert!(latest[2].integer() >= 10 && latest[3].integer() >= latest[2].integer());
    let history = client.call("LATENCY HISTORY command");
    assert_eq!(
        history.items().last().unwrap().to_string(),
        format!("[{}, {}]", latest[1], latest[2])
    );
    assert_eq!(client.call("LATENCY HISTORY other"), "[]");
    assert_eq!(client.call("LATENCY RESET other"), "0");
    assert_eq!(client.call("LATENCY RESET COMMAND command"), "1");
    assert_eq!(client.call("LATENCY LATEST"), "[]");
}
