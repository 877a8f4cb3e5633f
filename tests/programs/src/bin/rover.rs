//! Uses each part of the API. Each round is 100 ticks, of which the 40th sleeps in `load_map`.

use profmon_probe::{Unit, counter, gauge, interval, mark, scope, tick};
use profmon_test_programs::{pause, spin};
use std::hint::black_box;
use std::time::Duration;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn control(number: u32) {
    tick!("control", budget = Duration::from_millis(250));
    {
        scope!("sense");
        spin(Duration::from_micros(500));
    }
    scope!("plan");
    for _ in 0..3 {
        scope!("search");
        spin(Duration::from_micros(20));
    }
    if number == 40 {
        scope!("load_map");
        std::thread::sleep(Duration::from_millis(500));
        mark!("loaded {}", "city");
    }
    counter!("frames").add(1);
    counter!("sent", unit = Unit::Bytes).add(1024);
}

fn main() {
    profmon_probe::start().unwrap();
    drop(black_box(Vec::<u8>::with_capacity(64 << 20)));
    gauge!("lowest").set(i64::MIN);
    gauge!("ratio").set(0.25);
    loop {
        (1..=100).for_each(control);
        for elements in [0, 1000, 3000] {
            let parse = interval!("parse");
            spin(Duration::from_micros(50));
            parse.end(elements);
        }
        if pause("round") != "again" {
            return;
        }
    }
}
