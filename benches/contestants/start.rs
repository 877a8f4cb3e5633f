//! Prints the nanoseconds that `start()` takes, and the pages that it makes resident.

use std::time::Instant;

fn resident_pages() -> u64 {
    let sizes = std::fs::read_to_string("/proc/self/statm").expect("/proc is mounted");
    sizes.split(' ').nth(1).and_then(|pages| pages.parse().ok()).expect("the resident size")
}

fn main() {
    let (pages, start) = (resident_pages(), Instant::now());
    profmon_probe::start().expect("the probe starts");
    println!("{} {}", start.elapsed().as_nanos(), resident_pages() - pages);
}
