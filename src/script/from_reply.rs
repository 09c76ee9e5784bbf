//! Turns a command's reply into a Lua value.
//!
//! This parses the bytes itself, because `redis-protocol` refuses a set of maps, which `COMMAND
//! INFO` returns, and shuffles a map's pairs, which would change the order of a script's `pairs`
//! from run to run.

use std::borrow::Cow;
use std::str::FromStr;

use mlua::{Error, IntoLua, Lua, Result, Table, Value};

use super::ScriptError;
use crate::resp::{Buffer, Reply};

/// The field that marks an error table as already counted in the error statistics.
pub const COUNTED_FIELD: &str = "ignore_error_stats_update";

/// An error as the whole reply is raised; one inside an array becomes a table.
pub fn read(lua: &Lua, reply: &Reply) -> Result<Value> {
    let bytes = &reply.bytes;
    if bytes.first_slice(0..bytes.len()).starts_with(b"-") {
        return Err(command_error(&bytes.joined(1..bytes.len() - 2)).into());
    }
    ReplyParser { lua, bytes, offset: 0 }.value()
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
    bytes: &'a Buffer,
    offset: usize,
}

impl<'a> ReplyParser<'a> {
    fn value(&mut self) -> Result<Value> {
        let length = self.line_length().ok_or_else(unreadable)?;
        match &*self.take_line(length)? {
            b"$-1" | b"*-1" | b"#f" => Ok(Value::Boolean(false)),
            b"#t" => Ok(Value::Boolean(true)),
            b"_" => Ok(Value::Nil),
            [b':', digits @ ..] => Ok(Value::Number(number::<i64>(digits)? as f64)),
            [b'$', length @ ..] => self.take_line(number(length)?).and_then(|it| self.string(&it)),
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

    fn line_length(&self) -> Option<usize> {
        let mut length = 0;
        for slice in self.bytes.slices(self.offset..self.bytes.len()) {
            match memchr::memchr(b'\r', slice) {
                Some(at) => return Some(length + at),
                None => length += slice.len(),
            }
        }
        None
    }

    /// Returns `length` bytes, and skips the line break after them.
    fn take_line(&mut self, length: usize) -> Result<Cow<'a, [u8]>> {
        let line = self.offset..self.offset + length;
        self.offset = line.end + 2;
        (self.offset <= self.bytes.len()).then(|| self.bytes.joined(line)).ok_or_else(unreadable)
    }

    fn string(&self, bytes: &[u8]) -> Result<Value> {
        self.lua.create_string(bytes).map(Value::String)
    }

    fn tagged(&self, tag: &str, value: impl IntoLua) -> Result<Value> {
        self.lua.create_table_from([(tag, value)]).map(Value::Table)
    }

    fn verbatim(&mut self, length: usize) -> Result<Value> {
        let line = self.take_line(length)?;
        let (format, text) = line.split_at_checked(4).ok_or_else(unreadable)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_whole_wherever_its_chunks_end() {
        let lua = Lua::new();
        for padding in 512 * 1024 - 50..512 * 1024 {
            let (mut reply, padding) = (Reply::default(), "p".repeat(padding));
            reply.raw(format!("*4\r\n${}\r\n{padding}\r\n", padding.len()).as_bytes());
            reply.raw(b":12345\r\n$4\r\na\r\nb\r\n+fine\r\n");
            let Value::Table(table) = read(&lua, &reply).unwrap() else { panic!("not a table") };
            assert!(table.get::<String>(1).unwrap() == padding);
            assert_eq!(table.get::<i64>(2).unwrap(), 12345);
            assert_eq!(table.get::<String>(3).unwrap(), "a\r\nb");
            assert_eq!(table.get::<Table>(4).unwrap().get::<String>("ok").unwrap(), "fine");
        }
    }
}
