//! Who watches which key.

use std::collections::{BTreeMap, BTreeSet};

use super::{ClientId, Clients};
use crate::collections::table::Name;

/// One client's side of `WATCH`.
#[derive(Debug, Default)]
pub struct Watch {
    pub keys: Vec<(usize, Name)>,
    pub broken: bool,
}

#[derive(Debug, Default)]
pub struct Watchers {
    by_key: BTreeMap<(usize, Name), BTreeSet<ClientId>>,
}

impl Watchers {
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &(usize, Name)> {
        self.by_key.keys()
    }

    pub fn add(&mut self, id: ClientId, watch: &mut Watch, database: usize, key: &[u8]) {
        let key = (database, Name::from_slice(key));
        if self.by_key.entry(key.clone()).or_default().insert(id) {
            watch.keys.push(key);
        }
    }

    pub fn clear(&mut self, id: ClientId, watch: &mut Watch) {
        for key in std::mem::take(watch).keys {
            let Some(watchers) = self.by_key.get_mut(&key) else { continue };
            watchers.remove(&id);
            if watchers.is_empty() {
                self.by_key.remove(&key);
            }
        }
    }

    /// A broken watch stays broken, so its key need not be tracked any longer.
    pub fn break_watches(&mut self, key: &(usize, Name), clients: &mut Clients) {
        for id in self.by_key.remove(key).unwrap_or_default() {
            clients[id].watch.broken = true;
        }
    }
}
