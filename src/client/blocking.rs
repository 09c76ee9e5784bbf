//! Blocked clients, queued by key in their order of arrival.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};

use smallvec::SmallVec;

use super::ClientId;
use crate::base::time::{MonotonicMs, UnixMs};
use crate::collections::hash::HashMap;
use crate::collections::table::Name;
use crate::keyspace::Kind;
use crate::resp::OwnedRequest;

pub type DatabaseKey = (usize, Name);
pub type GroupConsumer = (Name, Name);

/// What a command waits for. Its request runs again whenever one of the keys may serve it; if it
/// blocks again, it keeps its place and its timeout. On timeout the reply is a null array.
#[derive(Debug)]
pub struct Wait {
    pub keys: SmallVec<[Name; 1]>,
    /// A key that holds anything else does not wake it.
    pub kind: Kind,
    /// It wakes as well when a key is removed or takes another kind, to give its error.
    pub wakes_when_gone: bool,
    /// Waiters that compete for the same things share a class, such as their group's name. Once one
    /// finds nothing, those behind it are not tried. With `None`, it is always tried.
    pub class: Option<Name>,
    /// The group and the consumer that it reads for.
    pub member: Option<GroupConsumer>,
    /// `None` waits for ever.
    pub timeout_ms: Option<u64>,
    /// It also runs again at this time, whatever happens to the keys.
    pub retry_at: Option<UnixMs>,
    /// The whole request, with anything that must not be resolved twice (`$`) replaced.
    pub request: OwnedRequest,
}

#[derive(Debug)]
pub struct Blocked {
    /// `None` is a plain pause, after which the client's next request runs.
    pub wait: Option<Wait>,
    pub database: usize,
    /// Orders waiters by arrival.
    pub ticket: u64,
    pub timeout_at: Option<MonotonicMs>,
    /// The same timeout on the test clock.
    pub clock_timeout_at: Option<UnixMs>,
}

impl Blocked {
    fn clock_deadline(&self) -> Option<UnixMs> {
        let retry_at = self.wait.as_ref().and_then(|wait| wait.retry_at);
        retry_at.into_iter().chain(self.clock_timeout_at).min()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitClass {
    name: Option<Name>,
    kind: u8,
    wakes_when_gone: bool,
}

impl WaitClass {
    fn of(wait: &Wait) -> Self {
        Self {
            name: wait.class.clone(),
            kind: wait.kind as u8,
            wakes_when_gone: wait.wakes_when_gone,
        }
    }
}

#[derive(Debug, Default)]
struct KeyQueue {
    /// Each class's clients, by ticket.
    classes: BTreeMap<WaitClass, BTreeMap<u64, ClientId>>,
    /// Each with its wait's ticket.
    members: BTreeSet<(GroupConsumer, u64)>,
    is_ready: bool,
    is_postponed: bool,
    /// Classes that are not tried for this key until the next slice.
    stalled: Vec<WaitClass>,
}

#[derive(Debug, Default)]
pub struct Waiters {
    by_key: HashMap<DatabaseKey, KeyQueue>,
    ready: VecDeque<DatabaseKey>,
    /// Keys that become ready again at the next slice.
    postponed: Vec<DatabaseKey>,
    /// Waiters that are not tried until then, because their last retry was put off.
    put_off: BTreeSet<ClientId>,
    timeouts: BTreeSet<(MonotonicMs, ClientId)>,
    clock_deadlines: BTreeSet<(UnixMs, ClientId)>,
    last_ticket: u64,
}

/// One pass over a ready key's waiters, merging its classes by ticket.
pub struct ReadyKey {
    pub key: DatabaseKey,
    /// Each class that is still to be tried, and the lowest ticket that it has not yet offered.
    classes: BinaryHeap<Reverse<(u64, WaitClass)>>,
}

/// A waiter whose request is to run again.
pub struct Candidate {
    pub client: ClientId,
    ticket: u64,
    class: WaitClass,
}

impl ReadyKey {
    /// Lets the candidate's class go on, unless its waiter found nothing for the others to find.
    pub fn finish(&mut self, candidate: Candidate, found_nothing: bool) {
        if !found_nothing || candidate.class.name.is_none() {
            self.classes.push(Reverse((candidate.ticket + 1, candidate.class)));
        }
    }
}

impl Waiters {
    pub fn next_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &DatabaseKey> {
        self.by_key.keys()
    }

    pub fn keys_awaited_until_gone(&self) -> usize {
        let queues = self.by_key.values();
        queues.filter(|queue| queue.classes.keys().any(|class| class.wakes_when_gone)).count()
    }

    /// Whether a group's consumer is blocked on a key.
    pub fn is_consumer_blocked(&self, key: &DatabaseKey, member: GroupConsumer) -> bool {
        let waits = (member.clone(), 0)..=(member, u64::MAX);
        self.by_key.get(key).is_some_and(|queue| queue.members.range(waits).next().is_some())
    }

    pub fn add(&mut self, id: ClientId, blocked: &Blocked) {
        self.timeouts.extend(blocked.timeout_at.map(|at| (at, id)));
        self.clock_deadlines.extend(blocked.clock_deadline().map(|at| (at, id)));
        let Some(wait) = &blocked.wait else { return };
        for key in &wait.keys {
            let queue = self.by_key.entry((blocked.database, key.clone())).or_default();
            queue.classes.entry(WaitClass::of(wait)).or_default().insert(blocked.ticket, id);
            queue.members.extend(wait.member.clone().map(|member| (member, blocked.ticket)));
        }
    }

    pub fn remove(&mut self, id: ClientId, blocked: &Blocked) {
        if let Some(at) = blocked.timeout_at {
            self.timeouts.remove(&(at, id));
        }
        if let Some(at) = blocked.clock_deadline() {
            self.clock_deadlines.remove(&(at, id));
        }
        let Some(wait) = &blocked.wait else { return };
        self.put_off.remove(&id);
        let class = WaitClass::of(wait);
        for key in &wait.keys {
            let key = (blocked.database, key.clone());
            let Some(queue) = self.by_key.get_mut(&key) else { continue };
            let Some(clients) = queue.classes.get_mut(&class) else { continue };
            clients.remove(&blocked.ticket);
            if let Some(member) = wait.member.clone() {
                queue.members.remove(&(member, blocked.ticket));
            }
            if clients.is_empty() {
                queue.classes.remove(&class);
            }
            if queue.classes.is_empty() {
                self.by_key.remove(&key);
            }
        }
    }

    /// For a waiter that has run again and found nothing.
    pub fn set_retry(&mut self, id: ClientId, blocked: &mut Blocked, retry_at: Option<UnixMs>) {
        if let Some(at) = blocked.clock_deadline() {
            self.clock_deadlines.remove(&(at, id));
        }
        if let Some(wait) = &mut blocked.wait {
            wait.retry_at = retry_at;
        }
        self.clock_deadlines.extend(blocked.clock_deadline().map(|at| (at, id)));
    }

    pub fn first_timeout(&self) -> Option<(MonotonicMs, ClientId)> {
        self.timeouts.first().copied()
    }

    pub fn first_clock_deadline(&self) -> Option<(UnixMs, ClientId)> {
        self.clock_deadlines.first().copied()
    }

    pub fn due_timeouts(&self, now: MonotonicMs) -> Vec<ClientId> {
        self.timeouts.iter().take_while(|(at, _)| *at <= now).map(|(_, id)| *id).collect()
    }

    pub fn due_clock_deadlines(&self, now: UnixMs) -> Vec<ClientId> {
        self.clock_deadlines.iter().take_while(|(at, _)| *at <= now).map(|(_, id)| *id).collect()
    }

    pub fn mark_ready(&mut self, key: DatabaseKey) {
        if let Some(queue) = self.by_key.get_mut(&key).filter(|queue| !queue.is_ready) {
            queue.is_ready = true;
            self.ready.push_back(key);
        }
    }

    /// Leaves a waiter alone until [`Self::resume_postponed`]. Others on its keys are still served.
    pub fn postpone(&mut self, id: ClientId, blocked: &Blocked) {
        let Some(wait) = &blocked.wait else { return };
        self.put_off.insert(id);
        for key in &wait.keys {
            self.postpone_key((blocked.database, key.clone()));
        }
    }

    /// Leaves the waiter's class alone on one key, where each of them would be put off as it was.
    pub fn stall_class(&mut self, blocked: &Blocked, key: &[u8]) {
        let Some(wait) = blocked.wait.as_ref().filter(|wait| wait.class.is_some()) else { return };
        let (key, class) = ((blocked.database, Name::from_slice(key)), WaitClass::of(wait));
        if let Some(queue) = self.by_key.get_mut(&key)
            && !queue.stalled.contains(&class)
        {
            queue.stalled.push(class);
            self.postpone_key(key);
        }
    }

    fn postpone_key(&mut self, key: DatabaseKey) {
        if let Some(queue) = self.by_key.get_mut(&key).filter(|queue| !queue.is_postponed) {
            queue.is_postponed = true;
            self.postponed.push(key);
        }
    }

    /// Whether the waiter is being left alone, so that there may be something for it.
    pub fn is_owed_retry(&self, id: ClientId, blocked: &Blocked) -> bool {
        let Some(wait) = blocked.wait.as_ref().filter(|_| self.has_postponed()) else {
            return false;
        };
        let is_stalled = |key: &Name| {
            let queue = self.by_key.get(&(blocked.database, key.clone()));
            queue.is_some_and(|queue| queue.stalled.contains(&WaitClass::of(wait)))
        };
        self.put_off.contains(&id) || wait.keys.iter().any(is_stalled)
    }

    #[inline]
    pub fn has_postponed(&self) -> bool {
        !self.postponed.is_empty()
    }

    pub fn resume_postponed(&mut self) {
        self.put_off.clear();
        for key in std::mem::take(&mut self.postponed) {
            if let Some(queue) = self.by_key.get_mut(&key) {
                queue.is_postponed = false;
                queue.stalled.clear();
                self.mark_ready(key);
            }
        }
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn next_ready_key(&mut self) -> Option<ReadyKey> {
        loop {
            let key = self.ready.pop_front()?;
            let Some(queue) = self.by_key.get_mut(&key) else { continue };
            queue.is_ready = false;
            let classes = queue.classes.keys().map(|class| Reverse((0, class.clone()))).collect();
            return Some(ReadyKey { key, classes });
        }
    }

    /// The longest waiter whom the key, now holding `kind`, may serve.
    pub fn next_candidate(&self, ready: &mut ReadyKey, kind: Option<Kind>) -> Option<Candidate> {
        let queue = self.by_key.get(&ready.key)?;
        loop {
            let Reverse((from, class)) = ready.classes.pop()?;
            if !class.wakes_when_gone && kind.map(|kind| kind as u8) != Some(class.kind) {
                continue;
            }
            let clients = queue.classes.get(&class).filter(|_| !queue.stalled.contains(&class));
            let next = clients.and_then(|clients| {
                clients.range(from..).find(|(_, id)| !self.put_off.contains(id))
            });
            let Some((&ticket, &client)) = next else { continue };
            if ready.classes.peek().is_some_and(|Reverse((other, _))| *other < ticket) {
                ready.classes.push(Reverse((ticket, class)));
            } else {
                return Some(Candidate { client, ticket, class });
            }
        }
    }
}
