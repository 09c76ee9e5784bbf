//! All that clients can see of a state, found by asking as they would.

use std::io::Write;

use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;

use super::START;
use crate::client::{ClientId, Peer};
use crate::config::Config;
use crate::engine::Engine;
use crate::host::Host;
use crate::keyspace::{Frozen, Kind};
use crate::resp::Input;
use crate::time::Moment;

pub fn send(engine: &mut Engine, id: ClientId, words: &[impl AsRef<[u8]>], moment: Moment) {
    let mut input = Input::default();
    write!(input.bytes, "*{}\r\n", words.len()).unwrap();
    for word in words.iter().map(AsRef::as_ref) {
        write!(input.bytes, "${}\r\n", word.len()).unwrap();
        input.bytes.extend([word, b"\r\n"].concat());
    }
    engine.run_scripts(id, &mut input, moment);
}

struct Observer {
    engine: Engine,
    id: ClientId,
    seen: Vec<String>,
}

/// One line for each question and its answer, at a time before anything expires.
pub fn observe(state: &Frozen) -> Vec<String> {
    let mut engine = Engine::new(Config::default(), Host::default(), START).unwrap();
    engine.cx.db = state.thaw();
    let id = engine.connect(Peer { is_local: true, ..Peer::default() }, START);
    let mut observer = Observer { engine, id, seen: vec![format!("{:?}", state.libraries)] };
    for (database, keys) in state.databases.iter().enumerate().filter(|(_, keys)| !keys.is_empty())
    {
        observer.note("SELECT ?", &[database.to_string().as_bytes()]);
        let mut keys: Vec<_> = keys.iter().map(|(key, slot)| (key, slot.value.kind())).collect();
        keys.sort_by_key(|(key, _)| *key);
        keys.into_iter().for_each(|(key, kind)| observer.note_key(key, kind));
    }
    observer.seen
}

impl Observer {
    fn note_key(&mut self, key: &[u8], kind: Kind) {
        self.note("PEXPIRETIME ?", &[key]);
        match kind {
            Kind::Stream => self.note_stream(key),
            _ => self.note("TYPE ?", &[key]),
        }
    }

    fn note_stream(&mut self, key: &[u8]) {
        self.note("XINFO STREAM ? FULL COUNT 0", &[key]);
        self.note("XINFO GROUPS ?", &[key]);
    }

    fn note(&mut self, question: &str, blanks: &[&[u8]]) {
        let answer = show(&self.ask(question, blanks));
        let blanks: Vec<_> = blanks.iter().map(|blank| String::from_utf8_lossy(blank)).collect();
        self.seen.push(format!("{question} {blanks:?}: {answer}"));
    }

    /// Each `?` stands for the next of `blanks`.
    fn ask(&mut self, question: &str, blanks: &[&[u8]]) -> OwnedFrame {
        let mut blanks = blanks.iter();
        let fill = |word| if word == "?" { *blanks.next().unwrap() } else { str::as_bytes(word) };
        let words: Vec<_> = question.split(' ').map(fill).collect();
        send(&mut self.engine, self.id, &words, Moment::default());
        let (answer, length) = decode(self.engine.sendable(self.id)).unwrap().unwrap();
        self.engine.mark_sent(self.id, length);
        assert!(!matches!(answer, OwnedFrame::Error(_)), "{question}: {answer:?}");
        answer
    }
}

fn show(frame: &OwnedFrame) -> String {
    match frame {
        OwnedFrame::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" "))
        }
        OwnedFrame::BulkString(bytes) => format!("'{}'", bytes.escape_ascii()),
        OwnedFrame::Integer(number) => number.to_string(),
        other => format!("{other:?}"),
    }
}
