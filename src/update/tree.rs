//! A tick's scopes. Most trees are never looked at, so they stay encoded until they are.

use super::{Clock, NameId};
use crate::label::Label;
use anyhow::{Result, ensure};
use profmon_units::{Cycles, Nanos};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Scopes deeper than this are taken as siblings. The probe's trees have 64 levels at most.
const MAX_DEPTH: usize = 64;

/// Recordings store a tree's bytes as they are. A new column may be appended to `Columns`, since a
/// reader passes over what follows the columns that it knows. Any other change needs a new version.
const VERSION: u8 = 1;

/// `VERSION`, followed by `Columns` as `postcard` encodes it. No bytes at all are the empty tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree(Arc<[u8]>);

/// Scopes in start order. What repeats from tick to tick stands together, and so compresses.
#[derive(Default, Serialize, Deserialize)]
struct Columns {
    /// Nanoseconds since the tick's start, and the text.
    marks: Vec<(Nanos, Label)>,
    /// Name and depth.
    shape: Vec<(NameId, u8)>,
    /// Count and bytes; empty if no scope allocated.
    allocations: Vec<(u64, u64)>,
    /// Cycles since the end of the sibling before, or else since the parent's start.
    gaps: Vec<u64>,
    /// Cycles from the end of its last child, or else from its start, to its end.
    tails: Vec<u64>,
}

/// A scope as a source finds it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub name: NameId,
    pub depth: u8,
    /// Cycles since the tick's start.
    pub start: Cycles,
    pub cycles: Cycles,
    pub allocations: u64,
    pub allocated_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    pub name: NameId,
    /// 0 directly inside the tick, and never more than one above that of the scope before.
    pub depth: usize,
    /// Since the tick's start.
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    pub own_ns: Nanos,
    pub allocations: u64,
    pub allocated_bytes: u64,
}

enum Step {
    /// To the next scope, whose level this is.
    Enter(usize),
    /// From the scope with this index, to its parent if it has one.
    Leave(usize, Option<usize>),
}

/// Visits the starts and ends of scopes in the order of time.
fn walk(shape: &[(NameId, u8)], mut visit: impl FnMut(Step)) {
    let mut open: Vec<usize> = Vec::new();
    for index in 0..=shape.len() {
        let next_depth = shape.get(index).map_or(0, |&(_, depth)| depth);
        while let Some(&last) = open.last()
            && (shape[last].1 >= next_depth || open.len() > MAX_DEPTH)
        {
            open.pop();
            visit(Step::Leave(last, open.last().copied()));
        }
        if index < shape.len() {
            visit(Step::Enter(open.len()));
            open.push(index);
        }
    }
}

impl Tree {
    /// From nodes in the order that they ended.
    pub fn new(ended: &[Node], marks: Vec<(Nanos, Label)>) -> Self {
        let nodes: Vec<&Node> = start_order(ended).into_iter().map(|index| &ended[index]).collect();
        let shape: Vec<_> = nodes.iter().map(|node| (node.name, node.depth)).collect();
        let allocates = ended.iter().any(|node| node.allocations > 0);
        let allocations = nodes.iter().filter(|_| allocates);
        let allocations =
            allocations.map(|node| (node.allocations, node.allocated_bytes)).collect();
        let (mut gaps, mut tails) = (Vec::with_capacity(nodes.len()), vec![0; nodes.len()]);
        let mut now = 0;
        let mut advance_to = |later: u64| later.wrapping_sub(std::mem::replace(&mut now, later));
        walk(&shape, |step| match step {
            Step::Enter(_) => gaps.push(advance_to(nodes[gaps.len()].start.0)),
            Step::Leave(index, _) => {
                tails[index] = advance_to(nodes[index].start.0.wrapping_add(nodes[index].cycles.0));
            }
        });
        let columns = Columns { marks, shape, allocations, gaps, tails };
        let mut room = Vec::with_capacity(16 * nodes.len() + 16);
        room.push(VERSION);
        Self(postcard::to_extend(&columns, room).unwrap_or_default().into())
    }

    /// Checks the bytes now, so that a damaged tree is never shown as an empty one.
    pub fn from_packed(bytes: &[u8]) -> Result<Self> {
        let Some((&version, mut rest)) = bytes.split_first() else { return Ok(Self::default()) };
        ensure!(version == VERSION, "a tick's scopes have the unknown version {version}");
        skip_column::<(u64, &str)>(&mut rest)?;
        let scopes = skip_column::<(NameId, u8)>(&mut rest)?;
        let allocations = skip_column::<(u64, u64)>(&mut rest)?;
        let (gaps, tails) = (skip_column::<u64>(&mut rest)?, skip_column::<u64>(&mut rest)?);
        let is_whole = gaps == scopes && tails == scopes && [0, scopes].contains(&allocations);
        ensure!(is_whole, "a tick's scopes are incomplete");
        Ok(Self(bytes.into()))
    }

    pub fn packed(&self) -> &[u8] {
        &self.0
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    fn columns(&self) -> Columns {
        // Both ways to make a tree leave bytes that decode.
        self.0.get(1..).and_then(|bytes| postcard::from_bytes(bytes).ok()).unwrap_or_default()
    }

    /// Each mark's nanoseconds since the tick's start, and its text.
    pub fn marks(&self) -> Vec<(Nanos, Label)> {
        self.columns().marks
    }

    /// In start order.
    pub fn scopes(&self, clock: Clock) -> Vec<Scope> {
        let Columns { shape, allocations, gaps, tails, .. } = self.columns();
        let (mut scopes, mut now) = (Vec::<Scope>::with_capacity(shape.len()), 0_u64);
        // Ends are converted, not lengths, so that rounding lets no scope outlast its parent.
        let mut advance = |cycles: u64| {
            now = now.wrapping_add(cycles);
            clock.ns(Cycles(now))
        };
        let mut inner_ns = vec![Nanos::ZERO; shape.len()];
        walk(&shape, |step| match step {
            Step::Enter(depth) => {
                let index = scopes.len();
                let (name, start_ns) = (shape[index].0, advance(gaps[index]));
                let (allocations, allocated_bytes) =
                    allocations.get(index).copied().unwrap_or_default();
                let (duration_ns, own_ns) = (Nanos::ZERO, Nanos::ZERO);
                scopes.push(Scope {
                    name,
                    depth,
                    start_ns,
                    duration_ns,
                    own_ns,
                    allocations,
                    allocated_bytes,
                });
            }
            Step::Leave(index, parent) => {
                let scope = &mut scopes[index];
                scope.duration_ns = advance(tails[index]) - scope.start_ns;
                scope.own_ns = scope.duration_ns - inner_ns[index];
                if let Some(parent) = parent {
                    inner_ns[parent] += scope.duration_ns;
                }
            }
        });
        scopes
    }
}

/// Reads past one column without allocating, and returns its length.
fn skip_column<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<usize> {
    let (length, mut rest) = postcard::take_from_bytes::<usize>(bytes)?;
    for _ in 0..length {
        rest = postcard::take_from_bytes::<T>(rest)?.1;
    }
    *bytes = rest;
    Ok(length)
}

/// By the nesting alone, since a coarse clock gives many scopes the same start.
fn start_order(ended: &[Node]) -> Vec<usize> {
    let mut first_inside: Vec<usize> = Vec::with_capacity(ended.len());
    for (index, node) in ended.iter().enumerate() {
        let mut first = index;
        while first > 0 && ended[first - 1].depth > node.depth {
            first = first_inside[first - 1];
        }
        first_inside.push(first);
    }
    let mut order: Vec<usize> = (0..ended.len()).collect();
    order.sort_unstable_by_key(|&index| (first_inside[index], std::cmp::Reverse(index)));
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_tree_may_grow_at_its_end_and_is_refused_when_cut_or_of_another_version() {
        let node = Node { name: 300, cycles: Cycles(70_000), allocations: 1, ..Node::default() };
        let tree = Tree::new(&[node, node], vec![(Nanos(5), "mark".into())]);
        let grown = Tree::from_packed(&[tree.packed(), &[2, 9, 9]].concat()).unwrap();
        let clock = Clock { ns_per_cycle: 1.0, ..Clock::default() };
        assert_eq!((grown.scopes(clock), grown.marks()), (tree.scopes(clock), tree.marks()));
        assert!((1..tree.size()).all(|cut| Tree::from_packed(&tree.packed()[..cut]).is_err()));
        assert!(Tree::from_packed(&[&[VERSION + 1], &tree.packed()[1..]].concat()).is_err());
    }

    #[test]
    fn scopes_come_back_in_start_order_with_their_own_time() {
        let node = |name, depth, start, cycles| Node {
            name,
            depth,
            start: Cycles(start),
            cycles: Cycles(cycles),
            ..Node::default()
        };
        let ended = [
            node(2, 3, 5, 0),
            node(1, 2, 5, 0),
            node(4, 3, 5, 10),
            node(5, 3, 20, 30),
            node(3, 2, 5, 50),
        ];
        let clock = Clock { ns_per_cycle: 2.0, ..Clock::default() };
        let scopes = Tree::new(&ended, Vec::new()).scopes(clock);
        let found: Vec<_> =
            scopes.iter().map(|it| (it.name, it.depth, it.start_ns.0, it.own_ns.0)).collect();
        let expected =
            [(1, 0, 10, 0), (2, 1, 10, 0), (3, 0, 10, 20), (4, 1, 10, 20), (5, 1, 40, 60)];
        assert_eq!(found, expected);
    }
}
