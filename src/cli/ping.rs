//! `xrill ping`: a health check that needs no other program.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use clap::{Arg, ArgMatches, Command, value_parser};
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;

/// More than any answer to `PING`.
const MAX_REPLY_BYTES: u64 = 4096;

pub fn command() -> Command {
    let option = |name: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(name.to_uppercase()).help(help)
    };
    Command::new("ping")
        .about("Exit with 0 if a server answers, even if only to ask for a password")
        .arg(option("host", "Its name or address").default_value("127.0.0.1"))
        .arg(
            option("port", "Its port")
                .short('p')
                .default_value("6379")
                .value_parser(value_parser!(u16)),
        )
        .arg(
            option("unixsocket", "Its Unix socket").short('s').conflicts_with_all(["host", "port"]),
        )
        .arg(
            option("timeout", "How long to wait")
                .default_value("3s")
                .value_parser(humantime::parse_duration),
        )
}

pub fn run(matches: &ArgMatches) -> Result<String, String> {
    fn value<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> T {
        matches.get_one(name).cloned().expect("the option has a default")
    }
    let (host, port): (String, u16) = (value(matches, "host"), value(matches, "port"));
    let socket = matches.get_one::<String>("unixsocket").cloned();
    let target = socket.clone().unwrap_or_else(|| format!("{host}, port {port}"));

    // One deadline covers the look-up, the connection and the reply.
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || {
        sender.send(match socket {
            Some(path) => UnixStream::connect(path).and_then(ask),
            None => TcpStream::connect((host, port)).and_then(ask),
        })
    });
    let answer = answer.recv_timeout(value::<Duration>(matches, "timeout"));
    match answer.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())) {
        Ok(OwnedFrame::SimpleString(text)) if text == b"PONG" => Ok("PONG".to_owned()),
        Ok(OwnedFrame::Error(text)) if text.starts_with("NOAUTH") || text.starts_with("NOPERM") => {
            Ok(text)
        }
        Ok(OwnedFrame::Error(text)) => Err(format!("{target} answered: {text}")),
        Ok(_) => Err(format!("{target} did not answer PONG")),
        Err(error) => Err(format!("no answer from {target}: {error}")),
    }
}

fn ask(mut socket: impl Read + Write) -> io::Result<OwnedFrame> {
    socket.write_all(b"*1\r\n$4\r\nPING\r\n")?;
    let (mut socket, mut reply, mut piece) = (socket.take(MAX_REPLY_BYTES), Vec::new(), [0; 512]);
    loop {
        match socket.read(&mut piece)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            length => reply.extend(&piece[..length]),
        }
        let not_resp = |_| io::Error::other("it does not speak Redis's protocol");
        if let Some((frame, _)) = decode(&reply).map_err(not_resp)? {
            return Ok(frame);
        }
    }
}
