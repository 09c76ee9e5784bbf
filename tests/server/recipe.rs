//! The Rust recipe of docs/testing.md.

use std::io::{self, Write};
use std::net::TcpStream;

#[test]
fn ids_come_from_the_frozen_clock() -> io::Result<()> {
    let server = xrill::Server::start_with(["--test-controls", "yes"])?;

    let mut connection = TcpStream::connect(server.address())?;
    connection.write_all(b"XRILL.CLOCK FREEZE 1000\r\nXADD events * kind test\r\nQUIT\r\n")?;
    assert!(io::read_to_string(connection)?.contains("1000-0"));
    Ok(())
}
