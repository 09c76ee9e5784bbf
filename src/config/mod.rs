//! The options.

use std::ffi::OsString;
use std::path::PathBuf;

pub const MAX_DATABASES: usize = 65_536;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Off,
    Auto,
    Fixed(u16),
}

bitflags::bitflags! {
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct EventClasses: u32 {
        const KEYSPACE = 1; const KEYEVENT = 1 << 1; const GENERIC = 1 << 2; const STRING = 1 << 3;
        const LIST = 1 << 4; const SET = 1 << 5; const HASH = 1 << 6; const ZSET = 1 << 7;
        const STREAM = 1 << 8; const EXPIRED = 1 << 9; const EVICTED = 1 << 10; const KEY_MISS = 1 << 11;
        const NEW = 1 << 12; const OVERWRITTEN = 1 << 13; const TYPE_CHANGED = 1 << 14;
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct OutputLimit {
    pub hard: usize,
    pub soft: usize,
    pub soft_seconds: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub pubsub: OutputLimit,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

#[derive(Debug, Clone)]
pub struct Config {
    pub file: Option<PathBuf>,
    pub bind: Vec<String>,
    pub port: Port,
    pub unixsocket: Option<PathBuf>,
    pub unixsocketperm: u32,
    pub tcp_backlog: u32,
    pub tcp_keepalive: u64,
    pub timeout: u64,
    pub requirepass: Vec<u8>,
    pub protected_mode: bool,
    pub maxclients: usize,
    pub databases: usize,
    pub proto_max_bulk_len: usize,
    pub client_query_buffer_limit: usize,
    pub client_output_buffer_limit: OutputLimits,
    pub notify_keyspace_events: EventClasses,
    pub maxmemory: usize,
    pub slowlog_log_slower_than: i64,
    pub slowlog_max_len: usize,
    pub test_controls: bool,
    pub stream_node_max_entries: u64,
    pub stream_node_max_bytes: u64,
    pub stream_idmp_duration: u64,
    pub stream_idmp_maxsize: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            file: None,
            bind: vec!["127.0.0.1".into(), "-::1".into()],
            port: Port::Fixed(6379),
            unixsocket: None,
            unixsocketperm: 0,
            tcp_backlog: 511,
            tcp_keepalive: 300,
            timeout: 0,
            requirepass: Vec::new(),
            protected_mode: true,
            maxclients: 10_000,
            databases: 16,
            proto_max_bulk_len: 512 << 20,
            client_query_buffer_limit: 1 << 30,
            client_output_buffer_limit: OutputLimits::default(),
            notify_keyspace_events: EventClasses::empty(),
            maxmemory: 0,
            slowlog_log_slower_than: 10_000,
            slowlog_max_len: 128,
            test_controls: false,
            stream_node_max_entries: 100,
            stream_node_max_bytes: 4096,
            stream_idmp_duration: 100,
            stream_idmp_maxsize: 100,
        }
    }
}

impl Config {
    pub fn from_args(args: impl IntoIterator<Item = OsString>) -> Result<Self, ConfigError> {
        let args: Vec<String> =
            args.into_iter().map(|arg| arg.to_string_lossy().into_owned()).collect();
        let mut config = Self::default();
        for pair in args.chunks(2) {
            match (pair[0].as_str(), pair.get(1).map(String::as_str)) {
                ("--port", Some("auto")) => config.port = Port::Auto,
                ("--port", Some(port)) if let Ok(port) = port.parse() => {
                    config.port = Port::Fixed(port)
                }
                ("--test-controls", Some("yes")) => config.test_controls = true,
                (flag, _) => return Err(ConfigError(format!("cannot read the flag {flag}"))),
            }
        }
        Ok(config)
    }
}
