//! 32 threads at once, each with 2,000 ticks. Every tick does the same few things.

use profmon_probe::{counter, gauge, interval, scope, tick};
use profmon_test_programs::pause;
use std::hint::black_box;
use std::sync::Barrier;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

fn job() {
    tick!("job");
    for _ in 0..3 {
        scope!("step");
        drop(black_box(Vec::<u8>::with_capacity(100)));
    }
    interval!("wait").end(5);
    counter!("jobs").add(1);
    gauge!("balance").add(3);
    gauge!("balance").sub(1);
    gauge!("halves").add(0.5);
}

fn main() {
    profmon_probe::start().unwrap();
    let all = Barrier::new(32);
    std::thread::scope(|threads| {
        for _ in 0..32 {
            threads.spawn(|| {
                all.wait();
                (0..2000).for_each(|_| job());
                all.wait();
            });
        }
    });
    pause("done");
}
