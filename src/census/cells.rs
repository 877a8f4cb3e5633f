//! A set of the index's cells, which is cheap both when it has one and when it has nearly all.

use std::ops::Range;

/// A heap with fewer cells is read level by level in any case, which is quick enough.
const SMALLEST_CROWD: usize = 1 << 13;

pub struct Cells {
    is_listed: Vec<u64>,
    /// It is not kept up during a sweep.
    list: Vec<u32>,
    is_swept: bool,
}

impl Cells {
    pub fn among(count: u32) -> Self {
        Self { is_listed: vec![0; count.div_ceil(64) as usize], list: Vec::new(), is_swept: false }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Whether it has more than one in 16 of all cells.
    pub fn is_crowded(&self) -> bool {
        self.list.len() > SMALLEST_CROWD.max(self.is_listed.len() * 4)
    }

    #[inline]
    pub fn add(&mut self, cell: u32) {
        let (word, bit) = (&mut self.is_listed[cell as usize / 64], 1 << (cell % 64));
        if *word & bit == 0 && !self.is_swept {
            self.list.push(cell);
        }
        *word |= bit;
    }

    /// Moves them, in ascending order, into a list that is empty.
    pub fn take_into(&mut self, list: &mut Vec<u32>) {
        std::mem::swap(list, &mut self.list);
        list.sort_unstable();
        for cell in list {
            self.is_listed[*cell as usize / 64] = 0;
        }
    }

    pub fn begin_sweep(&mut self) {
        self.is_swept = true;
        self.list.clear();
    }

    /// During a sweep, removes the lowest cell in the range.
    #[inline]
    pub fn take_first(&mut self, range: Range<u32>) -> Option<u32> {
        let mut at = range.start;
        while at < range.end {
            let word = &mut self.is_listed[at as usize / 64];
            let cell = at + (*word >> (at % 64)).trailing_zeros();
            if cell / 64 == at / 64 && cell < range.end {
                *word &= !(1 << (cell % 64));
                return Some(cell);
            }
            at = (at / 64 + 1) * 64;
        }
        None
    }

    pub fn end_sweep(&mut self) {
        self.is_swept = false;
        for (mut word, first) in self.is_listed.iter().copied().zip((0..).step_by(64)) {
            while word != 0 {
                self.list.push(first + word.trailing_zeros());
                word &= word - 1;
            }
        }
    }
}
