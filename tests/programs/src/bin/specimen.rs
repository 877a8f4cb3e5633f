//! Leaves a small segment with a block of every kind, and dies of a panic. It pauses halfway.

use profmon_probe::{MemoryRegion, Unit, counter, gauge, interval, mark, scope, tick};
use profmon_test_programs::{pause, spin};
use std::hint::black_box;
use std::time::Duration;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn control(number: u32) {
    let limit = Duration::from_micros(900);
    tick!("control", budget = limit, period = limit);
    scope!("plan");
    let parse = interval!("parse");
    {
        scope!("search");
        spin(Duration::from_micros(500) * (number % 3));
        black_box(Vec::<u8>::with_capacity(2 << 20)).leak();
    }
    parse.end(number.into());
    counter!("sent", unit = Unit::Bytes).add(100);
    gauge!("load").set(0.5 - f64::from(number));
    mark!("tick {number}");
    assert!(number < 6, "as planned");
}

fn main() {
    profmon_probe::start().unwrap();
    let _region = MemoryRegion::start("run");
    std::thread::spawn(|| control(0)).join().unwrap();
    // These overflow the ring, so the slowest one survives only among the kept ticks.
    for number in 0..2000 {
        tick!("poll");
        spin(Duration::from_millis((number == 9).into()));
    }
    (1..=3).for_each(control);
    pause("halfway");
    (4..).take(3).for_each(control);
}
