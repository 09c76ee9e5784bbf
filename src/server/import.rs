//! Finds Redis's files in the data folder at start, and loads them without changing them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::command::configured_window;
use crate::config::Config;
use crate::engine::Engine;
use crate::rdb::{self, LoadOptions, Loaded, aof, manifest};
use crate::storage::StateMachine;

const PROGRESS_PERIOD: Duration = Duration::from_secs(2);

/// After an error the engine must not serve.
pub fn import_redis_files(engine: &mut Engine) -> Result<(), String> {
    let config = engine.config();
    let options = LoadOptions {
        skip_unsupported: config.import_skip_unsupported,
        keep_expired: false,
        window: configured_window(config),
    };
    let prefers_log = config.appendonly;
    let loaded = match (existing(config.dir.join(&config.dbfilename))?, find_log(config)?) {
        (None, None) => return Ok(()),
        (Some(dump), None) => import_dump(engine, &dump, &options)?,
        (Some(dump), Some(log)) if !prefers_log => {
            tracing::warn!("Passing over {}, as appendonly is no", log.path().display());
            import_dump(engine, &dump, &options)?
        }
        (_, Some(log)) => import_log(engine, &log.files()?, &options)?,
    };
    tracing::info!("Keys imported: {}", engine.keyspace().key_count());
    engine.finish_import(loaded);
    Ok(())
}

fn failure<Cause: Display>(path: &Path) -> impl FnOnce(Cause) -> String {
    move |cause| format!("cannot import {}: {cause}", path.display())
}

fn existing(path: PathBuf) -> Result<Option<PathBuf>, String> {
    let exists = path.try_exists().map_err(failure(&path))?;
    Ok(exists.then_some(path))
}

enum RedisLog {
    Manifest(PathBuf),
    /// As Redis 6 and earlier keep it.
    Single(PathBuf),
}

fn find_log(config: &Config) -> Result<Option<RedisLog>, String> {
    let folder = config.dir.join(&config.appenddirname);
    match existing(folder.join(format!("{}.manifest", config.appendfilename)))? {
        Some(path) => Ok(Some(RedisLog::Manifest(path))),
        None if folder.read_dir().is_ok_and(|mut files| files.next().is_some()) => {
            Err(failure(&folder)(format_args!(
                "it has no {}.manifest; set appendfilename as Redis had it, or move the folder away",
                config.appendfilename
            )))
        }
        None => Ok(existing(config.dir.join(&config.appendfilename))?.map(RedisLog::Single)),
    }
}

impl RedisLog {
    fn path(&self) -> &Path {
        let (Self::Manifest(path) | Self::Single(path)) = self;
        path
    }

    fn files(self) -> Result<Vec<PathBuf>, String> {
        match self {
            Self::Single(path) => Ok(vec![path]),
            Self::Manifest(path) => {
                let text = std::fs::read_to_string(&path).map_err(failure(&path))?;
                let names = manifest::files_to_replay(&text).map_err(failure(&path))?;
                Ok(names.iter().map(|name| path.with_file_name(name)).collect())
            }
        }
    }
}

fn import_dump(engine: &mut Engine, path: &Path, options: &LoadOptions) -> Result<Loaded, String> {
    rdb::load(&mut open(path)?, aof::CommandRunner::keyspace(engine), options)
        .map_err(failure(path))
}

fn import_log(
    engine: &mut Engine,
    paths: &[PathBuf],
    options: &LoadOptions,
) -> Result<Loaded, String> {
    let may_be_torn = engine.config().aof_load_truncated;
    engine.replaying(|runner| replay_files(runner, paths, options, may_be_torn))
}

fn replay_files(
    runner: &mut dyn aof::CommandRunner,
    paths: &[PathBuf],
    options: &LoadOptions,
    may_be_torn: bool,
) -> Result<Loaded, String> {
    let mut base = None;
    for (index, path) in paths.iter().enumerate() {
        let replayed = aof::replay(&mut open(path)?, runner, options).map_err(failure(path))?;
        for (name, count) in &replayed.skipped {
            tracing::warn!("Left out {count} of the command {name}");
        }
        if let Some(offset) = replayed.torn_at {
            let problem = format!("it ends in the middle of what starts at offset {offset}");
            if !may_be_torn || index + 1 < paths.len() {
                return Err(failure(path)(problem));
            }
            tracing::warn!("Left out the tail of {}: {problem}", path.display());
        }
        base.get_or_insert(replayed.preamble);
    }
    Ok(base.unwrap_or_default())
}

fn open(path: &Path) -> Result<BufReader<ReportingFile>, String> {
    let file = File::open(path).map_err(failure(path))?;
    let size = file.metadata().map_err(failure(path))?.len();
    tracing::info!("Importing {} ({size} bytes)", path.display());
    let progress = ReportingFile { file, size, read: 0, reported_at: Instant::now() };
    Ok(BufReader::with_capacity(256 * 1024, progress))
}

/// A file that logs how much of it has been read.
struct ReportingFile {
    file: File,
    size: u64,
    read: u64,
    reported_at: Instant,
}

impl Read for ReportingFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.reported_at.elapsed() >= PROGRESS_PERIOD {
            self.reported_at = Instant::now();
            tracing::info!("Importing: {}% of the file", self.read * 100 / self.size.max(1));
        }
        let length = self.file.read(buffer)?;
        self.read += length as u64;
        Ok(length)
    }
}
