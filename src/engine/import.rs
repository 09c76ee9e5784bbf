//! Runs the commands of Redis's append-only files.

use super::Engine;
use crate::command::spec::{Command, Flag};
use crate::command::{dispatch, table};
use crate::keyspace::{Expiry, Frozen, Keyspace};
use crate::rdb::aof::{Dispatch, Refusal};

impl Engine {
    /// Runs `work`, during which commands must do what they did in Redis. So they get a keyspace of
    /// their own, where nothing expires and the configuration's rules give nothing a policy.
    pub fn replaying<R>(&mut self, work: impl FnOnce(&mut dyn Dispatch) -> R) -> R {
        let mut plain = Keyspace::new(self.cx.db.databases().len());
        plain.set_now(self.cx.db.now());
        plain.suspend_expiry(true);
        let ruled = std::mem::replace(&mut self.cx.db, plain);
        let result = work(self);
        let replayed = std::mem::replace(&mut self.cx.db, ruled).freeze();
        adopt(&mut self.cx.db, &replayed);
        self.cx.select(0);
        self.cx.reset_stats();
        result
    }
}

fn adopt(keyspace: &mut Keyspace, data: &Frozen) {
    for (name, source) in data.libraries.iter() {
        keyspace.set_library(name, Some(source));
    }
    for (database, keys) in data.databases.iter().enumerate() {
        keyspace.select(database);
        for (key, slot) in keys.iter() {
            keyspace.put(
                key,
                slot.value.clone(),
                slot.expires_at().map_or(Expiry::Never, Expiry::At),
            );
        }
    }
}

impl Dispatch for Engine {
    fn keyspace(&mut self) -> &mut Keyspace {
        &mut self.cx.db
    }

    fn replay(&mut self, argv: &[&[u8]]) -> Result<(), Refusal> {
        let command = table::lookup(argv).ok().filter(|command| belongs_in_a_log(command));
        let command = command.ok_or(Refusal::UnknownCommand)?;
        if !command.accepts(argv.len()) {
            return Err(Refusal::Failed("ERR wrong number of arguments".into()));
        }
        dispatch::call(&mut self.cx, command, argv);
        self.cx.db.garbage.clear();
        let reply = &mut self.cx.reply.bytes;
        let error =
            reply.strip_prefix(b"-").map(|line| line.trim_ascii().escape_ascii().to_string());
        reply.clear();
        error.map_or(Ok(()), |line| Err(Refusal::Failed(line)))
    }
}

/// Redis 6 and earlier may log a script in place of its effects.
fn belongs_in_a_log(command: &Command) -> bool {
    command.has(Flag::Write)
        || matches!(command.name, "select" | "eval" | "evalsha" | "script|load")
}
