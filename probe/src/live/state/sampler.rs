//! Chooses the allocations to sample, so that sums over the samples are unbiased.
//!
//! Marks fall on the stream of allocated bytes as a Poisson process. A block that holds a mark is
//! sampled, and stands for itself divided by the chance of that.
//!
//! The `libm` crate does the arithmetic. With the system's library, every process under
//! `profmon run` would have to load one more file.

use std::cell::Cell;

#[repr(C)]
pub struct Sampler {
    /// The thread's allocated bytes at the next mark.
    due: Cell<u64>,
    random: Cell<u64>,
    /// The mean bytes between two marks; 0 for no marks.
    interval: Cell<u64>,
}

/// What one sample stands for.
pub struct Weight {
    pub blocks: u64,
    pub bytes: u64,
}

impl Sampler {
    /// `allocated` is the thread's allocated bytes so far, here and below.
    pub fn begin(&self, seed: u64, interval: u64, allocated: u64) {
        self.random.set(seed);
        self.interval.set(interval);
        self.place_mark(allocated);
    }

    #[inline]
    pub fn is_due(&self, allocated: u64) -> bool {
        allocated >= self.due.get()
    }

    /// Weighs a block that holds a mark, and places the next one.
    pub fn draw(&self, allocated: u64, size: u64) -> Weight {
        self.place_mark(allocated);
        self.weigh(size, self.interval.get())
    }

    fn place_mark(&self, allocated: u64) {
        let gap = self.gap(self.interval.get());
        self.due.set(allocated.saturating_add(gap));
    }

    fn gap(&self, interval: u64) -> u64 {
        match interval {
            0 => u64::MAX,
            1 => 0,
            _ => (-libm::log(self.uniform()) * interval as f64) as u64 + 1,
        }
    }

    fn weigh(&self, size: u64, interval: u64) -> Weight {
        if interval <= 1 || size == 0 || size / 32 > interval {
            return Weight { blocks: 1, bytes: size };
        }
        let blocks = -1.0 / libm::expm1(-(size as f64) / interval as f64);
        // Rounding at random keeps the sums unbiased.
        let round = |value: f64| (value + self.uniform()) as u64;
        Weight { blocks: round(blocks), bytes: round(blocks * size as f64) }
    }

    /// Above 0 and below 1, from the high bits of Knuth's 64-bit congruential generator.
    fn uniform(&self) -> f64 {
        let state = self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.random.set(state);
        ((state >> 24) as f64 + 0.5) / (1_u64 << 40) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_are_unbiased_for_blocks_below_at_and_above_the_interval() {
        const SIZES: [u64; 5] = [24, 700, 4096, 9000, 200_000];
        const ROUNDS: u64 = 2_000_000;
        let sampler =
            Sampler { due: Cell::new(0), random: Cell::new(7), interval: Cell::new(4096) };
        let (mut allocated, mut due, mut sums) = (0, sampler.gap(4096), [(0, 0); 5]);
        for _ in 0..ROUNDS {
            for (size, sum) in SIZES.into_iter().zip(&mut sums) {
                allocated += size;
                if allocated >= due {
                    due = allocated + sampler.gap(4096);
                    let weight = sampler.weigh(size, 4096);
                    *sum = (sum.0 + weight.blocks, sum.1 + weight.bytes);
                }
            }
        }
        for (size, (blocks, bytes)) in SIZES.into_iter().zip(sums) {
            assert!(blocks.abs_diff(ROUNDS) < ROUNDS * 3 / 100, "{blocks} blocks of {size}");
            assert!((bytes / size).abs_diff(ROUNDS) < ROUNDS * 3 / 100, "{bytes} bytes of {size}");
        }
    }
}
