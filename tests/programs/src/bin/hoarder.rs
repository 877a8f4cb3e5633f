//! Holds, churns through and leaks memory, each in a function of its own.

use profmon_test_programs::{argument, pause};
use std::hint::black_box;
use std::time::{Duration, Instant};

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

const MIB: usize = 1 << 20;

macro_rules! sites {
    ($($name:ident),+) => {$(
        #[inline(never)]
        fn $name(bytes: usize) -> Vec<u8> {
            black_box(stringify!($name));
            black_box(Vec::with_capacity(bytes))
        }
    )+};
}

sites!(small_blocks, large_blocks, freed_elsewhere, cache, churn, queue, leak);

#[inline(never)]
fn journal(entries: &mut Vec<u8>) {
    entries.resize(entries.len() + 16 * 1024, 1);
}

/// The figures need a sample every 4 KiB.
fn known_amounts() {
    let small: Vec<_> = (0..200_000).map(|_| small_blocks(100)).collect();
    let mut large: Vec<_> = (0..8000).map(|_| large_blocks(5000)).collect();
    large.truncate(4000);
    let passed: Vec<_> = (0..20_000).map(|_| freed_elsewhere(1000)).collect();
    std::thread::spawn(|| drop(passed)).join().unwrap();
    pause("ready");
    drop((small, large));
}

/// Leaks 16 MB a second, while others hold and allocate far more.
fn leak_among_churn(is_container: bool) {
    let _cache: Vec<_> = (0..4000).map(|_| cache(MIB / 16)).collect();
    let (mut waiting, mut batch, mut entries) =
        (std::collections::VecDeque::new(), Vec::new(), Vec::new());
    let start = Instant::now();
    for round in 0.. {
        batch.push(churn(MIB));
        if batch.len() == 170 {
            batch.clear();
        }
        waiting.push_back(queue(MIB / 2));
        if waiting.len() > 200 {
            waiting.pop_front();
        }
        if is_container {
            journal(&mut entries);
        } else {
            std::mem::forget(leak(16 * 1024));
        }
        let due = start + Duration::from_millis(round);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        if round == 3000 {
            println!("ready");
        }
    }
}

/// Keeps 16 MB a second, and frees it all before it exits.
fn hoard_and_tidy_up() {
    let (mut kept, start) = (Vec::with_capacity(4000), Instant::now());
    for round in 0..4000 {
        kept.push(leak(16 * 1024));
        let due = start + Duration::from_millis(round);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

fn main() {
    profmon_probe::start().unwrap();
    match argument(1).as_str() {
        "amounts" => known_amounts(),
        "tidy" => hoard_and_tidy_up(),
        way => leak_among_churn(way == "container"),
    }
}
