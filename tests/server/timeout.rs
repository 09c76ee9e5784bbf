//! What `timeout` does not count as idleness.

use std::io::Read;

use crate::support::Process;

#[test]
fn a_client_is_not_idle_while_its_script_runs() {
    let server = Process::xrill(&["--timeout", "1"]);
    let mut client = server.client();
    client.run("EVAL 'local t = os.clock() repeat until os.clock() > t + 1.1' 0");
    // The look for idle clients, overdue by now, comes before another client's second turn.
    server.client().run("PING\nPING");
    assert_eq!(client.call("PING"), "PONG");
}

#[test]
fn a_client_is_not_idle_while_it_reads_a_long_reply() {
    const PIECE_BYTES: usize = 1 << 20;
    const PIECES: usize = 64;
    let server = Process::xrill(&["--timeout", "1"]);
    let mut client = server.client();
    client.run(&format!("SETRANGE long {} x", PIECES * PIECE_BYTES));
    client.send("GET long");
    let mut piece = vec![0; PIECE_BYTES];
    for _ in 0..PIECES {
        client.socket().read_exact(&mut piece).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(40));
    }
}
