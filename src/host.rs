//! The gauges of the process, handed to the engine so that it reads none by itself.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// CPU time and resident memory.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub user: Duration,
    pub system: Duration,
    pub resident_bytes: usize,
}

pub trait MemoryGauge: Send + Sync {
    /// The bytes now allocated.
    fn used(&self) -> usize;

    /// What counts toward `maxmemory`: that, less what is queued for freeing. It is cheap.
    fn counted(&self) -> usize;
}

#[derive(Clone)]
pub struct Host {
    pub seed: u64,
    /// Nanoseconds from any start, for statistics alone.
    pub stopwatch: fn() -> u64,
    pub usage: fn() -> Usage,
    pub memory: Arc<dyn MemoryGauge>,
    /// These two are for the ACL file, which is small.
    pub read_file: fn(&Path) -> io::Result<Vec<u8>>,
    pub replace_file: fn(&Path, &[u8]) -> io::Result<()>,
}

/// A host whose gauges all read zero, and which has no files.
impl Default for Host {
    fn default() -> Self {
        struct NoGauge;
        impl MemoryGauge for NoGauge {
            fn used(&self) -> usize {
                0
            }
            fn counted(&self) -> usize {
                0
            }
        }
        Self {
            seed: 0,
            stopwatch: || 0,
            usage: Usage::default,
            memory: Arc::new(NoGauge),
            read_file: |_| Err(io::ErrorKind::Unsupported.into()),
            replace_file: |_, _| Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
