//! A server with its HTTP port open, and just enough of an HTTP client to ask it.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::packed::FrameWatch;
use super::{Client, PATIENCE, Process};

const SERVING: &str = "Serving the dashboard and metrics at http://";

pub struct Site {
    pub process: Process,
    pub address: SocketAddr,
    /// If present, each request waits until all closed blocks are on disk.
    watch: Option<Mutex<FrameWatch>>,
}

pub struct Response {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Site {
    pub fn start(flags: &[&str]) -> Self {
        Self::of(Process::xrill(&[flags, &["--http-port", "auto"]].concat()))
    }

    pub fn of(process: Process) -> Self {
        process.wait_for_log(SERVING);
        let address = between(&process.log(), SERVING, "/")[0].parse().unwrap();
        Self { process, address, watch: None }
    }

    /// Runs `test` twice: as usual, and with every entry but each stream's last in a frame on disk.
    pub fn plain_and_packed(flags: &[&str], test: impl Fn(&Self)) {
        test(&Self::start(flags));
        let own = ["--http-port", "auto", "--stream-node-max-entries", "1"];
        let process = Process::packing_xrill(&[flags, &own].concat());
        let site = Self { watch: Some(Mutex::default()), ..Self::of(process) };
        eprintln!("Again, on packed entries");
        test(&site);
        site.wait_for_packing();
        site.watch.unwrap().into_inner().unwrap().assert_frames_were_read();
    }

    fn wait_for_packing(&self) {
        if let Some(watch) = &self.watch {
            let mut client = self.client();
            watch.lock().unwrap().wait(|| client.history_info());
        }
    }

    pub fn client(&self) -> Client {
        self.process.client()
    }

    pub fn get(&self, target: &str) -> Response {
        self.request("GET", target, &[], "")
    }

    /// `login` is `name:password`.
    pub fn get_as(&self, login: &str, target: &str) -> Response {
        self.request("GET", target, &[&basic(login)], "")
    }

    /// The body of a page that must be served.
    #[track_caller]
    pub fn page(&self, target: &str) -> String {
        let response = self.get(target);
        assert_eq!(response.status, 200, "{target}: {}", response.body);
        response.body
    }

    pub fn own_origin(&self) -> String {
        format!("Origin: http://{}", self.address)
    }

    pub fn redrive(&self, headers: &[&str], form: &str) -> Response {
        let headers = [headers, &["Content-Type: application/x-www-form-urlencoded"]].concat();
        self.request("POST", "/redrive", &headers, form)
    }

    pub fn request(&self, method: &str, target: &str, headers: &[&str], body: &str) -> Response {
        self.wait_for_packing();
        request(self.address, method, target, headers, body)
    }
}

pub fn request(
    address: SocketAddr,
    method: &str,
    target: &str,
    headers: &[&str],
    body: &str,
) -> Response {
    let mut request = format!("{method} {target} HTTP/1.1\r\nContent-Length: {}\r\n", body.len());
    if !headers.iter().any(|header| header.starts_with("Host:")) {
        request += &format!("Host: {}\r\n", address);
    }
    request.extend(headers.iter().flat_map(|header| [header, "\r\n"]).chain(["\r\n", body]));
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").expect("a whole response");
    Response { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
}

impl Response {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_else(|| panic!("no {name} in {}", self.head))
    }
}

pub fn basic(login: &str) -> String {
    format!("Authorization: Basic {}", BASE64_STANDARD.encode(login))
}

/// Each piece of `text` that follows `start`, up to the next `end`.
pub fn between<'a>(text: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    text.split(start).skip(1).filter_map(|rest| Some(rest.split_once(end)?.0)).collect()
}

/// A series' value, as written.
pub fn sample<'a>(metrics: &'a str, series: &str) -> Option<&'a str> {
    metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '))
}

/// Sends the commands as one pipeline.
pub fn load(client: &mut Client, commands: impl Iterator<Item = String>) {
    let sent = commands.map(|command| client.send(&command)).count();
    (0..sent).for_each(|_| assert!(!client.read().is_error()));
}
