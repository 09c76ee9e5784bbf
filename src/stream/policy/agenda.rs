//! When each of a stream's governed groups next has something to do, so that no timer looks for it.

use super::{Governed, NEVER};
use crate::stream::tree::Set;
use crate::stream::{Group, Stream};
use crate::table::Name;
use crate::time::UnixMs;

/// Every governed group is here once. Its time may be earlier than it needs, but never later.
#[derive(Clone, Default)]
pub(in crate::stream) struct Agenda {
    times: Set<(UnixMs, Name)>,
    /// A blocked reader may now get something.
    pub stirred: bool,
}

impl Agenda {
    #[inline]
    pub fn first_time(&self) -> Option<UnixMs> {
        self.times.first().map(|((time, _), ())| *time).filter(|&time| time != NEVER)
    }

    /// Earliest first.
    pub(super) fn groups(&self) -> impl Iterator<Item = &(UnixMs, Name)> {
        self.times.iter().map(|(booking, ())| booking)
    }

    /// Brings the group's time forward, if it has come to need that.
    #[inline]
    pub fn book(&mut self, group: &mut Group) {
        let time = group.governed.as_ref().map(|governed| group.next_alarm(governed));
        let (Some(time), Some(governed)) = (time, &mut group.governed) else { return };
        if let Some(index) = &mut governed.index {
            self.stirred |= std::mem::take(&mut index.stirred);
        }
        if governed.booked.is_none_or(|booked| time < booked) {
            let earlier = governed.booked.replace(time);
            earlier.map(|earlier| self.times.remove(&(earlier, group.name.clone())));
            self.times.insert(((time, group.name.clone()), ()));
        }
    }

    pub fn cancel(&mut self, group: &mut Group) {
        if let Some(time) = group.governed.as_mut().and_then(|governed| governed.booked.take()) {
            self.times.remove(&(time, group.name.clone()));
        }
    }
}

impl Group {
    #[inline]
    fn next_alarm(&self, governed: &Governed) -> UnixMs {
        let Some(index) = &governed.index else { return 0 };
        let policy = &index.policy;
        let after = |time: Option<UnixMs>, wait: u64| Some(time?.saturating_add(wait));
        let has_letters = policy.dead_letter.is_some() && !governed.condemned.is_empty();
        let times = [
            index.next_offer(),
            policy.ack_wait.and_then(|wait| after(self.pel.oldest_delivery(), wait)),
            policy.consumer_ttl.and_then(|ttl| after(index.sightings.first().map(|s| s.0.0), ttl)),
            has_letters.then(|| governed.letters_wait_until.unwrap_or(0)),
        ];
        times.into_iter().flatten().min().unwrap_or(NEVER)
    }
}

impl Stream {
    /// The group whose time is the earliest, if it has come.
    pub fn first_due_group(&self, now: UnixMs) -> Option<Name> {
        let (time, name) = self.standing.as_ref()?.agenda.groups().next()?;
        (*time <= now).then(|| name.clone())
    }
}
