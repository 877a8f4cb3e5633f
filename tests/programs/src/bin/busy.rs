//! Two threads tick flat out until stdin ends. A tick's tree follows from its number, so a torn
//! record shows: tick `n` has `n % 7 + 1` scopes, all called `scope-<n % 5>`.

use profmon_probe::{Name, counter, mark, scope, tick};
use profmon_test_programs::pause;
use std::hint::black_box;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn work() {
    let names = [0, 1, 2, 3, 4].map(|index| Name::new(&format!("scope-{index}")));
    for number in 1_usize.. {
        tick!("work");
        for _ in 0..=number % 7 {
            scope!(names[number % 5]);
        }
        if number % 64 == 0 {
            mark!("{number} {number} {number}");
            drop(black_box(Vec::<u8>::with_capacity(100_000)));
        }
        counter!("ticks").add(1);
    }
}

fn main() {
    profmon_probe::start().unwrap();
    for name in ["left", "right"] {
        std::thread::Builder::new().name(name.into()).spawn(work).unwrap();
    }
    pause("started");
}
