//! Collects the scopes and marks of the open tick.
//!
//! When the tree is full it keeps its longest half, and from then on takes only longer scopes. A
//! scope is never shorter than one inside it, so what remains is still a tree, and a stall after
//! ten thousand small scopes is in it.
//!
//! A tick inside another tick starts afresh, and takes scopes of any length. When it ends, the
//! outer tick keeps only those of its scopes that are long enough for the outer tree.

use crate::live::system::signal::signal_fence;
use crate::segment::records::{Mark, Node};
use crate::segment::{Cycles, SCOPE_FRAMES};
use std::cell::Cell;

const CAPACITY: usize = 512;
const KEPT_WHEN_FULL: usize = CAPACITY / 2;
const ROOM_FOR_INNER_TICK: usize = CAPACITY / 4;
const MARKS: usize = 4;

/// How the tree stood when a tick began inside another.
#[derive(Clone, Copy, Default)]
struct Outer {
    shortest: Cycles,
    offered: u64,
    mark_count: usize,
}

#[repr(C)]
pub struct Tree {
    /// Scopes shorter than this are left out. It is the maximum while the nodes move or are read.
    shortest: Cell<Cycles>,
    length: Cell<usize>,
    left_out: Cell<u64>,
    open_ticks: Cell<usize>,
    /// What `shortest` is outside a tick.
    shortest_lone: Cell<Cycles>,
    /// The number of marks since the outermost tick began. Only the latest few are kept.
    mark_count: Cell<usize>,
    marks: [Cell<[u64; Mark::WORDS]>; MARKS],
    nodes: [Cell<Node>; CAPACITY],
    outer: [Cell<Outer>; SCOPE_FRAMES],
}

/// The part of the tree that belongs to one tick.
pub struct Branch<'a> {
    pub nodes: &'a [u64],
    pub marks: &'a [u64],
    pub left_out: u64,
}

impl Tree {
    /// Outside a tick the tree poses as full. A scope that is long enough then leaves the fast path
    /// by the checks that it makes anyway, and is recorded as a lone scope.
    #[inline]
    pub fn close(&self) {
        self.open_ticks.set(0);
        self.length.set(CAPACITY);
        signal_fence();
        self.shortest.set(self.shortest_lone.get());
    }

    /// No tick may be open.
    pub fn set_shortest_lone(&self, shortest: Cycles) {
        self.shortest_lone.set(shortest);
        self.close();
    }

    pub fn shortest_lone(&self) -> Cycles {
        self.shortest_lone.get()
    }

    #[inline]
    pub fn has_open_tick(&self) -> bool {
        self.open_ticks.get() != 0
    }

    #[inline]
    pub fn begin_tick(&self) {
        match self.open_ticks.replace(self.open_ticks.get() + 1) {
            0 => {
                self.length.set(0);
                self.left_out.set(0);
                self.mark_count.set(0);
                self.shortest.set(Cycles::ZERO);
            }
            outer_ticks => self.begin_inner_tick(outer_ticks),
        }
    }

    #[cold]
    #[inline(never)]
    fn begin_inner_tick(&self, outer_ticks: usize) {
        let Some(outer) = self.outer.get(outer_ticks) else { return };
        // If this is a signal handler that interrupted a move of the nodes, it must not touch them.
        let is_at_rest = self.shortest.get() != Cycles::MAX;
        if is_at_rest && self.length.get() > CAPACITY - ROOM_FOR_INNER_TICK {
            self.thin_out();
        }
        let (shortest, offered) = (self.shortest.get(), self.offered());
        outer.set(Outer { shortest, offered, mark_count: self.mark_count.get() });
        if is_at_rest {
            self.shortest.set(Cycles::ZERO);
        }
    }

    fn offered(&self) -> u64 {
        self.left_out.get().wrapping_add(self.length.get() as u64)
    }

    fn nodes(&self) -> &[Cell<Node>] {
        self.nodes.get(..self.length.get()).unwrap_or_default()
    }

    /// Takes the scope or counts it as left out. If the tree is full, it only returns false.
    #[inline]
    pub fn try_offer(&self, cycles: Cycles, node: impl FnOnce() -> Node) -> bool {
        if cycles < self.shortest.get() {
            self.left_out.set(self.left_out.get().wrapping_add(1));
            return true;
        }
        let length = self.length.get();
        let Some(slot) = self.nodes.get(length) else { return false };
        self.length.set(length + 1);
        signal_fence();
        slot.set(node());
        true
    }

    #[inline]
    pub fn offer(&self, node: Node) {
        if !self.try_offer(node.cycles(), || node) {
            self.thin_out();
            self.try_offer(node.cycles(), || node);
        }
    }

    #[cold]
    fn thin_out(&self) {
        // A signal handler must not add nodes while they move.
        self.shortest.set(Cycles::MAX);
        signal_fence();
        let nodes = self.nodes();
        let mut lengths: [Cycles; CAPACITY] = std::array::from_fn(|index| {
            nodes.get(index).map_or(Cycles::ZERO, |node| node.get().cycles())
        });
        let (_, &mut shortest, longer) = lengths.select_nth_unstable(CAPACITY - KEPT_WHEN_FULL);
        let ties_kept = KEPT_WHEN_FULL - longer.iter().filter(|&&cycles| cycles > shortest).count();
        // Among scopes of equal length the last ones stay, since a parent ends after its children.
        let ties = nodes.iter().filter(|node| node.get().cycles() == shortest).count();
        self.keep_long(0, shortest, ties.saturating_sub(ties_kept));
    }

    /// Leaves out the nodes from index `first` on that are under `shortest`, and the first few that
    /// equal it. From then on the tree takes no shorter ones.
    fn keep_long(&self, first: usize, shortest: Cycles, mut ties_dropped: usize) {
        let (offered, mut length) = (self.offered(), first);
        for node in self.nodes().iter().skip(first).map(Cell::get) {
            if node.cycles() == shortest && ties_dropped > 0 {
                ties_dropped -= 1;
            } else if node.cycles() >= shortest {
                self.nodes[length].set(node);
                length += 1;
            }
        }
        self.length.set(length);
        self.left_out.set(offered.wrapping_sub(length as u64));
        signal_fence();
        self.shortest.set(shortest);
    }

    /// Keeps a tick's latest marks.
    pub fn add_mark(&self, mark: [u64; Mark::WORDS]) {
        let count = self.mark_count.replace(self.mark_count.get().saturating_add(1));
        if count >= MARKS {
            for pair in self.marks.windows(2) {
                pair[0].set(pair[1].get());
            }
        }
        self.marks[count.min(MARKS - 1)].set(mark);
    }

    /// Stops taking scopes and returns the nodes, in the common case: one tick is open, it has lost
    /// no scope, and it has no marks. `close` or `end_tick` must follow.
    ///
    /// # Safety
    /// No tick begins while the nodes are in use.
    #[inline(always)]
    pub unsafe fn plain_nodes(&self) -> Option<&[u64]> {
        if self.open_ticks.get() != 1 || self.left_out.get() | self.mark_count.get() as u64 != 0 {
            return None;
        }
        self.shortest.set(Cycles::MAX);
        signal_fence();
        // SAFETY: nodes are arrays of words, and until a tick begins no scope is long enough.
        self.nodes.get(..self.length.get()).map(|nodes| unsafe { as_words(nodes) })
    }

    /// Ends the innermost tick, which stands at `depth`, and lends its branch to `write`.
    #[inline]
    pub fn end_tick(&self, depth: u64, write: impl FnOnce(Branch<'_>)) {
        let shortest = self.shortest.replace(Cycles::MAX);
        signal_fence();
        let outer_ticks = self.open_ticks.get().saturating_sub(1);
        self.open_ticks.set(outer_ticks);
        let (mut first, mut outer) = (0, Outer::default());
        if outer_ticks > 0 {
            let is_outside =
                |node: &Cell<Node>| u64::from(node.get().depth()) <= depth.min(SCOPE_FRAMES as u64);
            first = self.nodes().iter().rposition(is_outside).map_or(0, |outside| outside + 1);
            outer = self.outer.get(outer_ticks).map(Cell::get).unwrap_or_default();
        }
        let nodes = self.nodes().get(first..).unwrap_or_default();
        let left_out = self.offered().saturating_sub(outer.offered + nodes.len() as u64);
        let mark_count = self.mark_count.get();
        let marks = &self.marks[..mark_count.min(MARKS)];
        let own_marks = mark_count.saturating_sub(outer.mark_count);
        let marks = &marks[marks.len().saturating_sub(own_marks)..];
        // SAFETY: both are arrays of words, and nothing writes them meanwhile: no scope is long
        // enough, and the caller holds the thread exclusively, which keeps marks out.
        let (nodes, marks) = unsafe { (as_words(nodes), as_words(marks)) };
        write(Branch { nodes, marks, left_out });
        if outer_ticks > 0 && shortest != Cycles::MAX {
            self.keep_long(first, shortest.max(outer.shortest), 0);
        } else if outer_ticks == 0 {
            self.close();
        }
    }
}

/// # Safety
/// `T` consists of `u64`s, and the cells do not change while the result lives.
#[inline]
unsafe fn as_words<T>(cells: &[Cell<T>]) -> &[u64] {
    // SAFETY: the caller promises it.
    unsafe { std::slice::from_raw_parts(cells.as_ptr().cast(), size_of_val(cells) / 8) }
}
