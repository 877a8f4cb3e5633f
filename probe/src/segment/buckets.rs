//! The log-linear buckets of a histogram. Each power of two (an octave) has 32, so a bucket's middle
//! is within 1.6% of any value in it. Values below 64 have a bucket each.

pub const PER_OCTAVE: usize = 32;
pub const OCTAVES: usize = 60;
pub const COUNT: usize = PER_OCTAVE * OCTAVES;

pub fn index(value: u64) -> usize {
    let (octave, bucket) = place(value);
    octave * PER_OCTAVE + bucket
}

/// The octave of a value, and its bucket in that octave.
#[inline]
pub fn place(value: u64) -> (usize, usize) {
    if value < PER_OCTAVE as u64 {
        return (0, value as usize);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let highest_bit = value.ilog2() as usize;
    // For `ilog2` the compiler counts zeros and subtracts, which costs a scope four instructions.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it touches no memory, and the highest bit of a value from 32 up is in that range.
    let highest_bit = unsafe {
        let bit: usize;
        std::arch::asm!("bsr {}, {}", lateout(reg) bit, in(reg) value, options(pure, nomem, nostack));
        std::hint::assert_unchecked((5..64).contains(&bit));
        bit
    };
    (highest_bit - 4, (value >> (highest_bit - 5)) as usize % PER_OCTAVE)
}

/// The lowest and the highest value of a bucket below `COUNT`.
pub fn bounds(index: usize) -> (u64, u64) {
    let shift = (index / PER_OCTAVE).saturating_sub(1);
    let low = ((index - shift * PER_OCTAVE) as u64) << shift;
    (low, low + ((1 << shift) - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_cover_every_value_once() {
        let mut next = 0_u128;
        for bucket in 0..COUNT {
            let (low, high) = bounds(bucket);
            assert_eq!((u128::from(low), index(low), index(high)), (next, bucket, bucket));
            assert!((high - low) as f64 <= low as f64 / 32.0);
            next = u128::from(high) + 1;
        }
        assert_eq!(next, 1 << 64);
    }
}
