//! Uses memory in known ways, each inside a region of its name.

use profmon_probe::MemoryRegion;
use profmon_test_programs::pause;
use std::hint::black_box;
use std::time::Duration;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

const MIB: usize = 1 << 20;

fn block(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

fn within(name: &str, work: impl FnOnce(&mut MemoryRegion)) {
    work(&mut MemoryRegion::start(profmon_probe::Name::new(name)));
}

/// A hundred levels take 1,000 KiB of stack.
#[inline(never)]
fn descend(levels: u32) {
    let frame = [0_u8; 10 << 10];
    if levels > 1 {
        descend(levels - 1)
    } else {
        drop(block(1))
    }
    black_box(&frame);
}

fn main() {
    profmon_probe::start().unwrap();
    let before = block(50 * MIB);
    within("above the baseline", |_| drop(block(3 * MIB)));
    within("below the baseline", |_| drop(before));
    within("stack", |_| descend(100));
    within("steps", |_| (0..100).for_each(|_| std::mem::forget(block(10 << 10))));
    within("small spike", |_| drop(block(12 << 10)));
    within("slow", |_| {
        for _ in 0..5 {
            std::thread::sleep(Duration::from_millis(11));
            drop(block(8));
        }
    });
    within("reset", |region| {
        std::mem::forget(block(7 * MIB));
        std::thread::sleep(Duration::from_millis(50));
        region.reset();
        drop(block(2 * MIB));
    });
    within("other thread", |_| {
        std::thread::spawn(|| std::mem::forget(block(5 * MIB))).join().unwrap();
    });
    let _nine: Vec<_> = (0..9).map(|_| MemoryRegion::start("too many")).collect();
    pause("ready");
}
