//! Who waits while a sync is slow. The test holds the sync's job, so no real time passes.

use super::observe::send;
use super::*;
use crate::storage::StateMachine;

mod suspended;

const SYNCED: &str = "*2\r\n:1\r\n:0\r\n";
const NOT_SYNCED: &str = "*2\r\n:0\r\n:0\r\n";

struct Rig {
    server: Server,
    disk: MemoryDisk,
    moment: Moment,
}

impl Rig {
    /// A server under `everysec`, and two of its clients.
    fn start() -> (Self, [ClientId; 2]) {
        let (disk, mut config) = (MemoryDisk::default(), Config::default());
        config.appendonly = true;
        let mut engine = Engine::new(config, Host::default(), START).unwrap();
        let driver = Driver::open(Arc::new(disk.clone()), 1, &mut engine, |_| Ok(())).unwrap();
        let ids =
            [(); 2].map(|()| engine.connect(Peer { is_local: true, ..Peer::default() }, START));
        let server = Server::new(engine, driver);
        (Self { server, disk, moment: START }, ids)
    }

    /// Sends each line, and returns what the client can then read.
    fn call(&mut self, id: ClientId, commands: &str) -> String {
        for command in commands.lines() {
            send(&mut self.server.engine, id, &words(command), self.moment);
        }
        self.read(id)
    }

    fn read(&mut self, id: ClientId) -> String {
        self.server.turn(self.moment);
        let replies = String::from_utf8(self.server.engine.sendable(id).to_vec()).unwrap();
        self.server.engine.mark_sent(id, replies.len());
        replies
    }

    fn end_sync(&mut self) {
        assert_eq!(self.server.jobs.len(), 1);
        self.server.finish_jobs(self.moment);
    }
}

#[test]
fn only_the_client_that_sent_waitaof_waits_for_the_sync() {
    let (mut rig, [waiter, other]) = Rig::start();
    assert_eq!(rig.call(other, "SET a 1"), "+OK\r\n");
    assert_eq!(rig.call(waiter, "SET b 1\nWAITAOF 1 0 0"), "+OK\r\n");
    assert_eq!(rig.call(other, "SET a 2\nGET b"), "+OK\r\n$1\r\n1\r\n");
    rig.server.engine.hang_up(waiter);
    // The first sync began before the waiter's write.
    rig.end_sync();
    assert_eq!(rig.read(waiter), "");
    rig.end_sync();
    assert_eq!(rig.read(waiter), SYNCED);
}

#[test]
fn a_transaction_with_waitaof_holds_only_its_own_reply() {
    let (mut rig, [waiter, other]) = Rig::start();
    assert_eq!(
        rig.call(waiter, "MULTI\nWAITAOF 1 0 0\nSET a 1\nEXEC"),
        "+OK\r\n+QUEUED\r\n+QUEUED\r\n"
    );
    assert_eq!(rig.call(other, "SET b 1"), "+OK\r\n");
    assert_eq!(rig.read(waiter), "");
    rig.end_sync();
    assert_eq!(rig.read(waiter), format!("*2\r\n{SYNCED}+OK\r\n"));
}

#[test]
fn waitaof_reports_no_sync_when_it_times_out_or_is_unblocked() {
    let (mut rig, [waiter, other]) = Rig::start();
    assert_eq!(rig.call(waiter, "SET a 1\nWAITAOF 1 0 100"), "+OK\r\n");
    for (elapsed, reply) in [(100, ""), (101, NOT_SYNCED)] {
        rig.moment.monotonic = elapsed;
        rig.server.engine.tick(rig.moment);
        assert_eq!(rig.read(waiter), reply);
    }
    let unblock = format!("CLIENT UNBLOCK {}", rig.server.engine.cx.clients[waiter].serial);
    for (command, reply) in [("WAITAOF 1 0 0", NOT_SYNCED), ("WAIT 1 0", ":0\r\n")] {
        assert_eq!(rig.call(waiter, command), "");
        assert_eq!(rig.call(other, &unblock), ":1\r\n");
        assert_eq!(rig.read(waiter), reply);
    }
    // The sync must not end a later wait for something else.
    assert_eq!(rig.call(waiter, "BLPOP list 0"), "");
    rig.end_sync();
    assert_eq!(rig.read(waiter), "");
}

#[test]
fn a_write_that_was_blocked_or_put_off_does_not_go_on_once_the_log_has_failed() {
    let (mut rig, [waiter, other]) = Rig::start();
    (1..=600).for_each(|id| _ = rig.call(other, &format!("XADD s {id} f v")));
    rig.call(other, "XGROUP CREATE s g 0\nXREADGROUP GROUP g ann STREAMS s >");
    assert_eq!(rig.call(waiter, "XREADGROUP GROUP g bob BLOCK 0 CLAIM 1000 STREAMS s >"), "");
    let mut input = input_of(&words("XRILL.POLICY SET s g ORDERBY f"));
    assert!(!offer(&mut rig.server.engine, other, &mut input, rig.moment));
    rig.read(other);
    let mut input = input_of(&words("XREADGROUP GROUP g ann STREAMS s >"));
    assert!(offer(&mut rig.server.engine, other, &mut input, rig.moment));

    rig.server.engine.fail_commits("a planned error".into());
    let changes = rig.server.engine.cx.db.changes();
    rig.moment.unix_micros += 2_000_000;
    rig.server.engine.tick(rig.moment);
    assert!(!offer(&mut rig.server.engine, other, &mut input, rig.moment));
    for id in [waiter, other] {
        assert!(rig.server.engine.sendable(id).starts_with(b"-MISCONF"));
    }
    assert_eq!(rig.server.engine.cx.db.changes(), changes);
}

#[test]
fn a_failed_sync_answers_waitaof_with_an_error() {
    let (mut rig, [waiter, _]) = Rig::start();
    assert_eq!(rig.call(waiter, "SET a 1\nWAITAOF 1 0 0"), "+OK\r\n");
    rig.disk.plan(Fault::Error, 0);
    rig.end_sync();
    assert!(rig.read(waiter).starts_with("-MISCONF"));
}
