//! Finds the live block that an address lies in, with about 2 bytes for each 100 of the heap.
//!
//! Blocks begin at multiples of 16 bytes, so one word of bits says where they begin in a KiB. A block's
//! number is the count of live blocks before it. A large block has a single cell to itself.

use super::glibc::{HEADER, OVERLAP};
use std::ops::Range;

const CELL_BYTES: u64 = 1024;
pub const LARGE_BYTES: u64 = 16 << 10;

/// How a block's data lies in its memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// A chunk in one of glibc's heaps.
    Chunk,
    /// A chunk with a mapping of its own.
    Mapped,
    /// A slot in a runtime's pool.
    Slot,
}

impl Style {
    pub fn data(self, memory: &Range<u64>) -> Range<u64> {
        match self {
            Self::Chunk => memory.start + HEADER..memory.end + OVERLAP,
            Self::Mapped => memory.start + HEADER..memory.end,
            Self::Slot => memory.clone(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Found {
    pub number: u32,
    pub cell: u32,
    /// How far into the block's data the address is.
    pub offset: u64,
}

#[derive(Clone)]
pub struct Block {
    pub number: u32,
    pub data: Range<u64>,
    pub style: Style,
}

impl Block {
    pub fn is_large(&self) -> bool {
        self.data.end - self.data.start >= LARGE_BYTES
    }
}

/// Blocks that follow each other without a gap.
struct Span {
    range: Range<u64>,
    first_cell: u32,
    style: Style,
    is_one_block: bool,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Cell {
    starts: u64,
    live: u64,
    live_before: u32,
}

#[derive(Default)]
pub struct Index {
    spans: Vec<Span>,
    cells: Vec<Cell>,
    pub blocks: u32,
    /// The span of the latest search, which is most often that of the next.
    latest: std::cell::Cell<usize>,
}

impl Index {
    /// Blocks come in ascending order.
    #[inline]
    pub fn push(&mut self, range: Range<u64>, style: Style, is_live: bool) {
        let is_one_block = range.end - range.start >= LARGE_BYTES;
        let goes_on = |last: &Span| {
            last.range.end == range.start && last.style == style && !last.is_one_block
        };
        if is_one_block || !self.spans.last().is_some_and(goes_on) {
            if !is_live {
                return;
            }
            let first_cell = self.cells.len() as u32;
            self.spans.push(Span { range: range.clone(), first_cell, style, is_one_block });
        }
        let Some(span) = self.spans.last_mut() else { return };
        span.range.end = range.end;
        let (cell, bit) = span.place_of(range.start);
        while self.cells.len() <= cell {
            self.cells.push(Cell { starts: 0, live: 0, live_before: self.blocks });
        }
        self.cells[cell].starts |= 1 << bit;
        self.cells[cell].live |= u64::from(is_live) << bit;
        self.blocks += u32::from(is_live);
        let last = span.place_of(range.end - 1).0;
        self.cells.resize(last + 1, Cell { starts: 0, live: 0, live_before: self.blocks });
    }

    pub fn own_bytes(&self) -> u64 {
        // Each cell can also be on the trace's lists.
        (self.spans.len() * size_of::<Span>() + self.cells.len() * (size_of::<Cell>() + 4)) as u64
    }

    pub fn cells(&self) -> u32 {
        self.cells.len() as u32
    }

    /// The live block that a pointer leads to. The allocator's own pointers lead to the headers of
    /// chunks, and so to no block.
    #[inline]
    pub fn find(&self, address: u64) -> Option<Found> {
        let span =
            self.span_where(|it| it.range.contains(&address), |it| it.range.end <= address)?;
        let (mut at, bit) = span.place_of(address);
        let mut starts = self.cells[at].starts & (u64::MAX >> (63 - bit));
        // A span begins with a block, so this ends inside it.
        while starts == 0 {
            at -= 1;
            starts = self.cells[at].starts;
        }
        let (Cell { live, live_before, .. }, bit) = (self.cells[at], starts.ilog2());
        let start = span.range.start
            + (at as u64 - u64::from(span.first_cell)) * CELL_BYTES
            + 16 * u64::from(bit);
        let offset = address.checked_sub(span.style.data(&(start..start)).start)?;
        let number = live_before + (live & !(u64::MAX << bit)).count_ones();
        (live >> bit & 1 == 1).then_some(Found { number, cell: at as u32, offset })
    }

    /// The numbers of the live blocks that begin in a cell.
    #[inline]
    pub fn numbers_in(&self, cell: u32) -> Range<u32> {
        let first = self.cells[cell as usize].live_before;
        first..self.cells.get(cell as usize + 1).map_or(self.blocks, |next| next.live_before)
    }

    /// For a number and a cell that belong together.
    #[inline]
    pub fn block(&self, number: u32, cell: u32) -> Block {
        let has_it = |span: &Span| (span.first_cell..=span.last_cell()).contains(&cell);
        let span = self.span_where(has_it, |it| it.last_cell() < cell).expect("a cell has a span");
        let Cell { starts, mut live, live_before } = self.cells[cell as usize];
        for _ in live_before..number {
            live &= live - 1;
        }
        let address = |cell: u32, bits: u64| {
            let offset = u64::from(cell - span.first_cell) * CELL_BYTES;
            span.range.start + offset + 16 * u64::from(bits.trailing_zeros())
        };
        let (mut at, mut later) = (cell, starts & (!1 << live.trailing_zeros()));
        while later == 0 && at < span.last_cell() {
            at += 1;
            later = self.cells[at as usize].starts;
        }
        let end = if later == 0 { span.range.end } else { address(at, later) };
        Block { number, data: span.style.data(&(address(cell, live)..end)), style: span.style }
    }

    #[inline]
    fn span_where(
        &self,
        is_it: impl Fn(&Span) -> bool,
        is_before: impl Fn(&Span) -> bool,
    ) -> Option<&Span> {
        if let Some(span) = self.spans.get(self.latest.get()).filter(|it| is_it(it)) {
            return Some(span);
        }
        let at = self.spans.partition_point(is_before);
        let span = self.spans.get(at).filter(|it| is_it(it))?;
        self.latest.set(at);
        Some(span)
    }
}

impl Span {
    /// The cell and the bit of an address inside the span.
    #[inline]
    fn place_of(&self, address: u64) -> (usize, u32) {
        let offset = if self.is_one_block { 0 } else { address - self.range.start };
        (
            self.first_cell as usize + (offset / CELL_BYTES) as usize,
            (offset % CELL_BYTES / 16) as u32,
        )
    }

    #[inline]
    fn last_cell(&self) -> u32 {
        self.place_of(self.range.end - 1).0 as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_address_leads_to_the_live_block_that_it_lies_in(
            blocks in prop::collection::vec((prop_oneof![1..8_u64, 1..200_u64, 1000..1100_u64], 0..9_u8), 1..60),
        ) {
            let (mut index, mut start, mut all) = (Index::default(), 1 << 20, Vec::new());
            for (size, kind) in blocks {
                let (range, is_gap, is_live) = (start..start + 16 * size, kind == 0, kind > 2);
                start = range.end;
                if !is_gap {
                    index.push(range.clone(), Style::Slot, is_live);
                }
                all.push((range, is_live));
            }
            for (range, is_live) in all {
                for address in [range.start, range.start.midpoint(range.end), range.end - 1] {
                    let found = index.find(address);
                    assert!(found.is_none_or(|it| index.numbers_in(it.cell).contains(&it.number)));
                    let data = found.map(|it| index.block(it.number, it.cell).data);
                    assert_eq!(data, is_live.then(|| range.clone()));
                }
            }
        }
    }
}
