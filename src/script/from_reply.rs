//! Turns a command's reply into a Lua value.

use mlua::{IntoLua, Lua, Result, Table, Value};
use redis_protocol::resp2::types::RangeFrame as Resp2;
use redis_protocol::resp3::types::{RangeFrame as Resp3, VerbatimStringFormat};
use redis_protocol::{resp2, resp3};

use super::ScriptError;
use crate::resp::Reply;

/// The field by which an error table says that the statistics already have it.
pub const COUNTED_FIELD: &str = "ignore_error_stats_update";

/// An error as the whole reply is raised; one inside an array becomes a table.
pub fn read(lua: &Lua, reply: &Reply) -> Result<Value> {
    let reader = Reader { lua, bytes: &reply.bytes };
    let value = match reader.bytes {
        [b'-', line @ .., b'\r', b'\n'] => return Err(command_error(line).into()),
        bytes if reply.is_resp3() => (resp3::decode::complete::decode_range(bytes).ok().flatten())
            .map(|(frame, _)| reader.resp3(&frame)),
        bytes => (resp2::decode::decode_range(bytes).ok().flatten())
            .map(|(frame, _)| reader.resp2(&frame)),
    };
    value.ok_or(ScriptError::err("This Redis command is not allowed from script"))?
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

struct Reader<'a> {
    lua: &'a Lua,
    bytes: &'a [u8],
}

impl Reader<'_> {
    fn resp2(&self, frame: &Resp2) -> Result<Value> {
        match frame {
            Resp2::SimpleString(range) => self.tagged("ok", self.string(range)?),
            Resp2::Error(range) => self.error(range),
            Resp2::Integer(integer) => Ok(Value::Number(*integer as f64)),
            Resp2::BulkString(range) => self.string(range),
            Resp2::Array(frames) => self.list(frames.iter().map(|frame| self.resp2(frame))),
            Resp2::Null => Ok(Value::Boolean(false)),
        }
    }

    fn resp3(&self, frame: &Resp3) -> Result<Value> {
        match frame {
            Resp3::SimpleString { data, .. } => self.tagged("ok", self.string(data)?),
            Resp3::SimpleError { data, .. } | Resp3::BlobError { data, .. } => self.error(data),
            Resp3::Number { data, .. } => Ok(Value::Number(*data as f64)),
            Resp3::BlobString { data, .. } => self.string(data),
            Resp3::Boolean { data, .. } => Ok(Value::Boolean(*data)),
            Resp3::Double { data, .. } => self.tagged("double", *data),
            Resp3::BigNumber { data, .. } => self.tagged("big_number", self.string(data)?),
            Resp3::VerbatimString { data, format, .. } => {
                let format = if *format == VerbatimStringFormat::Text { "txt" } else { "mkd" };
                let fields = [("string", self.string(data)?), ("format", self.lua.pack(format)?)];
                self.tagged("verbatim_string", self.lua.create_table_from(fields)?)
            }
            Resp3::Array { data, .. } => self.list(data.iter().map(|frame| self.resp3(frame))),
            Resp3::Map { data, .. } => {
                self.keyed("map", data.iter().map(|(key, value)| (key, self.resp3(value))))
            }
            Resp3::Set { data, .. } => {
                self.keyed("set", data.iter().map(|member| (member, Ok(Value::Boolean(true)))))
            }
            _ => Ok(Value::Nil),
        }
    }

    fn string(&self, &(start, end): &(usize, usize)) -> Result<Value> {
        self.lua.create_string(&self.bytes[start..end]).map(Value::String)
    }

    fn error(&self, &(start, end): &(usize, usize)) -> Result<Value> {
        error_table(self.lua, &command_error(&self.bytes[start..end])).map(Value::Table)
    }

    fn tagged(&self, tag: &str, value: impl IntoLua) -> Result<Value> {
        self.lua.create_table_from([(tag, value)]).map(Value::Table)
    }

    fn list(&self, items: impl ExactSizeIterator<Item = Result<Value>>) -> Result<Value> {
        let table = self.lua.create_table_with_capacity(items.len(), 0)?;
        for (index, item) in (1..).zip(items) {
            table.raw_seti(index, item?)?;
        }
        Ok(Value::Table(table))
    }

    fn keyed<'f>(
        &self,
        tag: &str,
        pairs: impl Iterator<Item = (&'f Resp3, Result<Value>)>,
    ) -> Result<Value> {
        let table = self.lua.create_table()?;
        for (key, value) in pairs {
            table.raw_set(self.resp3(key)?, value?)?;
        }
        self.tagged(tag, table)
    }
}
