//! Runs ticks of 100 µs to 3 ms, and finds the length of which the probe usually takes the greatest
//! share. Prints that share, and the length in nanoseconds.

use profmon_probe::{Name, tick};
use std::hint::black_box;
use std::time::{Duration, Instant};

const TICKS: usize = 41;

/// It sweeps the first-level cache, as real work does, so that the system calls start cold.
fn work(length: Duration, memory: &mut [u8]) -> Duration {
    let start = Instant::now();
    while start.elapsed() < length {
        black_box(&mut *memory).fill(1);
    }
    start.elapsed()
}

fn usual_share(length: Duration, memory: &mut [u8]) -> f64 {
    let name = Name::new(&format!("{length:?}"));
    let mut shares = [(); TICKS].map(|()| {
        let start = Instant::now();
        let worked = {
            tick!(name);
            work(length, memory)
        };
        start.elapsed().div_duration_f64(worked) - 1.0
    });
    shares.sort_by(f64::total_cmp);
    shares[TICKS / 2]
}

fn main() {
    profmon_probe::start().expect("the probe starts");
    let mut memory = vec![0; 128 << 10];
    let lengths = (0..25).map(|step| Duration::from_micros(100).mul_f64(1.15_f64.powi(step)));
    let shares = lengths.map(|length| (usual_share(length, &mut memory), length));
    let (share, length) = shares.max_by(|a, b| a.0.total_cmp(&b.0)).expect("some lengths");
    println!("{share} {}", length.as_nanos());
}
