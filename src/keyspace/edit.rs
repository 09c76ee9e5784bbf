//! Write access to one key's value.

use std::ops::{Deref, DerefMut};

use super::database::Schedule;
use super::effects::{KeyAt, KeyspaceEffect};
use super::packing::{NOT_QUEUED, PackQueue};
use super::{Keyspace, LiveMemory, Signals, Slot, Typed, WrongType};
use crate::base::effect::{Editor, Recorder};
use crate::base::time::UnixMs;
use crate::collections::table::{Name, Place};
use crate::config::EventClasses;

/// When dropped, it sets the value's alarm, and marks an emptied key to go after the command.
pub struct Edit<'a, T: Typed> {
    editor: Editor<'a, T>,
    at: KeyAt<'a>,
    alarm: &'a mut UnixMs,
    alarms: &'a mut Schedule,
    next_due: &'a mut UnixMs,
    emptied: &'a mut Vec<Name>,
    signals: &'a mut Signals,
    /// With the value's size before the edit, while sizes are tracked.
    live_memory: Option<(&'a LiveMemory, usize)>,
    pack_ticket: &'a mut u32,
    packing: &'a mut PackQueue,
}

impl Keyspace {
    #[inline(always)]
    pub fn edit<'a, T: Typed>(
        &'a mut self,
        key: &'a [u8],
    ) -> Result<Option<Edit<'a, T>>, WrongType> {
        self.find_live(key).ok().map(|place| self.edit_at(key, place, false)).transpose()
    }

    /// As [`Self::edit`], but counted as a hit or a miss, as a read is.
    #[inline]
    pub fn edit_as_read<'a, T: Typed>(
        &'a mut self,
        key: &'a [u8],
    ) -> Result<Option<Edit<'a, T>>, WrongType> {
        let place = self.find_live(key).ok();
        self.counters.count_read(place.is_some());
        if place.is_none() {
            self.signals.miss(self.selected, key);
        }
        place.map(|place| self.edit_at(key, place, false)).transpose()
    }

    /// Check the arguments first: the key is created, and recorded, at once.
    #[inline]
    pub fn edit_or_create<'a, T: Typed>(
        &'a mut self,
        key: &'a [u8],
    ) -> Result<Edit<'a, T>, WrongType> {
        match self.find_live(key) {
            Ok(place) => self.edit_at(key, place, false),
            Err(place) => {
                let at = KeyAt { database: self.selected, key };
                self.journal.record(&KeyspaceEffect::Create { at, kind: T::KIND });
                self.announce(key, EventClasses::NEW, "new");
                let mut slot = Slot::new(T::KIND.empty_value(), self.now);
                slot.value.follow_rules(&self.rules, key);
                self.live_memory.add(key, &slot);
                let place = self.databases[self.selected].keys.insert_at(place, key, slot);
                self.edit_at(key, place, true)
            }
        }
    }

    #[inline(always)]
    fn find_live(&mut self, key: &[u8]) -> Result<Place, Place> {
        let place = self.database().keys.find(key)?;
        if self.is_live(self.database().keys.at(place)) {
            return Ok(place);
        }
        self.expire_if_due(key);
        self.database().keys.find(key)
    }

    #[inline(always)]
    fn edit_at<'a, T: Typed>(
        &'a mut self,
        key: &'a [u8],
        place: Place,
        just_created: bool,
    ) -> Result<Edit<'a, T>, WrongType> {
        let database = &mut self.databases[self.selected];
        let slot = database.keys.at_mut(place);
        slot.touch(self.now);
        let recorder = if just_created {
            Recorder::continuing(&mut self.journal)
        } else {
            Recorder::new(&mut self.journal, self.selected, key)
        };
        let live_memory = &self.live_memory;
        Ok(Edit {
            live_memory: live_memory
                .is_tracking()
                .then(|| (live_memory, slot.value.size_estimate())),
            editor: Editor::new(T::of_mut(&mut slot.value).ok_or(WrongType)?, recorder),
            at: KeyAt { database: self.selected, key },
            alarm: &mut slot.alarm,
            alarms: &mut database.alarms,
            next_due: &mut self.next_due,
            emptied: &mut self.emptied,
            signals: &mut self.signals,
            pack_ticket: &mut slot.pack_ticket,
            packing: &mut self.packing,
        })
    }
}

impl<T: Typed> Edit<'_, T> {
    /// Reports a change to `WATCH`, blocked clients and notifications.
    #[inline]
    pub fn changed(&mut self, event: &'static str) {
        self.signals.changed(self.at.database, self.at.key, T::EVENTS, event);
    }

    /// As [`Self::changed`], naming the fields of a hash.
    #[inline]
    pub fn changed_fields(
        &mut self,
        event: &'static str,
        names: impl IntoIterator<Item: AsRef<[u8]>>,
    ) {
        self.changed(event);
        self.signals.add_subkeys(T::EVENTS, names);
    }

    /// Sends a keyspace notification, and nothing else.
    #[inline]
    pub fn announce(&mut self, event: &'static str) {
        self.signals.announce(self.at.database, self.at.key, T::EVENTS, event);
    }

    /// Fails the transactions that watch the key, and nothing else.
    pub fn break_watches(&mut self) {
        self.signals.break_watches(self.at.database, self.at.key);
    }

    /// Has the clients that are blocked on the key try again, and nothing else.
    #[inline]
    pub fn wake(&mut self) {
        self.signals.wake(self.at.database, self.at.key);
    }
}

impl<'a, T: Typed> Deref for Edit<'a, T> {
    type Target = Editor<'a, T>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.editor
    }
}

impl<T: Typed> DerefMut for Edit<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.editor
    }
}

impl<T: Typed> Drop for Edit<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some((live_memory, before)) = self.live_memory {
            live_memory.resize(before, self.editor.size_estimate());
        }
        if *self.pack_ticket == NOT_QUEUED && self.editor.may_need_packing() {
            *self.pack_ticket = self.packing.push(self.at.database, self.at.key);
        }
        if self.editor.parts().0.take_wake_up() {
            self.wake();
        }
        if self.editor.is_vacant() {
            self.emptied.push(Name::from_slice(self.at.key));
        } else if let Some(alarm) = self.editor.next_alarm().filter(|alarm| alarm < self.alarm) {
            self.alarms.shift(self.at.key, self.alarm, alarm);
            *self.next_due = alarm.min(*self.next_due);
        }
    }
}
