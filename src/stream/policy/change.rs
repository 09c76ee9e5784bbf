//! The effects on a group's policy state: their bytes, and what each does.

use std::sync::Arc;

use super::{Governed, Orphan, Policy, Tally, Verdict};
use crate::codec::{Damaged, Decoder, Encode};
use crate::stream::change::{Batch, GroupChange, put_ids, tag};
use crate::stream::rebuild::in_lists;
use crate::stream::replay::{UNKNOWN, flag, ids};
use crate::stream::{Group, StreamId};
use crate::table::Name;

pub(in crate::stream) enum PolicyChange<'a> {
    Set(Option<Arc<Policy>>),
    Hold(&'a [StreamId]),
    Release(&'a [StreamId]),
    ReleaseAll,
    /// Holds an entry, to go before the others of its value.
    Redrive {
        id: StreamId,
        original: StreamId,
    },
    /// It lasts while the entry is pending.
    Orphan(StreamId, Orphan),
    /// It lasts until the entry is next assigned or acknowledged.
    Condemn(StreamId, Verdict),
    Tally(Tally),
    /// The entries up to here were held under an earlier policy.
    Carry(StreamId),
}

impl<'a> PolicyChange<'a> {
    pub fn tag(&self) -> u8 {
        match self {
            Self::Set(_) => tag::POLICY,
            Self::Hold(_) => tag::HOLD,
            Self::Release(_) => tag::RELEASE,
            Self::ReleaseAll => tag::RELEASE_ALL,
            Self::Redrive { .. } => tag::REDRIVE,
            Self::Orphan(..) => tag::ORPHAN,
            Self::Condemn(..) => tag::CONDEMN,
            Self::Tally(_) => tag::TALLY,
            Self::Carry(_) => tag::CARRY,
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Set(policy) => {
                out.push(policy.is_some().into());
                policy.iter().for_each(|policy| policy.encode(out));
            }
            Self::Hold(ids) | Self::Release(ids) => put_ids(out, ids),
            Self::ReleaseAll => {}
            Self::Carry(through) => through.encode(out),
            Self::Redrive { id, original } => [id, original].iter().for_each(|id| id.encode(out)),
            Self::Orphan(id, orphan) => {
                id.encode(out);
                out.put_bytes(&orphan.field);
                out.put_bytes(&orphan.value);
            }
            Self::Condemn(id, verdict) => {
                id.encode(out);
                out.put_bytes(&verdict.consumer);
                out.put_uint(verdict.deliveries);
                out.push(verdict.fatal.into());
            }
            Self::Tally(tally) => {
                out.put_uint(tally.redelivered);
                out.put_uint(tally.dead_lettered);
            }
        }
    }

    pub fn decode(
        tag: u8,
        input: &mut Decoder,
        batch: &'a mut Batch<StreamId>,
    ) -> Result<Self, Damaged> {
        let name = |input: &mut Decoder| input.bytes().map(Name::from_slice);
        Ok(match tag {
            tag::POLICY => {
                Self::Set(flag(input)?.then(|| Policy::decode(input).map(Arc::new)).transpose()?)
            }
            tag::HOLD => Self::Hold(ids(input, batch)?),
            tag::RELEASE => Self::Release(ids(input, batch)?),
            tag::RELEASE_ALL => Self::ReleaseAll,
            tag::REDRIVE => {
                Self::Redrive { id: StreamId::decode(input)?, original: StreamId::decode(input)? }
            }
            tag::ORPHAN => Self::Orphan(
                StreamId::decode(input)?,
                Orphan { field: name(input)?, value: name(input)? },
            ),
            tag::CONDEMN => Self::Condemn(
                StreamId::decode(input)?,
                Verdict { consumer: name(input)?, deliveries: input.uint()?, fatal: flag(input)? },
            ),
            tag::TALLY => {
                Self::Tally(Tally { redelivered: input.uint()?, dead_lettered: input.uint()? })
            }
            tag::CARRY => Self::Carry(StreamId::decode(input)?),
            _ => return Err(UNKNOWN),
        })
    }

    /// Whether a change from outside the process makes sense for the group.
    pub fn fits(&self, group: &Group) -> bool {
        let is_pending = |id: &StreamId| group.pel.get(*id).is_some();
        match self {
            Self::Hold(ids) => !ids.iter().any(is_pending),
            Self::Redrive { id, .. } => !is_pending(id),
            Self::Orphan(id, _) | Self::Condemn(id, _) => is_pending(id),
            Self::Set(_)
            | Self::Release(_)
            | Self::ReleaseAll
            | Self::Tally(_)
            | Self::Carry(_) => true,
        }
    }
}

impl Governed {
    fn apply(&mut self, change: &PolicyChange, mut let_go: impl FnMut(StreamId)) {
        match change {
            PolicyChange::Set(policy) => self.commanded.clone_from(policy),
            PolicyChange::Hold(ids) => self.held.insert_each(ids.iter().copied()),
            PolicyChange::Release(ids) => {
                self.held.remove_each(ids, |&id| let_go(id));
                self.redriven.remove_each(ids, |_| {});
            }
            PolicyChange::ReleaseAll => {
                std::mem::take(&mut self.held).iter().copied().for_each(let_go);
                (self.redriven, self.carried_through) = Default::default();
            }
            &PolicyChange::Redrive { id, original } => {
                self.held.insert(id);
                self.redriven.insert((id, original));
            }
            PolicyChange::Orphan(id, orphan) => drop(self.orphans.insert((*id, orphan.clone()))),
            PolicyChange::Condemn(id, verdict) => {
                self.condemned.insert((*id, verdict.clone()));
            }
            PolicyChange::Carry(through) => self.carried_through = *through,
            PolicyChange::Tally(_) => {}
        }
    }

    /// Ends the records that last only until a change to the PEL.
    pub fn follow(&mut self, change: &GroupChange) {
        match *change {
            GroupChange::Acknowledge(ids) => {
                self.orphans.remove_each(ids, |_| {});
                self.condemned.remove_each(ids, |_| {});
            }
            GroupChange::Assign { entries, .. } if !self.condemned.is_empty() => {
                entries.iter().for_each(|(id, _)| drop(self.condemned.remove(id)));
            }
            _ => {}
        }
    }
}

impl Group {
    pub(in crate::stream) fn apply_policy_change(
        &mut self,
        change: &PolicyChange,
        let_go: impl FnMut(StreamId),
    ) {
        match change {
            PolicyChange::Tally(tally) => self.tally = *tally,
            _ => self.governed.get_or_insert_default().apply(change, let_go),
        }
    }

    /// A snapshot's effects, to follow those of the PEL.
    pub(in crate::stream) fn describe_policy(&self, emit: &mut dyn FnMut(PolicyChange)) {
        if self.tally != Tally::default() {
            emit(PolicyChange::Tally(self.tally));
        }
        let Some(governed) = &self.governed else { return };
        if governed.commanded.is_some() {
            emit(PolicyChange::Set(governed.commanded.clone()));
        }
        if governed.carried_through != StreamId::MIN {
            emit(PolicyChange::Carry(governed.carried_through));
        }
        in_lists(self.held(), |ids| emit(PolicyChange::Hold(ids)));
        for &(id, original) in governed.redriven.iter() {
            emit(PolicyChange::Redrive { id, original });
        }
        for (id, orphan) in governed.orphans.iter() {
            emit(PolicyChange::Orphan(*id, orphan.clone()));
        }
        for (id, verdict) in governed.condemned.iter() {
            emit(PolicyChange::Condemn(*id, verdict.clone()));
        }
    }
}
