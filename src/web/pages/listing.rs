//! One page of streams, in the order of their names, out of any number.

use std::collections::BTreeSet;

use maud::Markup;
use serde::Deserialize;

use super::link::Link;
use super::{PAGE_ROWS, layout};
use crate::web::text::NameParam;
use crate::web::walk::StreamName;

/// The page after a name, or before it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PageCursor {
    db: usize,
    after: Option<NameParam>,
    before: Option<NameParam>,
}

#[derive(Default)]
pub struct Listing {
    cursor: PageCursor,
    pub names: BTreeSet<StreamName>,
    /// How many were offered, on this page or not.
    pub total: u64,
    has_earlier: bool,
    has_later: bool,
}

impl Listing {
    pub fn new(cursor: PageCursor) -> Self {
        Self { cursor, ..Self::default() }
    }

    /// Copies the stream's name only if it belongs on the page so far.
    pub fn offer(&mut self, database: usize, key: &[u8]) {
        self.total += 1;
        let (offered, name) = ((database, key), || StreamName { database, key: key.to_vec() });
        let compare = |name: &StreamName| offered.cmp(&(name.database, &name.key));
        let is_full = self.names.len() == PAGE_ROWS;
        match &self.cursor {
            PageCursor { db, before: Some(key), .. } if offered >= (*db, &key.0) => {
                self.has_later = true
            }
            PageCursor { db, after: Some(key), .. } if offered <= (*db, &key.0) => {
                self.has_earlier = true
            }
            PageCursor { before: Some(_), .. } if is_full => {
                self.has_earlier = true;
                if self.names.first().is_some_and(|first| compare(first).is_gt()) {
                    self.names.pop_first();
                    self.names.insert(name());
                }
            }
            _ if is_full => {
                self.has_later = true;
                if self.names.last().is_some_and(|last| compare(last).is_lt()) {
                    self.names.pop_last();
                    self.names.insert(name());
                }
            }
            _ => drop(self.names.insert(name())),
        }
    }

    pub fn pager(&self, first_page: &Link) -> Markup {
        let beyond = |side, name: Option<&StreamName>| match name {
            Some(name) => first_page.clone().with("db", name.database).with_name(side, &name.key),
            None => first_page.clone(),
        };
        layout::pager([
            ("Previous", self.has_earlier.then(|| beyond("before", self.names.first()))),
            ("Next", self.has_later.then(|| beyond("after", self.names.last()))),
        ])
    }
}
