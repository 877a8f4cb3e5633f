//! The log-linear cells of a histogram: 32 to each power of two, so that a cell's middle is within
//! 1.6% of any value in it. Values below 64 have a cell each.

pub const PER_OCTAVE: usize = 32;
pub const OCTAVES: usize = 60;
pub const COUNT: usize = PER_OCTAVE * OCTAVES;

pub fn index(value: u64) -> usize {
    let (octave, cell) = place(value);
    octave * PER_OCTAVE + cell
}

/// The octave of a value, and its cell in that octave.
#[inline]
pub fn place(value: u64) -> (usize, usize) {
    let shift = (value | 32).ilog2() as usize - 5;
    let leading = (value >> shift) as usize % (2 * PER_OCTAVE);
    (shift + leading / PER_OCTAVE, leading % PER_OCTAVE)
}

/// The lowest and the highest value of a cell below `COUNT`.
pub fn bounds(index: usize) -> (u64, u64) {
    let shift = (index / PER_OCTAVE).saturating_sub(1);
    let low = ((index - shift * PER_OCTAVE) as u64) << shift;
    (low, low + ((1 << shift) - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_cover_every_value_once() {
        let mut next = 0_u128;
        for cell in 0..COUNT {
            let (low, high) = bounds(cell);
            assert_eq!((u128::from(low), index(low), index(high)), (next, cell, cell));
            assert!((high - low) as f64 <= low as f64 / 32.0);
            next = u128::from(high) + 1;
        }
        assert_eq!(next, 1 << 64);
    }
}
