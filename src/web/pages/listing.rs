//! One page of streams, in the order of their names, out of any number.

use std::collections::BTreeSet;

use maud::Markup;
use serde::Deserialize;

use super::link::Link;
use super::{PAGE_ROWS, layout};
use crate::web::text::Bytes;
use crate::web::walk::{Found, StreamName};

/// The page after a name, or before it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Place {
    db: usize,
    after: Option<Bytes>,
    before: Option<Bytes>,
}

#[derive(Default)]
pub struct Listing {
    place: Place,
    pub names: BTreeSet<StreamName>,
    /// How many were offered, on this page or not.
    pub total: u64,
    has_earlier: bool,
    has_later: bool,
}

impl Listing {
    pub fn new(place: Place) -> Self {
        Self { place, ..Self::default() }
    }

    /// It copies a name only if that is among the page's best so far.
    pub fn offer(&mut self, found: Found) {
        self.total += 1;
        let offered = (found.database, found.key);
        let compare = |name: &StreamName| offered.cmp(&(name.database, &name.key));
        let is_full = self.names.len() == PAGE_ROWS;
        match &self.place {
            Place { db, before: Some(key), .. } if offered >= (*db, &key.0) => {
                self.has_later = true
            }
            Place { db, after: Some(key), .. } if offered <= (*db, &key.0) => {
                self.has_earlier = true
            }
            Place { before: Some(_), .. } if is_full => {
                self.has_earlier = true;
                if self.names.first().is_some_and(|first| compare(first).is_gt()) {
                    self.names.pop_first();
                    self.names.insert(found.name());
                }
            }
            _ if is_full => {
                self.has_later = true;
                if self.names.last().is_some_and(|last| compare(last).is_lt()) {
                    self.names.pop_last();
                    self.names.insert(found.name());
                }
            }
            _ => drop(self.names.insert(found.name())),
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
