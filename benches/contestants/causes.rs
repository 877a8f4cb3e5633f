//! Runs ticks of 100 µs to 3 ms, and prints a line for each length: the mean share that the probe
//! adds to such a tick, and the length in nanoseconds.

use profmon_probe::{Name, tick};
use std::hint::black_box;
use std::time::{Duration, Instant};

const TICKS: u32 = 200;
/// The first ticks of a lane set it up.
const WARM_UP_TICKS: usize = 40;
/// A longer delay comes from an interrupt, and not from the probe.
const LONGEST_COST: Duration = Duration::from_micros(15);

/// It sweeps the first-level cache, as real work does, so that the system calls start cold.
fn work(length: Duration, memory: &mut [u8]) -> Duration {
    let start = Instant::now();
    while start.elapsed() < length {
        black_box(&mut *memory).fill(1);
    }
    start.elapsed()
}

fn mean_share(length: Duration, memory: &mut [u8]) -> f64 {
    let name = Name::new(&format!("{length:?}"));
    let costs = std::iter::repeat_with(|| {
        let start = Instant::now();
        let worked = {
            tick!(name);
            work(length, memory)
        };
        start.elapsed().saturating_sub(worked)
    });
    let costs = costs.skip(WARM_UP_TICKS).filter(|&cost| cost < LONGEST_COST);
    costs.take(TICKS as usize).sum::<Duration>().div_duration_f64(length * TICKS)
}

fn main() {
    profmon_probe::start().expect("the probe starts");
    let mut memory = vec![0; 128 << 10];
    for step in 0..25 {
        let length = Duration::from_micros(100).mul_f64(1.15_f64.powi(step));
        println!("{} {}", mean_share(length, &mut memory), length.as_nanos());
    }
}
