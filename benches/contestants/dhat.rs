//! dhat, which takes a stack for every allocation.

use profmon_benches::{serve, work::heap};

#[global_allocator]
static HEAP: dhat::Alloc = dhat::Alloc;

fn main() {
    // It records as usual, and writes no file at the end.
    let _profiler = dhat::Profiler::builder().testing().build();
    serve(&[heap::WORKS], None);
    assert!(dhat::HeapStats::get().total_blocks > 1000, "dhat did not record");
}
