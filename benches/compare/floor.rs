//! A server that only finds where each request ends, and sends a ready-made reply of the usual
//! size. What it costs is what the sockets cost.

use std::rc::Rc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::encode;
use crate::workload::{PAGE, tick};

pub const ARGUMENT: &str = "--floor-server";
const ID: &str = "$17\r\n1700000000000-100\r\n";

type Replies = Vec<(&'static [u8], Vec<u8>)>;

fn replies() -> Replies {
    let (mut page, mut rng) = (format!("*{PAGE}\r\n").into_bytes(), fastrand::Rng::with_seed(7));
    for _ in 0..PAGE {
        page.extend(format!("*2\r\n{ID}").bytes());
        encode(&mut page, &tick(&mut rng, 10_000).split(' ').collect::<Vec<_>>());
    }
    vec![
        (b"XADD", ID.into()),
        (b"XREADGROUP", [b"*1\r\n*2\r\n$5\r\nticks\r\n", &page[..]].concat()),
        (b"XAUTOCLAIM", [b"*3\r\n", ID.as_bytes(), &page, b"*0\r\n"].concat()),
        (b"XRANGE", page),
    ]
}

/// Takes a line such as `$12`, and returns its number.
fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let line = bytes.split_off(..=bytes.iter().position(|&byte| byte == b'\n')?)?;
    Some(
        line[1..line.len() - 2].iter().fold(0, |value, digit| value * 10 + usize::from(digit & 15)),
    )
}

/// The first request's command, and what follows the request.
fn split_request(mut bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut name = None;
    for _ in 0..take_number(&mut bytes)? {
        let length = take_number(&mut bytes)?;
        name.get_or_insert(&bytes.split_off(..length + 2)?[..length]);
    }
    Some((name?, bytes))
}

async fn answer(mut socket: TcpStream, replies: Rc<Replies>) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut input, mut output) = (Vec::with_capacity(64 * 1024), Vec::new());
    while socket.read_buf(&mut input).await? > 0 {
        let mut rest = &input[..];
        while let Some((name, after)) = split_request(rest) {
            let reply = replies.iter().find(|(command, _)| *command == name);
            output.extend_from_slice(reply.map_or(b":100\r\n", |(_, reply)| reply));
            rest = after;
        }
        input.drain(..input.len() - rest.len());
        socket.write_all(&output).await?;
        output.clear();
    }
    Ok(())
}

pub fn serve() {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_io().build_local(Default::default());
    runtime.unwrap().block_on(async {
        let (listener, replies) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Rc::new(replies()));
        println!("Ready to accept connections tcp {}", listener.local_addr().unwrap());
        while let Ok((socket, _)) = listener.accept().await {
            tokio::task::spawn_local(answer(socket, Rc::clone(&replies)));
        }
    });
}
