//! The simulation's part for history: packing, segments, compaction and backups.

use std::io;
use std::path::Path;

use super::observe::send;
use super::*;
use crate::storage::memory::Files;
use crate::storage::{Disk, FramesStep, recover};
use crate::stream::{Frame, Segment};

/// Long runs of entries, and whatever makes their frames die in part or whole.
pub fn command(dice: &mut Dice) -> Vec<String> {
    let key = dice.pick(&["h", "h", "i"]);
    let line = match dice.number(0..=99) {
        0..=79 => format!("XADD {key} 1-* v {:032x}", dice.rng.u128(..)),
        80..=83 => format!("XTRIM {key} MAXLEN {} {}", dice.pick(&["=", "~"]), dice.number(0..=30)),
        84..=88 => format!("XDEL {key} 1-{} 1-{}", dice.number(0..=40), dice.number(0..=40)),
        89..=91 => format!("XRANGE {key} - +"),
        92..=93 => format!("XGROUP CREATE {key} g 0"),
        94..=96 => format!("XREADGROUP GROUP g ann COUNT 7 STREAMS {key} >"),
        97 => format!("COPY {key} j REPLACE"),
        98 => format!("RENAME {key} j"),
        _ => format!("DEL {key} j"),
    };
    commands::generate::words(&line)
}

/// A segment's bytes, out of reach of faults and of removal.
struct CopiedSegment(u64, Vec<u8>);

impl Segment for CopiedSegment {
    fn number(&self) -> u64 {
        self.0
    }

    fn path(&self) -> &Path {
        Path::new("a copied segment")
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        Ok(self.1[offset as usize..][..length].to_vec())
    }

    fn retain(&self, _: &Arc<Frame>, _: u32) {}

    fn release(&self, _: u32) {}
}

/// A copy that shares no frame with the server, so that it keeps no segment alive.
pub fn replica_of(keyspace: &Keyspace, disk: &MemoryDisk) -> Replica {
    let empty = Keyspace::new(keyspace.databases().len());
    let files = if keyspace.frames().has_frames_on_disk() { disk.files() } else { Files::new() };
    empty.frames().start_loading(Box::new(move |number| {
        let bytes = files.get(&format!("xrill-{number:08}.segment"));
        Arc::new(CopiedSegment(number, bytes.expect("a frame's segment is there").clone()))
    }));
    Replica::loaded_into(empty, &keyspace.freeze())
}

/// The backup that a client waits for.
pub struct Backup {
    client: ClientId,
    /// The newest record when it was asked for.
    sequence: u64,
}

const BACKUP: &str = "backups/b";

impl World {
    pub(super) fn configure_history(&mut self, config: &mut Config) {
        (config.stream_pack_delay, config.stream_cache_size) = (0, 0);
        config.stream_node_max_entries = self.dice.pick(&[1, 2, 5]);
        // The gauge reads zero, so the only effect of this cap is that a start packs and spills.
        config.maxmemory = self.dice.pick(&[0, 1]);
        config.maxdisk = self.dice.pick(&[0, 0, 0, 6000]);
    }

    pub(super) fn step_history(&mut self, server: &mut Server) {
        match self.dice.number(0..=19) {
            0 => self.request_backup(server),
            1..=8 => {
                server.engine.tick(self.moment);
                server.history_done.extend(server.engine.take_history_job().map(|job| job.run()));
            }
            9..=15 => {
                if let Some(done) = take_any(&mut server.history_done, &mut self.dice) {
                    server.engine.finish_history_job(done);
                }
            }
            _ => self.settle(server, 1100),
        }
        server.engine.take_garbage();
    }

    /// Lets time pass, and runs what is due to its end.
    fn settle(&mut self, server: &mut Server, milliseconds: u64) {
        self.pass_time(milliseconds);
        for _ in 0..4 {
            server.engine.tick(self.moment);
            server.finish_history_jobs();
            self.remember(&server.engine);
            server.follow(&self.disk);
            server.turn(self.moment);
            server.done.extend(server.jobs.drain(..).map(|job| job()));
            server.done.iter().for_each(|done| self.note(done));
            server.finish_jobs(self.moment);
        }
    }

    pub(super) fn note(&mut self, done: &Done) {
        self.effective.extend(match done {
            Done::Frames(FramesStep::Spilled(Ok(true))) => Some("a spill"),
            Done::Frames(FramesStep::Spilled(Err(_))) => Some("a failed spill"),
            Done::Frames(FramesStep::Compacted(_, Ok(()))) => Some("a compaction"),
            Done::Frames(FramesStep::Removed) => Some("a removal"),
            _ => None,
        });
    }

    fn request_backup(&mut self, server: &mut Server) {
        if server.backup.is_none() {
            let peer = Peer { is_local: true, ..Peer::default() };
            let client = server.engine.connect(peer, self.moment);
            server.backup = Some(Backup { client, sequence: server.engine.cx.db.commit.sealed() });
            send(&mut server.engine, client, &words("XRILL.BACKUP b"), self.moment);
        }
    }

    /// A backup that is confirmed must outlast a power cut, and hold all that came before it.
    pub(super) fn read_backup_reply(&mut self, server: &mut Server) {
        let has_reply = |backup: &mut Backup| !server.engine.sendable(backup.client).is_empty();
        let Some(backup) = server.backup.take_if(has_reply) else { return };
        if server.engine.sendable(backup.client) == b"+OK\r\n" {
            let copy = self.disk.after_power_cut(&mut self.dice.rng).subfolder(BACKUP);
            let (keyspace, sequence) = load(copy).expect("the backup is there");
            assert!(sequence >= backup.sequence, "{sequence} is before {}", backup.sequence);
            assert_eq!(keyspace.freeze().digest(), self.history[&sequence].digest());
            self.effective.extend(keyspace.frames().has_frames_on_disk().then_some("a backup"));
        }
        self.remove_backup();
    }

    /// Whatever has a backup's name must be whole, even if nobody was told of it.
    pub(super) fn remove_backup(&self) {
        load(self.disk.subfolder(BACKUP));
        self.disk.without_faults(|| {
            for folder in ["backups", BACKUP] {
                self.disk.sync_folder(folder).unwrap();
            }
            self.disk.remove_folder(BACKUP).and_then(|()| self.disk.sync_folder(BACKUP)).unwrap();
        });
    }
}

/// The state and its last record, once every frame has been read.
fn load(disk: MemoryDisk) -> Option<(Keyspace, u64)> {
    let mut keyspace = Keyspace::new(16);
    let recovered = recover(Arc::new(disk), &mut keyspace).unwrap()?;
    assert!(keyspace.drop_unreadable().is_empty());
    Some((keyspace, recovered.logs.position.sequence))
}

impl Server {
    pub(super) fn finish_history_jobs(&mut self) {
        self.history_done.drain(..).for_each(|done| self.engine.finish_history_job(done));
        while let Some(job) = self.engine.take_history_job() {
            self.engine.finish_history_job(job.run());
        }
        self.engine.take_garbage();
    }
}

/// Fills two interleaved streams, then deletes one and trims the other, with backups between.
fn run_whole_cycle(world: &mut World, server: &mut Server) {
    let add = |round: u64| {
        let entry = move |id: u64| {
            format!("XADD {} 1-* v {:032x}", (id % 3).min(1), (id as u128 + 3).pow(17))
        };
        (round * 12..round * 12 + 12).map(entry).collect::<Vec<_>>().join("\n")
    };
    let rest =
        ["BGREWRITEAOF", "XRILL.BACKUP", "DEL 1", "XTRIM 0 MAXLEN 9", "", "", "XRILL.BACKUP"];
    for lines in (0..3).map(add).chain(rest.map(String::from)) {
        for line in lines.lines() {
            if line == "XRILL.BACKUP" {
                world.request_backup(server);
            } else {
                world.send_and_claim(server, &[words(line)]);
            }
        }
        world.remember(&server.engine);
        world.settle(server, 16_000);
        if world.disk.is_dead() {
            return;
        }
        world.read_replies(server);
    }
}

#[test]
fn a_fault_at_any_file_operation_of_a_whole_cycle_loses_nothing() {
    let start = |seed| {
        let mut world = World::new(seed);
        let mut config = Config::default();
        (config.appendonly, config.appendfsync) = (true, Fsync::Always);
        (config.stream_pack_delay, config.stream_cache_size) = (0, 0);
        (config.stream_node_max_entries, config.auto_aof_rewrite_min_size) = (2, 0);
        config.auto_aof_rewrite_percentage = 10_000;
        let server = world.start(config).unwrap();
        (world, server)
    };
    let (mut world, mut server) = start(0);
    let before = world.disk.operations();
    run_whole_cycle(&mut world, &mut server);
    for step in ["a spill", "a compaction", "a backup"] {
        assert!(world.effective.contains(step), "the cycle lacks {step}");
    }
    for operation in 0..world.disk.operations() - before {
        for fault in [Fault::Error, Fault::Full, Fault::Death] {
            let (mut world, mut server) = start(operation.into());
            world.disk.plan(fault, operation);
            run_whole_cycle(&mut world, &mut server);
            drop(server);
            world.crash();
            world.boot();
        }
    }
}

#[test]
fn the_default_seeds_reach_every_step_of_history() {
    let mut missing = BTreeSet::from([
        "a spill",
        "a failed spill",
        "a compaction",
        "a removal",
        "a backup",
        "a start with segments",
    ]);
    let is_covered = (0..DEFAULT_SEEDS).any(|seed| {
        missing = &missing - &World::run(seed).effective;
        missing.is_empty()
    });
    assert!(is_covered, "never happened: {missing:?}");
}
