//! Sends the same random commands to Redis and xrill, and compares every reply and notification.
//!
//! Redis runs each command in a transaction with `TIME`, and xrill's test clock is then set to that
//! time. So generated IDs, idle times and expiry are compared exactly, and nothing blocks.
//! `COMMANDS` sets how many to send, and `SEED` the first session's seed.
//!
//! The families that make streams run a second time, on an xrill that packs at once.

use crate::support::generate::{Dice, words};
use crate::support::packed::FrameWatch;
use crate::support::{Client, Process, Reply, encode, setting};

const SESSION_COMMANDS: u64 = 250;
const END_MARK: &str = "__keyevent@end";

type Command = Vec<String>;

pub struct Family {
    pub command: fn(&mut Dice) -> Command,
    /// What opens a session, after `FLUSHALL`.
    pub setup: fn(&mut Dice) -> Vec<Command>,
    /// Removes what may rightly differ, such as an order that is left open, from either reply.
    pub normalise: fn(&[String], &mut Reply),
}

impl Family {
    pub fn new(command: fn(&mut Dice) -> Command) -> Self {
        Self { command, setup: |_| Vec::new(), normalise: |_, _| () }
    }

    /// Sessions alternate between RESP2 and RESP3.
    pub fn compare(&self) {
        let servers = [Process::redis(&[]), Process::xrill(&["--test-controls", "yes"])];
        self.run_sessions(&mut servers.each_ref().map(Side::new), |_, _, _| Vec::new());
    }

    /// As [`Self::compare`], with small blocks that xrill packs, and reads back from disk.
    pub fn compare_packed(&self) {
        let servers = [Process::redis(&[]), Process::packing_xrill(&["--test-controls", "yes"])];
        let mut sides = servers.each_ref().map(Side::new);
        self.run_sessions(&mut sides, |seed, dice, xrill| {
            xrill.pace = Some(Pace { is_bare: seed / 2 % 2 == 1, waits: seed / 4 % 4 != 3 });
            let blocks = format!("CONFIG SET stream-node-max-entries {}", dice.pick(&[1, 2, 3, 5]));
            // Blocks that close together share a frame.
            let fill = "for n = 1, ARGV[1] do redis.call('XADD', 's', '1-*', 'f', n) end";
            let entries = dice.pick(&["0", "7", "15", "40"]);
            vec![words(&blocks), ["EVAL", fill, "0", entries].map(str::to_owned).into()]
        });
        sides[1].watch.assert_frames_were_read();
    }

    /// `prepare` is given the session's seed and xrill's side, and adds to the setup.
    fn run_sessions(
        &self,
        sides: &mut [Side; 2],
        prepare: impl Fn(u64, &mut Dice, &mut Side) -> Vec<Command>,
    ) {
        let sessions = setting("COMMANDS", 10_000).div_ceil(SESSION_COMMANDS);
        for seed in (setting("SEED", 0)..).take(sessions as usize) {
            let mut dice = Dice::new(seed);
            let mut session = vec![words(&format!("HELLO {}", 2 + seed % 2))];
            session.extend((self.setup)(&mut dice));
            session.extend(prepare(seed, &mut dice, &mut sides[1]));
            let setup = session.len();
            session.extend((0..SESSION_COMMANDS).map(|_| (self.command)(&mut dice)));
            if let Some(difference) = self.difference(sides, &session) {
                panic!("seed {seed}:\n{}", self.shrink(sides, session, setup, difference));
            }
        }
    }

    fn difference(&self, [redis, xrill]: &mut [Side; 2], session: &[Command]) -> Option<String> {
        let (expected, times) = redis.play(session, None);
        let (actual, _) = xrill.play(session, Some(&times));
        let events = (redis.events(), xrill.events());
        let mut replies = session.iter().zip(expected.into_iter().zip(actual)).skip(1);
        let differing = replies.find_map(|(command, (mut expected, mut actual))| {
            (self.normalise)(command, &mut expected);
            (self.normalise)(command, &mut actual);
            (expected != actual)
                .then(|| format!("at {command:?}\nRedis: {expected}\nxrill: {actual}"))
        });
        differing.or_else(|| {
            (events.0 != events.1)
                .then(|| format!("events\nRedis: {:?}\nxrill: {:?}", events.0, events.1))
        })
    }

    /// Drops whatever commands it can while some difference remains.
    fn shrink(
        &self,
        sides: &mut [Side; 2],
        mut session: Vec<Command>,
        setup: usize,
        mut difference: String,
    ) -> String {
        for run in [64, 16, 4, 1, 1] {
            for start in (setup..session.len()).step_by(run).rev() {
                let shorter =
                    [&session[..start], session.get(start + run..).unwrap_or_default()].concat();
                if let Some(remaining) = self.difference(sides, &shorter) {
                    (session, difference) = (shorter, remaining);
                }
            }
        }
        let quoted =
            |command: &Command| shlex::try_join(command.iter().map(String::as_str)).unwrap() + "\n";
        session.iter().map(quoted).collect::<String>() + &difference
    }
}

/// How commands go to a server that packs: one at a time, so that it can do so between them.
#[derive(Clone, Copy)]
struct Pace {
    /// Outside a transaction a command waits for its frames. Inside one it reads them on the spot.
    is_bare: bool,
    /// Unless each waits for packing to end, the two race, and a seed may not repeat a failure.
    waits: bool,
}

struct Side {
    client: Client,
    subscriber: Client,
    pace: Option<Pace>,
    watch: FrameWatch,
}

impl Side {
    fn new(server: &Process) -> Self {
        let mut side = Self {
            client: server.client(),
            subscriber: server.client(),
            pace: None,
            watch: FrameWatch::default(),
        };
        side.client.run("CONFIG SET notify-keyspace-events EAnocT");
        side.subscriber.run("PSUBSCRIBE __*keyevent@*");
        side
    }

    /// Gives each command's reply, and the time at which it ran.
    fn play(&mut self, session: &[Command], times: Option<&[i64]>) -> (Vec<Reply>, Vec<i64>) {
        self.client.run("SELECT 0\nFLUSHALL");
        if let (Some(pace), Some(times)) = (self.pace, times) {
            let replies =
                session.iter().zip(times).map(|(command, &at)| self.step(command, at, pace));
            return (replies.collect(), times.to_vec());
        }
        let mut requests = Vec::new();
        for (index, command) in session.iter().enumerate() {
            if let Some(times) = times {
                encode(&mut requests, &["XRILL.CLOCK", "FREEZE", &times[index].to_string()]);
            }
            requests.extend(b"MULTI\r\nTIME\r\n");
            encode(&mut requests, command);
            requests.extend(b"EXEC\r\n");
        }
        self.client.send_raw(&requests);
        let mut time = 0;
        let mut read = || {
            (0..2 + usize::from(times.is_some()))
                .for_each(|_| assert!(!self.client.read().is_error()));
            let (queued, executed) = (self.client.read(), self.client.read());
            let [clock, reply] = executed.items() else { return (queued, time) };
            let part = |index: usize| clock[index].text().parse::<i64>().unwrap();
            time = part(0) * 1000 + part(1) / 1000;
            (reply.clone(), time)
        };
        session.iter().map(|_| read()).unzip()
    }

    fn step(&mut self, command: &Command, time: i64, pace: Pace) -> Reply {
        self.client.run(&format!("XRILL.CLOCK FREEZE {time}"));
        let may_block = command.iter().any(|word| word.eq_ignore_ascii_case("BLOCK"));
        let reply = if pace.is_bare && !may_block {
            self.client.call_args(command)
        } else {
            self.client.run("MULTI");
            let queued = self.client.call_args(command);
            self.client.call("EXEC").items().first().cloned().unwrap_or(queued)
        };
        if pace.waits {
            self.watch.wait(|| self.client.history_info());
        }
        reply
    }

    /// The notifications since the last call, but for expiry: Redis notices that when it likes.
    fn events(&mut self) -> Vec<String> {
        self.client.run(&format!("PUBLISH {END_MARK} now"));
        let messages = std::iter::repeat_with(|| self.subscriber.read());
        let events = messages.take_while(|message| message[2].text() != END_MARK);
        let events = events.filter(|message| !message[2].text().ends_with("expired"));
        events.map(|message| format!("{} {}", message[2].text(), message[3].text())).collect()
    }
}
