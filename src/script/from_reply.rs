//! Turns a command's reply into a Lua value.
//!
//! This parses the bytes itself, because `redis-protocol` refuses a set of maps, which `COMMAND
//! INFO` returns, and shuffles a map's pairs, which would change the order of a script's `pairs`
//! from run to run.

use std::str::FromStr;

use mlua::{Error, IntoLua, Lua, Result, Table, Value};

use super::ScriptError;
use crate::resp::Reply;

/// The field that marks an error table as already counted in the error statistics.
pub const COUNTED_FIELD: &str = "ignore_error_stats_update";

/// An error as the whole reply is raised; one inside an array becomes a table.
pub fn read(lua: &Lua, reply: &Reply) -> Result<Value> {
    match &*reply.bytes.contiguous() {
        [b'-', line @ .., b'\r', b'\n'] => Err(command_error(line).into()),
        rest => ReplyParser { lua, rest }.value(),
    }
}

fn command_error(line: &[u8]) -> ScriptError {
    ScriptError { line: line.to_vec(), is_counted: true }
}

pub fn error_table(lua: &Lua, error: &ScriptError) -> Result<Table> {
    let table = lua.create_table_from([("err", lua.create_string(&error.line)?)])?;
    if error.is_counted {
        table.raw_set(COUNTED_FIELD, true)?;
    }
    Ok(table)
}

fn unreadable() -> Error {
    ScriptError::err("the command's reply has no form in Lua").into()
}

fn number<T: FromStr>(text: &[u8]) -> Result<T> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(unreadable)
}

struct ReplyParser<'a> {
    lua: &'a Lua,
    rest: &'a [u8],
}

impl<'a> ReplyParser<'a> {
    fn value(&mut self) -> Result<Value> {
        let length = memchr::memchr(b'\r', self.rest).ok_or_else(unreadable)?;
        match self.take_line(length)? {
            b"$-1" | b"*-1" | b"#f" => Ok(Value::Boolean(false)),
            b"#t" => Ok(Value::Boolean(true)),
            b"_" => Ok(Value::Nil),
            [b':', digits @ ..] => Ok(Value::Number(number::<i64>(digits)? as f64)),
            [b'$', length @ ..] => self.take_line(number(length)?).and_then(|it| self.string(it)),
            [b'+', status @ ..] => self.tagged("ok", self.string(status)?),
            [b'-', line @ ..] => error_table(self.lua, &command_error(line)).map(Value::Table),
            [b',', digits @ ..] => self.tagged("double", number::<f64>(digits)?),
            [b'(', digits @ ..] => self.tagged("big_number", self.string(digits)?),
            [b'=', length @ ..] => self.verbatim(number(length)?),
            [b'*', count @ ..] => self.array(number(count)?),
            [b'%', count @ ..] => self.keyed("map", number(count)?, Self::value),
            [b'~', count @ ..] => self.keyed("set", number(count)?, |_| Ok(Value::Boolean(true))),
            _ => Err(unreadable()),
        }
    }

    /// Returns `length` bytes, and skips the line break after them.
    fn take_line(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length + 2).map(|line| &line[..length]).ok_or_else(unreadable)
    }

    fn string(&self, bytes: &[u8]) -> Result<Value> {
        self.lua.create_string(bytes).map(Value::String)
    }

    fn tagged(&self, tag: &str, value: impl IntoLua) -> Result<Value> {
        self.lua.create_table_from([(tag, value)]).map(Value::Table)
    }

    fn verbatim(&mut self, length: usize) -> Result<Value> {
        let (format, text) = self.take_line(length)?.split_at_checked(4).ok_or_else(unreadable)?;
        let fields = [("string", self.string(text)?), ("format", self.string(&format[..3])?)];
        self.tagged("verbatim_string", self.lua.create_table_from(fields)?)
    }

    fn array(&mut self, count: usize) -> Result<Value> {
        let table = self.lua.create_table_with_capacity(count, 0)?;
        for index in 1..=count {
            table.raw_seti(index, self.value()?)?;
        }
        Ok(Value::Table(table))
    }

    fn keyed(
        &mut self,
        tag: &str,
        count: usize,
        value: fn(&mut Self) -> Result<Value>,
    ) -> Result<Value> {
        let table = self.lua.create_table()?;
        for _ in 0..count {
            table.raw_set(self.value()?, value(self)?)?;
        }
        self.tagged(tag, table)
    }
}
