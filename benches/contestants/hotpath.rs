//! hotpath. It counts the heap by measured block, and takes no stacks.

use hotpath::{Format, HotpathGuardBuilder};
use profmon_benches::{Work, scope_works, serve, work::heap};
use std::time::Duration;

#[cfg(feature = "heap")]
#[global_allocator]
static HEAP: hotpath::CountingAllocator = hotpath::CountingAllocator::new();

/// Its thread drains the queues every 50 ms.
const PAUSE: Duration = Duration::from_millis(60);

macro_rules! in_scope {
    // The braces let several call sites share a name.
    ($name:literal, $body:expr) => {
        hotpath::measure_block!({ $name }, $body)
    };
}

macro_rules! in_tick {
    ($body:expr) => {
        in_scope!("tick", $body)
    };
}

fn main() {
    let report = tempfile::NamedTempFile::new().expect("a temporary file");
    let guard = HotpathGuardBuilder::new("main").format(Format::Json).output_path(&report).build();
    let heap: Vec<_> = heap::WORKS
        .iter()
        .map(|&(name, work)| (name, move |times: u64| in_scope!("heap", work(times))))
        .collect();
    let heap: Vec<Work> = heap.iter().map(|(name, work)| (*name, work as _)).collect();
    serve(&[scope_works!(in_tick, in_scope), &heap], Some(PAUSE));
    drop(guard);
    let report = std::fs::read_to_string(&report).expect("hotpath's report");
    assert!(report.contains(r#""tick""#) || report.contains(r#""heap""#), "nothing in {report}");
}
