//! A tick's scopes. Most trees are never looked at, so they stay encoded until they are.

use super::{Clock, NameId};
use crate::label::Label;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Scopes deeper than this are taken as siblings. The probe's trees have 64 levels at most.
const MAX_DEPTH: usize = 64;

/// An encoded `Columns`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tree(Arc<[u8]>);

/// Scopes in start order. What repeats from tick to tick stands together, and so compresses.
#[derive(Default, Serialize, Deserialize)]
struct Columns {
    /// Nanoseconds since the tick's start, and the text.
    marks: Vec<(u64, Label)>,
    /// Name and depth.
    shape: Vec<(NameId, u8)>,
    /// Count and bytes; empty if no scope allocated.
    allocations: Vec<(u64, u64)>,
    /// Cycles since the end of the sibling before, or else since the parent's start.
    gaps: Vec<u64>,
    cycles: Vec<u64>,
}

/// A scope as a source finds it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub name: NameId,
    pub depth: u8,
    /// Cycles since the tick's start.
    pub start: u64,
    pub cycles: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    pub name: NameId,
    /// 0 directly inside the tick, and never more than one above that of the scope before.
    pub depth: usize,
    /// Since the tick's start.
    pub start_ns: u64,
    pub duration_ns: u64,
    pub own_ns: u64,
    pub allocations: u64,
    pub allocated_bytes: u64,
}

/// The nodes around the current one, while they are walked in start order.
#[derive(Default)]
struct Ancestors(Vec<(usize, Node)>);

impl Ancestors {
    /// Leaves the nodes that one at `depth` is not inside. Returns where its gap counts from.
    fn leave_for(&mut self, depth: u8) -> u64 {
        let inside = self.0.partition_point(|(_, node)| node.depth < depth).min(MAX_DEPTH);
        let sibling_end = self.0.get(inside).map(|(_, node)| node.start.wrapping_add(node.cycles));
        self.0.truncate(inside);
        sibling_end.or(self.0.last().map(|(_, parent)| parent.start)).unwrap_or(0)
    }
}

impl Tree {
    /// From nodes in the order that they ended.
    pub fn new(ended: &[Node], marks: Vec<(u64, Label)>) -> Self {
        let mut columns = Columns {
            marks,
            shape: Vec::with_capacity(ended.len()),
            allocations: Vec::new(),
            gaps: Vec::with_capacity(ended.len()),
            cycles: Vec::with_capacity(ended.len()),
        };
        let allocates = ended.iter().any(|node| node.allocations > 0);
        let mut ancestors = Ancestors::default();
        for index in start_order(ended) {
            let node = ended[index];
            columns.shape.push((node.name, node.depth));
            columns.gaps.push(node.start.wrapping_sub(ancestors.leave_for(node.depth)));
            columns.cycles.push(node.cycles);
            if allocates {
                columns.allocations.push((node.allocations, node.allocated_bytes));
            }
            ancestors.0.push((index, node));
        }
        let room = Vec::with_capacity(16 * ended.len());
        Self(postcard::to_extend(&columns, room).unwrap_or_default().into())
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    fn columns(&self) -> Columns {
        postcard::from_bytes(&self.0).unwrap_or_default()
    }

    /// Each mark's nanoseconds since the tick's start, and its text.
    pub fn marks(&self) -> Vec<(u64, Label)> {
        self.columns().marks
    }

    /// In start order.
    pub fn scopes(&self, clock: Clock) -> Vec<Scope> {
        let Columns { shape, allocations, gaps, cycles, .. } = self.columns();
        let mut scopes: Vec<Scope> = Vec::with_capacity(shape.len());
        let mut ancestors = Ancestors::default();
        for (((name, depth), gap), cycles) in shape.into_iter().zip(gaps).zip(cycles) {
            let start = ancestors.leave_for(depth).wrapping_add(gap);
            // Ends are converted, not lengths, so that rounding lets no scope outlast its parent.
            let start_ns = clock.ns(start);
            let duration_ns = clock.ns(start.saturating_add(cycles)).saturating_sub(start_ns);
            if let Some(&(parent, _)) = ancestors.0.last() {
                scopes[parent].own_ns = scopes[parent].own_ns.saturating_sub(duration_ns);
            }
            let (allocations, allocated_bytes) =
                allocations.get(scopes.len()).copied().unwrap_or_default();
            let level = ancestors.0.len();
            ancestors.0.push((scopes.len(), Node { depth, start, cycles, ..Node::default() }));
            scopes.push(Scope {
                name,
                depth: level,
                start_ns,
                duration_ns,
                own_ns: duration_ns,
                allocations,
                allocated_bytes,
            });
        }
        scopes
    }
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
    fn scopes_come_back_in_start_order_with_their_own_time() {
        let node =
            |name, depth, start, cycles| Node { name, depth, start, cycles, ..Node::default() };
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
            scopes.iter().map(|it| (it.name, it.depth, it.start_ns, it.own_ns)).collect();
        let expected =
            [(1, 0, 10, 0), (2, 1, 10, 0), (3, 0, 10, 20), (4, 1, 10, 20), (5, 1, 40, 60)];
        assert_eq!(found, expected);
    }
}
