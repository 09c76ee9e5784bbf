//! A sequence held as a counted B+tree, whose clones share nodes until one side writes.
//!
//! Any position is reached in logarithmic time. Kept sorted, it also gives an item's rank.

use std::ops::Range;

use triomphe::Arc;

/// A node splits when it reaches its capacity.
const LEAF_CAPACITY: usize = if cfg!(test) { 8 } else { 64 };
const BRANCH_CAPACITY: usize = if cfg!(test) { 8 } else { 32 };

#[derive(Debug, Clone)]
pub struct Rope<T> {
    /// No node is empty.
    root: Option<Node<T>>,
    len: usize,
}

#[derive(Debug, Clone)]
enum Node<T> {
    Leaf(Arc<Vec<T>>),
    /// Each child, with the number of items beneath it.
    Branch(Arc<Vec<(usize, Node<T>)>>),
}

impl<T> Default for Rope<T> {
    fn default() -> Self {
        Self { root: None, len: 0 }
    }
}

/// Returns the child that holds `index`, and the index within it. An index one past the end goes to
/// the last child.
#[inline]
fn route<T>(children: &[(usize, Node<T>)], mut index: usize) -> (usize, usize) {
    let mut at = 0;
    while at + 1 < children.len() && index >= children[at].0 {
        index -= children[at].0;
        at += 1;
    }
    (at, index)
}

impl<T: Clone> Rope<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn leaf_at(&self, mut index: usize) -> (&[T], usize) {
        let Some(mut node) = self.root.as_ref() else { return (&[], index) };
        loop {
            match node {
                Node::Leaf(items) => return (items, index),
                Node::Branch(children) => {
                    let (at, within) = route(children, index);
                    (node, index) = (&children[at].1, within);
                }
            }
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        let (items, within) = self.leaf_at(index);
        items.get(within)
    }

    /// The range must lie within the sequence.
    pub fn range(&self, range: Range<usize>) -> Iter<'_, T> {
        Iter { rope: self, range, front: &[], back: &[] }
    }

    /// How many items are `below`, which must hold for a prefix of them.
    pub fn partition_point(&self, below: impl Fn(&T) -> bool) -> usize {
        let Some(mut node) = self.root.as_ref() else { return 0 };
        let mut passed = 0;
        loop {
            match node {
                Node::Leaf(items) => return passed + items.partition_point(below),
                Node::Branch(children) => {
                    let at = children[1..].partition_point(|(_, child)| below(child.first()));
                    passed += children[..at].iter().map(|(count, _)| count).sum::<usize>();
                    node = &children[at].1;
                }
            }
        }
    }

    pub fn insert(&mut self, index: usize, item: T) {
        self.edit_leaf(index, |items, within| items.insert(within, item));
    }

    pub fn replace(&mut self, index: usize, item: T) {
        self.edit_leaf(index, |items, within| items[within] = item);
    }

    /// The range must lie within the sequence.
    pub fn remove(&mut self, range: Range<usize>) {
        let mut left = range.len();
        while left > 0 {
            self.edit_leaf(range.start, |items, within| {
                let count = left.min(items.len() - within);
                items.drain(within..within + count);
                left -= count;
                if items.len() * 4 < items.capacity() && !items.is_empty() {
                    items.shrink_to(items.len() * 2);
                }
            });
        }
    }

    /// `edit` gets the leaf that holds `index` and the index within it, and may add one item.
    fn edit_leaf(&mut self, index: usize, edit: impl FnOnce(&mut Vec<T>, usize)) {
        assert!(index <= self.len);
        let root = self.root.get_or_insert_with(|| Node::Leaf(Arc::default()));
        self.len = self.len.wrapping_add_signed(root.edit(index, edit));
        if let Some(upper) = root.split_if_full() {
            let children = [root.clone(), upper].map(|child| (child.count(), child));
            *root = Node::Branch(Arc::new(children.into()));
        }
        while let Node::Branch(children) = root
            && let [(_, only)] = children.as_slice()
        {
            *root = only.clone();
        }
        if self.len == 0 {
            self.root = None;
        }
    }
}

impl<T: Clone> Node<T> {
    fn first(&self) -> &T {
        match self {
            Self::Leaf(items) => &items[0],
            Self::Branch(children) => children[0].1.first(),
        }
    }

    fn count(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.iter().map(|(count, _)| count).sum(),
        }
    }

    /// The node's number of items or children, and its capacity.
    fn occupancy(&self) -> (usize, usize) {
        match self {
            Self::Leaf(items) => (items.len(), LEAF_CAPACITY),
            Self::Branch(children) => (children.len(), BRANCH_CAPACITY),
        }
    }

    /// Returns the number of items gained.
    fn edit(&mut self, index: usize, edit: impl FnOnce(&mut Vec<T>, usize)) -> isize {
        match self {
            Self::Leaf(items) => {
                let before = items.len();
                edit(Arc::make_mut(items), index);
                items.len() as isize - before as isize
            }
            Self::Branch(children) => {
                let children = Arc::make_mut(children);
                let (at, within) = route(children, index);
                let gained = children[at].1.edit(within, edit);
                children[at].0 = children[at].0.wrapping_add_signed(gained);
                Self::rebalance(children, at);
                gained
            }
        }
    }

    fn rebalance(children: &mut Vec<(usize, Self)>, at: usize) {
        let (size, capacity) = children[at].1.occupancy();
        if size == 0 {
            children.remove(at);
        } else if let Some(upper) = children[at].1.split_if_full() {
            let moved = upper.count();
            children[at].0 -= moved;
            children.insert(at + 1, (moved, upper));
        } else if size <= capacity / 4 {
            let fits = |&left: &usize| {
                let pair = children.get(left..left + 2);
                pair.is_some_and(|pair| {
                    pair[0].1.occupancy().0 + pair[1].1.occupancy().0 <= capacity * 3 / 4
                })
            };
            if let Some(left) = [at.saturating_sub(1), at].into_iter().find(fits) {
                let (count, right) = children.remove(left + 1);
                children[left].0 += count;
                children[left].1.merge_from(&right);
            }
        }
    }

    fn split_if_full(&mut self) -> Option<Self> {
        fn halve<X: Clone>(items: &mut Arc<Vec<X>>) -> Arc<Vec<X>> {
            let items = Arc::make_mut(items);
            let upper = items.split_off(items.len() / 2);
            items.shrink_to_fit();
            Arc::new(upper)
        }
        let (size, capacity) = self.occupancy();
        (size >= capacity).then(|| match self {
            Self::Leaf(items) => Self::Leaf(halve(items)),
            Self::Branch(children) => Self::Branch(halve(children)),
        })
    }

    fn merge_from(&mut self, right: &Self) {
        match (self, right) {
            (Self::Leaf(left), Self::Leaf(right)) => Arc::make_mut(left).extend_from_slice(right),
            (Self::Branch(left), Self::Branch(right)) => {
                Arc::make_mut(left).extend_from_slice(right);
            }
            _ => unreachable!("siblings are equally deep"),
        }
    }
}

#[derive(Clone)]
pub struct Iter<'a, T> {
    rope: &'a Rope<T>,
    range: Range<usize>,
    /// What is left of the leaf at each end of the range, once that has been looked up.
    front: &'a [T],
    back: &'a [T],
}

impl<'a, T: Clone> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        let index = self.range.next()?;
        if self.front.is_empty() {
            let (items, within) = self.rope.leaf_at(index);
            self.front = &items[within..];
        }
        self.front.split_off_first()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }
}

impl<'a, T: Clone> DoubleEndedIterator for Iter<'a, T> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a T> {
        let index = self.range.next_back()?;
        if self.back.is_empty() {
            let (items, within) = self.rope.leaf_at(index);
            self.back = &items[..=within];
        }
        self.back.split_off_last()
    }
}

impl<T: Clone> ExactSizeIterator for Iter<'_, T> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_a_sorted_vector_and_clones_are_unaffected() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut rope, mut model) = (Rope::<u32>::default(), Vec::new());
        for removal_percent in [2, 30, 10, 100] {
            let (frozen, frozen_model) = (rope.clone(), model.clone());
            for _ in 0..3000 {
                let start = rng.usize(..=model.len());
                let span = start..model.len().min(start + rng.usize(..12));
                assert!(rope.range(span.clone()).eq(&model[span.clone()]));
                assert!(rope.range(span.clone()).rev().eq(model[span.clone()].iter().rev()));
                assert_eq!(rope.get(start), model.get(start));
                if rng.u32(..100) < removal_percent {
                    rope.remove(span.clone());
                    model.drain(span);
                } else {
                    let item = rng.u32(..2000);
                    let at = rope.partition_point(|&other| other < item);
                    assert_eq!(at, model.partition_point(|&other| other < item));
                    rope.insert(at, item);
                    model.insert(at, item);
                }
            }
            assert!(rope.range(0..rope.len()).eq(&model));
            assert!(frozen.range(0..frozen.len()).eq(&frozen_model));
        }
    }
}
