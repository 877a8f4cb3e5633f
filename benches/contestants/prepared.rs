//! Records 100 million scopes and counter adds on a prepared thread, between two calls of `getppid`
//! that mark the stretch in a trace. Prints the page faults and allocations in it.

use profmon_probe::{Allocator, counter, gauge, interval, mark, scope, tick};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

struct Counting;

static ALLOCATIONS: AtomicI64 = AtomicI64::new(0);

// SAFETY: each call goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are the ones `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static HEAP: Allocator<Counting> = Allocator::wrap(Counting);

fn faults_and_allocations() -> [i64; 2] {
    // SAFETY: the struct is all integers, and valid for the write.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    };
    [usage.ru_minflt + usage.ru_majflt, ALLOCATIONS.load(Relaxed)]
}

/// Every name is new to the probe, and some ticks are late and overflow their tree.
fn work() {
    for scopes in [10, 100, 890].into_iter().cycle().take(300_000) {
        tick!("tick", budget = Duration::from_micros(10));
        let all = interval!("all");
        for _ in 0..scopes {
            scope!("scope");
            counter!("counter").add(1);
        }
        all.end(scopes);
        gauge!("gauge").set(scopes);
        mark!("{scopes} scopes");
    }
}

fn main() {
    profmon_probe::start().expect("the probe starts");
    assert!(profmon_probe::prepare_thread(), "/dev/shm has too little room");
    let mark_trace = || std::hint::black_box(std::os::unix::process::parent_id());
    let before = faults_and_allocations();
    mark_trace();
    work();
    mark_trace();
    let after = faults_and_allocations();
    println!("{} {}", after[0] - before[0], after[1] - before[1]);
}
