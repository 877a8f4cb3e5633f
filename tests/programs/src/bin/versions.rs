//! With the argument `new` it plans for longer, retries far more, checks, and needs less heap.

use profmon_probe::{counter, scope, tick};
use profmon_test_programs::{argument, pause, spin};
use std::time::Duration;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn main() {
    profmon_probe::start().unwrap();
    let is_new = argument(1) == "new";
    drop(std::hint::black_box(Vec::<u8>::with_capacity(if is_new { 4 << 20 } else { 8 << 20 })));
    for _ in 0..200 {
        tick!("control");
        counter!("retries").add(if is_new { 1_000_000 } else { 1 });
        {
            scope!("sense");
            spin(Duration::from_micros(100));
        }
        scope!("plan");
        spin(Duration::from_micros(if is_new { 150 } else { 100 }));
        if is_new {
            scope!("check");
        }
    }
    pause("done");
}
