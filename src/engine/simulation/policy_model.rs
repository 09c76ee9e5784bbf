//! The policy model of `tests/server`, run on an engine in this process. Here the state can be
//! compared with its replay after every record.

#[path = "../../../tests/server/policy/model/mod.rs"]
mod model;
#[path = "../../../tests/support/packed.rs"]
mod packed;
#[path = "../../../tests/support/reply.rs"]
#[allow(dead_code, reason = "the outside tests use the rest")]
pub(super) mod reply;

use std::sync::Arc;

use reply::Reply;

use super::commands::Dice;
use super::history::replica_of;
use super::observe::{input_of, offer};
use super::{START, setting};
use crate::base::host::Host;
use crate::client::{ClientId, Peer};
use crate::config::Config;
use crate::engine::Engine;
use crate::engine::replica::Replica;
use crate::storage::memory::MemoryDisk;
use crate::storage::{Driver, StateMachine};

const FUTURE: u64 = 4_000_000_000_000;

type DataFolder = MemoryDisk;

fn new_folder() -> DataFolder {
    MemoryDisk::default()
}

struct Queue {
    engine: Engine,
    driver: Driver,
    replica: Replica,
    client: ClientId,
}

impl Queue {
    fn durable(disk: &DataFolder, now: u64, flags: &[&str]) -> Self {
        let own = ["--appendonly", "yes", "--test-controls", "yes"];
        let config = Config::from_args([flags, &own].concat()).unwrap();
        let mut engine = Engine::new(config, Host::default(), START).unwrap();
        let driver = Driver::open(Arc::new(disk.clone()), 0, &mut engine, |_| Ok(())).unwrap();
        let client = engine.connect(Peer { is_local: true, ..Peer::default() }, START);
        let mut queue =
            Self { replica: replica_of(engine.keyspace(), disk), engine, driver, client };
        assert_eq!(queue.call(&format!("XRILL.CLOCK FREEZE {now}")), "OK");
        queue
    }

    fn restart(self, disk: &DataFolder, flags: &[&str]) -> Self {
        Self::durable(disk, self.engine.keyspace().now(), flags)
    }

    fn snapshot(&mut self) {
        assert!(!self.call("BGREWRITEAOF").is_error());
    }

    fn call(&mut self, command: &str) -> Reply {
        if self.engine.config().stream_pack_delay == 0 {
            // Packing starts from a timer.
            self.engine.tick(START);
            self.commit("a timer");
        }
        let mut input = input_of(&command.split_whitespace().collect::<Vec<_>>());
        // A request that is put off may be waiting for frames, which `commit` loads.
        while offer(&mut self.engine, self.client, &mut input, START) {
            self.engine.tick(START);
            self.commit(command);
        }
        while self.engine.sendable(self.client).is_empty() {
            self.engine.tick(START);
            self.commit(command);
        }
        self.commit(command);
        let mut output = self.engine.sendable(self.client);
        let (length, reply) = (output.len(), Reply::read(&mut output).unwrap());
        self.engine.mark_sent(self.client, length);
        reply
    }

    fn commit(&mut self, command: &str) {
        self.replica.apply(self.engine.keyspace().open_record());
        assert!(self.replica.equals(&self.engine), "{command} changed the state without an effect");
        while let Some(job) = self.engine.take_history_job() {
            self.engine.finish_history_job(job.run());
            assert!(self.replica.equals(&self.engine), "packing after {command} changed the state");
        }
        self.driver.turn(&mut self.engine, START.monotonic);
        while let Some(job) = self.driver.jobs.pop() {
            self.driver.finish(&mut self.engine, job(), START.monotonic);
            self.driver.turn(&mut self.engine, START.monotonic);
        }
    }
}

#[test]
fn the_order_of_entries_held_under_an_earlier_policy_is_the_same_after_a_restart() {
    const READ: &str = "XREADGROUP GROUP g ann STREAMS s >";
    let [live, restarted] = [false, true].map(|restarts| {
        let disk = new_folder();
        let mut queue = Queue::durable(&disk, FUTURE, &[]);
        #[rustfmt::skip]
        let commands = [
            "XGROUP CREATE s g 0 MKSTREAM", "XRILL.POLICY SET s g ORDERBY k",
            "XADD s 1 k a", "XADD s 2 k a", "XADD s 3 k b", READ,
            "XRILL.POLICY CLEAR s g", READ, "XACK s g 1 2 3",
            "XGROUP SETID s g 0", "XRILL.POLICY SET s g ORDERBY k", READ,
            "XNACK s g FAIL IDS 1 3", "XACK s g 1",
        ];
        for command in commands {
            assert!(!queue.call(command).is_error(), "{command}");
        }
        if restarts {
            queue = queue.restart(&disk, &[]);
        }
        queue.call(READ)[0][1].items().iter().map(|entry| entry[0].text()).collect::<Vec<_>>()
    });
    assert_eq!(live, ["3-0", "2-0"]);
    assert_eq!(restarted, live);
}
