//! Ticks as fast as it can, and does 5 ms of real work 60 times a second, 60 times in all.

use profmon_probe::{scope, tick};
use profmon_test_programs::{pause, spin};
use std::time::{Duration, Instant};

fn main() {
    profmon_probe::start().unwrap();
    pause("ready");
    let mut ticks = 0_u64;
    for _ in 0..60 {
        let start = Instant::now();
        while start.elapsed() < Duration::from_micros(11_667) {
            tick!("poll");
            ticks += 1;
        }
        tick!("poll");
        ticks += 1;
        scope!("real");
        spin(Duration::from_millis(5));
    }
    pause(&ticks.to_string());
}
