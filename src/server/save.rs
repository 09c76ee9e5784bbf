//! Writes the RDB files that commands ask for, one at a time and off the executor's thread.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::{spawn_blocking, spawn_local};

use super::{Shared, machine, transfer};
use crate::command::save::{Image, Job, Waiter};
use crate::command::{CommandError, Shutdown};
use crate::rdb;

const BUSY_POLL: Duration = Duration::from_millis(10);

pub async fn run(shared: Rc<Shared>) {
    // It is fair, so the newest image is the last to be written.
    let file = Rc::new(Mutex::new(()));
    loop {
        shared.save_jobs.notified().await;
        for job in std::mem::take(&mut shared.engine().cx.saves.jobs) {
            spawn_local(perform(job, Rc::clone(&shared), Rc::clone(&file)));
        }
    }
}

async fn perform(job: Job, shared: Rc<Shared>, file: Rc<Mutex<()>>) {
    match job {
        Job::Transfer(image, waiter) => transfer::send(&shared, image, waiter).await,
        Job::Save(image, waiter) => {
            let _turn = file.lock().await;
            let outcome = save(&shared, image).await;
            waiter.answer(&mut shared.engine().cx, outcome.map_err(CommandError::err));
        }
        Job::BackgroundSave(image) => {
            let _turn = file.lock().await;
            let image = match image {
                Some(image) => image,
                None => image_between_scripts(&shared).await,
            };
            // A failure is in the server's log and in INFO.
            save(&shared, image).await.ok();
            shared.engine().cx.saves.note_background_end(machine::now().monotonic);
        }
        Job::SaveAndStop { waiter, force } => {
            let _turn = file.lock().await;
            save_and_stop(&shared, waiter, force).await;
        }
    }
    shared.react();
}

/// A script that has run too long lets other tasks in, while its writes are half done.
async fn image_between_scripts(shared: &Shared) -> Image {
    while shared.engine().cx.busy.is_some() {
        tokio::time::sleep(BUSY_POLL).await;
    }
    Image::of(&shared.engine().cx)
}

fn destination(shared: &Shared) -> PathBuf {
    let config = &shared.engine().cx.config;
    config.dir.join(&config.dbfilename)
}

async fn save(shared: &Shared, image: Image) -> Result<(), String> {
    let (path, changes) = (destination(shared), image.changes);
    let outcome = spawn_blocking(move || replace_file(&path, &image)).await;
    let outcome = outcome.unwrap_or_else(|error| Err(error.to_string()));
    let cx = &mut shared.engine().cx;
    cx.set_moment(machine::now());
    cx.saves.note_end(outcome.is_ok().then_some(changes), cx.db.now());
    outcome
}

/// It writes on the executor's thread, so that no write is answered that the file would lack.
async fn save_and_stop(shared: &Shared, waiter: Waiter, force: bool) {
    let image = image_between_scripts(shared).await;
    let is_saved = replace_file(&destination(shared), &image).is_ok();
    let cx = &mut shared.engine().cx;
    cx.saves.note_end(is_saved.then_some(image.changes), image.taken_at);
    if is_saved || force {
        cx.shutdown = Some(Shutdown);
    } else {
        waiter.answer(cx, Err(CommandError::err("Errors trying to SHUTDOWN. Check logs.")));
    }
}

/// Any older file stays until the new one is whole and synced.
fn replace_file(path: &Path, image: &Image) -> Result<(), String> {
    let temporary = path.with_file_name(format!("temp-{:016x}.rdb", fastrand::u64(..)));
    let outcome = write_synced(&temporary, image)
        .and_then(|()| fs::rename(&temporary, path))
        .and_then(|()| File::open(path.with_file_name("."))?.sync_all());
    if let Err(error) = outcome {
        fs::remove_file(&temporary).ok();
        let problem = format!("Failed to save {}: {error}", path.display());
        tracing::warn!("{problem}");
        return Err(problem);
    }
    tracing::info!("Saved {}", path.display());
    if let Some(omissions) = rdb::Omissions::of_file(&image.data) {
        tracing::warn!("{} {omissions}", path.display());
    }
    Ok(())
}

fn write_synced(path: &Path, image: &Image) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(256 * 1024, File::create_new(path)?);
    rdb::write_file(&image.data, image.taken_at, &mut file)?;
    file.into_inner()?.sync_all()
}
