//! One sandboxed Lua state: it compiles source text, and runs the result under a [`Guard`].

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mlua::chunk::ChunkMode;
use mlua::{
    Function, HookTriggers, IntoLuaMulti, Lua, LuaOptions, RegistryKey, StdLib, Table, Value,
    VmState,
};

use super::api::{self, Session};
use super::guard::STEPS_PER_TICK;
use super::native::{self, Call, Module, SANDBOX_CHUNK, SourceLine};
use super::{Dispatch, Flags, Guard, ScriptError, from_reply, libs, to_reply};
use crate::base::limits::MAX_LIBRARY_LOAD_STEPS;
use crate::resp::Reply;

const LIBRARIES: [&str; 9] =
    ["bit", "cjson", "cmsgpack", "coroutine", "math", "redis", "string", "struct", "table"];

/// Scripts and functions have a state each, and get their arguments differently.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProgramKind {
    Script,
    Function,
}

pub struct Interpreter {
    pub(super) lua: Lua,
    pub(super) guard: Arc<Guard>,
    kind: ProgramKind,
    sandbox: Table,
    run: Function,
    /// As of the last run, because querying Lua would wait for a running script.
    used_memory: AtomicUsize,
}

/// The table that compiled code has for its globals.
struct Environment(Table);

impl Interpreter {
    /// Returns the interpreter in `slot`. It is created on first use, so a server without scripts
    /// pays nothing.
    pub fn get_or_create(
        slot: &mut Option<Arc<Self>>,
        kind: ProgramKind,
    ) -> mlua::Result<Arc<Self>> {
        match slot {
            Some(interpreter) => Ok(Arc::clone(interpreter)),
            None => Ok(Arc::clone(slot.insert(Self::new(kind)?))),
        }
    }

    fn new(kind: ProgramKind) -> mlua::Result<Arc<Self>> {
        let standard = StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS;
        let lua = Lua::new_with(standard, LuaOptions::new())?;
        let guard = Arc::new(Guard::default());
        let globals = Module { lua: &lua, guard: &guard, table: lua.globals() };
        libs::install(&globals)?;
        api::install(&globals.child("redis")?, kind)?;

        let support = globals.sibling()?;
        support.define("tick", |call| call.guard.tick())?;
        support.define("is_stopped", |call| Ok(call.guard.check().is_err()))?;
        support.define("error_value", |call| error_value(call.lua, call.value(1)))?;
        support.define("note_position", note_position)?;
        support.define("loadstring", loadstring)?;
        let chunk = lua.load(include_str!("sandbox.lua")).set_name(SANDBOX_CHUNK);
        let sandbox: Table = chunk.call((support.table, LIBRARIES))?;
        lua.set_app_data(Environment(sandbox.get("environment")?));
        let run = sandbox.get(match kind {
            ProgramKind::Script => "run_script",
            ProgramKind::Function => "run_function",
        })?;

        let hooked = Arc::clone(&guard);
        let triggers = HookTriggers::new().every_nth_instruction(STEPS_PER_TICK);
        lua.set_global_hook(triggers, move |_, _| hooked.tick().map(|()| VmState::Continue))?;
        let used_memory = AtomicUsize::new(lua.used_memory());
        Ok(Arc::new(Self { lua, guard, kind, sandbox, run, used_memory }))
    }

    pub fn used_memory(&self) -> usize {
        self.used_memory.load(Relaxed)
    }

    /// Does `work` within the memory limit, and tidies up after it.
    fn with_memory_limit<R>(&self, limit: usize, work: impl FnOnce() -> R) -> R {
        let set_limit = |limit| self.lua.set_memory_limit(limit).expect("mlua made this state");
        set_limit(limit.min(isize::MAX as usize));
        let result = work();
        set_limit(0);
        self.lua.expire_registry_values();
        // Lua 5.1 does not collect when an allocation fails, so garbage would fail the next run.
        if limit != 0 && self.lua.used_memory() > limit / 4 + self.used_memory().min(limit / 4) {
            let _ = self.lua.gc_collect();
        }
        self.used_memory.store(self.lua.used_memory(), Relaxed);
        result
    }

    pub fn compile(&self, code: &[u8], memory_limit: usize) -> Result<Function, ScriptError> {
        let (name, failure) = match self.kind {
            ProgramKind::Script => ("@user_script", "Error compiling script (new function)"),
            ProgramKind::Function => ("@user_function", "Error compiling function"),
        };
        self.with_memory_limit(memory_limit, || compile(&self.lua, code, name))
            .map_err(|error| ScriptError::err(format!("{failure}: {}", native::message(&error))))
    }

    /// Runs a library's top level, with `api` as its `redis`.
    pub fn load_library(
        &self,
        chunk: Function,
        api: Table,
        limit: usize,
    ) -> Result<(), ScriptError> {
        self.guard.reset(MAX_LIBRARY_LOAD_STEPS, limit);
        let load = self.sandbox.get("load_library")?;
        self.with_memory_limit(limit, || self.enter(&load, (chunk, api))).map(drop)
    }

    /// Calls one of the sandbox's entry points, which answer as `pcall` does.
    fn enter(&self, entry: &Function, arguments: impl IntoLuaMulti) -> Result<Value, ScriptError> {
        self.lua.remove_app_data::<SourceLine>();
        let (succeeded, value): (bool, Value) = entry.call(arguments)?;
        if succeeded { Ok(value) } else { Err(uncaught(&self.lua, value)?) }
    }
}

fn compile(lua: &Lua, code: &[u8], name: &str) -> mlua::Result<Function> {
    // Lua 5.1's parser does not anchor the chunk's name. Strings are interned, so this does.
    let _anchor = lua.create_string(name)?;
    let environment = lua.app_data_ref::<Environment>().expect("set at the start").0.clone();
    let chunk = lua.load(code).set_name(name).set_mode(ChunkMode::Text);
    chunk.set_environment(environment).into_function()
}

fn loadstring(call: &Call) -> mlua::Result<mlua::MultiValue> {
    let code = call.string(1)?;
    let name = if call.value(2).is_nil() { code.clone() } else { call.string(2)? };
    let name = name.to_string_lossy();
    match compile(call.lua, &code.as_bytes(), name.split('\0').next().unwrap_or_default()) {
        Ok(function) => function.into_lua_multi(call.lua),
        Err(error) => (Value::Nil, native::message(&error)).into_lua_multi(call.lua),
    }
}

/// What a script sees of an error: mlua's userdata becomes a string or an error table, and an
/// error from a function that the sandbox wraps moves to the script's own line.
fn error_value(lua: &Lua, thrown: &Value) -> mlua::Result<Value> {
    match thrown {
        Value::Error(error) => match error.downcast_ref::<ScriptError>() {
            Some(error) => from_reply::error_table(lua, error).map(Value::Table),
            None => lua.pack(native::message(error)),
        },
        Value::String(text) if text.as_bytes().starts_with(&SANDBOX_CHUNK.as_bytes()[1..]) => {
            let text = text.to_string_lossy();
            lua.pack(native::locate(lua, text.split_once(": ").map_or(&text, |(_, rest)| rest)))
        }
        other => Ok(other.clone()),
    }
}

/// The handler of uncaught errors. It runs while the failing frames are still on the stack.
fn note_position(call: &Call) -> mlua::Result<Value> {
    if let Some(position) = native::position(call.lua) {
        call.lua.set_app_data(position);
    }
    error_value(call.lua, call.value(1))
}

fn uncaught(lua: &Lua, thrown: Value) -> mlua::Result<ScriptError> {
    Ok(match error_value(lua, &thrown)? {
        Value::Table(table) => {
            to_reply::as_error(&table)?.unwrap_or_else(|| ScriptError::err("unknown error"))
        }
        Value::String(text) => ScriptError::err(text.as_bytes()),
        other => ScriptError::err(other.to_string()?),
    })
}

/// A compiled script, or a library's function.
#[derive(Clone)]
pub struct Program {
    pub(super) interpreter: Arc<Interpreter>,
    pub(super) callback: Arc<RegistryKey>,
    /// `None` for a script with no `#!` line, which is checked command by command.
    pub flags: Option<Flags>,
}

pub struct Invocation<'a> {
    /// The script's digest or the function's name, for errors.
    pub name: &'a [u8],
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
    pub dispatch: Arc<dyn Dispatch>,
}

impl Program {
    /// Starts a run. The guard can kill it from then on, even before Lua has begun.
    pub fn arm(&self, memory_limit: usize) -> Arc<Guard> {
        self.interpreter.guard.reset(u64::MAX, memory_limit);
        Arc::clone(&self.interpreter.guard)
    }

    /// After an error, `reply` may hold part of an answer.
    pub fn run(&self, invocation: Invocation, reply: &mut Reply) -> Result<(), ScriptError> {
        let Interpreter { lua, guard, run, .. } = &*self.interpreter;
        let callback: Function = lua.registry_value(&self.callback)?;
        lua.set_app_data(Session::new(invocation.dispatch));
        let outcome = self.interpreter.with_memory_limit(guard.memory_limit(), || {
            let list =
                |words: &[&[u8]]| lua.create_sequence_from(words.iter().map(mlua::LuaString::wrap));
            let arguments = (callback, list(invocation.keys)?, list(invocation.arguments)?);
            let value = self.interpreter.enter(run, arguments).map_err(|mut error| {
                if let Some(at) = lua.remove_app_data::<SourceLine>() {
                    error.line.extend([b" script: ", invocation.name].concat());
                    error.line.extend(format!(", on {}:{}.", at.source, at.line).bytes());
                }
                error
            })?;
            to_reply::write(&value, api::protocol(lua), guard, reply)
        });
        lua.remove_app_data::<Session>();
        outcome
    }
}
