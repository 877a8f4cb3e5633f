//! Ticks 200,000 times a second for five seconds, with three scopes in each tick. It prints a line
//! after its first tick, and goes on when it reads one.

use profmon_probe::{scope, tick};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_micros(5);

fn control() {
    tick!("control");
    scope!("sense");
    scope!("plan");
    scope!("act");
}

fn main() {
    profmon_probe::start().expect("the probe starts");
    control();
    println!("ready");
    std::io::stdin().lines().next();
    let mut due = Instant::now();
    for _ in 1..1_000_000 {
        // It does not catch up after a delay, since that would be a burst at a far higher rate.
        due = (due + PERIOD).max(Instant::now());
        while Instant::now() < due {}
        control();
    }
}
