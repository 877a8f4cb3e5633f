//! `stacks COUNT` allocates from that many different call stacks in turn, and ends with its stdin.

use std::hint::black_box;
use std::time::Duration;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

/// Each of the path's 14 bits chooses one of two calls.
#[inline(never)]
fn descend(path: usize, depth: u32) -> Vec<u8> {
    match (depth, path >> depth & 1) {
        (14, _) => black_box(Vec::with_capacity(2 << 20)),
        (_, 0) => black_box((descend(path, depth + 1), 1_u8)).0,
        _ => black_box((2_u64, descend(black_box(path), depth + 1))).1,
    }
}

fn main() {
    profmon_probe::start().expect("the probe starts");
    let count: usize = std::env::args().nth(1).and_then(|it| it.parse().ok()).expect("a count");
    (0..count).for_each(|path| drop(descend(path, 0)));
    std::thread::spawn(move || {
        for path in (0..count).cycle() {
            drop(descend(path, 0));
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    println!("started");
    std::io::stdin().lines().next();
}
