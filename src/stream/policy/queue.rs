//! Ascending IDs at two or three bytes each, for the entries that wait behind one value.

use crate::codec::Decoder;
use crate::stream::StreamId;
use crate::stream::tree::{Keyed, Tree};

const RUN_BYTES: usize = if cfg!(test) { 8 } else { 240 };

#[derive(Clone, Default)]
pub(super) struct IdQueue {
    runs: Tree<Run>,
}

#[derive(Clone)]
struct Run {
    /// The first ID that it ever had.
    base: StreamId,
    first: StreamId,
    last: StreamId,
    /// Each ID after the first, spelt after the one before.
    rest: Vec<u8>,
}

impl Keyed for Run {
    type Key = StreamId;
    const LEAF_CAPACITY: usize = 16;

    fn key(&self) -> &StreamId {
        &self.base
    }
}

impl Run {
    fn push(&mut self, id: StreamId) {
        id.encode_after(self.last, &mut self.rest);
        self.last = id;
    }

    /// The run must have another ID than this.
    fn remove(&mut self, id: StreamId) {
        let mut input = Decoder::new(&self.rest);
        if id == self.first {
            self.first = StreamId::decode_after(id, &mut input).unwrap_or(self.last);
            let used = self.rest.len() - input.rest().len();
            self.rest.drain(..used);
            return;
        }
        let next = |previous: &StreamId| StreamId::decode_after(*previous, &mut input).ok();
        let ids: Vec<_> = std::iter::successors(Some(self.first), next).skip(1).collect();
        self.rest.clear();
        self.last = self.first;
        ids.into_iter().filter(|&other| other != id).for_each(|other| self.push(other));
    }
}

impl IdQueue {
    pub fn first(&self) -> Option<StreamId> {
        self.runs.first().map(|run| run.first)
    }

    /// The ID must be above every one that the queue has had since it was last empty.
    pub fn push(&mut self, id: StreamId) {
        match self.runs.last_mut() {
            Some(run) if run.rest.len() < RUN_BYTES => run.push(id),
            _ => drop(self.runs.insert(Run { base: id, first: id, last: id, rest: Vec::new() })),
        }
    }

    pub fn remove(&mut self, id: StreamId) {
        let Some(run) = self.runs.last_where(|&base| base <= id) else { return };
        let base = run.base;
        if run.first == id && run.last == id {
            self.runs.remove(&base);
        } else if let Some(run) = self.runs.get_mut(&base) {
            run.remove(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_sorted_list() {
        let mut rng = fastrand::Rng::with_seed(5);
        let (mut queue, mut model, mut last) = (IdQueue::default(), Vec::new(), StreamId::MIN);
        for push_percent in [80, 50, 20, 0] {
            for _ in 0..2000 {
                if rng.u32(..100) < push_percent {
                    let later = StreamId::new(last.ms + (1 << rng.u32(..40)), rng.u64(..3));
                    last = if rng.bool() { later } else { last.next().unwrap() };
                    queue.push(last);
                    model.push(last);
                } else if !model.is_empty() {
                    let at = if rng.bool() { 0 } else { rng.usize(..model.len()) };
                    queue.remove(model.remove(at));
                }
                assert_eq!(queue.first(), model.first().copied());
            }
        }
        assert!(queue.runs.is_empty());
    }
}
