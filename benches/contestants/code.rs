//! Two functions for the disassembler, which differ by the probe's macros and a constant.

use profmon_probe::{counter, gauge, interval, mark, scope, tick};
use std::hint::black_box;
use std::time::Duration;

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn plain(value: u64) -> u64 {
    value.rotate_left(7)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn instrumented(value: u64) -> u64 {
    tick!("tick", budget = Duration::from_millis(1));
    scope!("scope");
    interval!("interval").end(value);
    counter!("counter").add(value);
    gauge!("gauge").set(value);
    mark!("{value}");
    value.rotate_left(9)
}

fn main() {
    let _ = profmon_probe::start();
    black_box([plain(black_box(1)), instrumented(black_box(1))]);
}
