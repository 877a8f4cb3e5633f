//! A histogram's counts, in the probe's cells.

use super::Merge;
use profmon_probe::segment::cells;
use serde::{Deserialize, Serialize};

/// No sum over all cells overflows with counts up to this, which is years of events.
const MAX_COUNT: u64 = 1 << 52;

/// For each cell in use, its distance from the one before and its count, as varints. A model holds
/// very many of these, at about two bytes a cell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cells(Vec<u8>);

impl Cells {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each cell's index and count, in ascending order.
    pub fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        let (mut rest, mut next) = (self.0.as_slice(), 0);
        std::iter::from_fn(move || {
            let ((gap, count), after) = postcard::take_from_bytes::<(u16, u64)>(rest).ok()?;
            let index = next + usize::from(gap);
            (rest, next) = (after, index + 1);
            (index < cells::COUNT && count > 0).then_some((index, count.min(MAX_COUNT)))
        })
        .fuse()
    }

    /// What has to be added to reach `counts`, which are in ascending order.
    pub fn missing_from(&self, counts: Vec<(usize, u64)>) -> Self {
        let mut own = self.counts().peekable();
        let missing = |(index, count): (usize, u64)| {
            while own.next_if(|cell| cell.0 < index).is_some() {}
            let known = own.next_if(|cell| cell.0 == index).map_or(0, |cell| cell.1);
            (count > known).then(|| (index, count - known))
        };
        counts.into_iter().filter_map(missing).collect()
    }

    /// Each cell's lowest value, highest value and count.
    pub fn ranges(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        self.counts().map(|(index, count)| {
            let (low, high) = cells::bounds(index);
            (low, high, count)
        })
    }
}

/// From indexes in ascending order, with counts above zero.
impl FromIterator<(usize, u64)> for Cells {
    fn from_iter<I: IntoIterator<Item = (usize, u64)>>(counts: I) -> Self {
        let (mut bytes, mut next) = (Vec::new(), 0);
        for (index, count) in counts {
            let gap = (index - next) as u16;
            bytes = postcard::to_extend(&(gap, count), bytes).unwrap_or_default();
            next = index + 1;
        }
        Self(bytes)
    }
}

impl Merge for Cells {
    fn merge(&mut self, later: &Self) {
        if self.is_empty() {
            return self.clone_from(later);
        }
        let earlier = std::mem::take(self);
        let (mut left, mut right) = (earlier.counts().peekable(), later.counts().peekable());
        *self = std::iter::from_fn(|| {
            let index = left.peek().into_iter().chain(right.peek()).map(|cell| cell.0).min()?;
            let here = |cell: &(usize, u64)| cell.0 == index;
            let both = left.next_if(here).into_iter().chain(right.next_if(here));
            Some((index, both.map(|cell| cell.1).sum()))
        })
        .collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_adds_cell_by_cell() {
        let mut cells: Cells = [(0, 1), (700, 300)].into_iter().collect();
        cells.merge(&[(5, 2), (700, 1), (cells::COUNT - 1, 9)].into_iter().collect());
        let expected = [(0, 1), (5, 2), (700, 301), (cells::COUNT - 1, 9)];
        assert_eq!(cells.counts().collect::<Vec<_>>(), expected);
    }
}
