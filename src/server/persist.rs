//! Drives the storage: recovery at start, the log each turn, and a last sync.

use std::rc::Rc;

use super::{ServerError, Shared};

pub fn open(_shared: &Shared) -> Result<(), ServerError> {
    Ok(())
}

pub async fn run(shared: Rc<Shared>) {
    loop {
        shared.records.notified().await;
    }
}

pub fn close(_shared: &Shared) -> Result<(), ServerError> {
    Ok(())
}
