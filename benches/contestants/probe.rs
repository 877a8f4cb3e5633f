//! profmon's probe.

use profmon_benches::{Work, repeat, scope_works, serve, work::heap};
use profmon_probe::{counter, scope, tick};
use std::time::Duration;

#[cfg(feature = "heap")]
#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

macro_rules! in_tick {
    ($body:expr) => {{
        tick!("tick", budget = Duration::from_millis(10));
        $body;
    }};
}

macro_rules! in_scope {
    ($name:literal, $body:expr) => {{
        scope!($name);
        $body;
    }};
}

fn main() {
    if std::env::var_os("NEVER_START").is_none() {
        profmon_probe::start().expect("the probe starts");
    }
    let empty_tick = repeat!({
        tick!("empty", budget = Duration::from_millis(10));
    });
    let works: [&[Work]; 3] = [
        scope_works!(in_tick, in_scope),
        &[("tick", empty_tick), ("counter", repeat!(counter!("counter").add(1)))],
        heap::WORKS,
    ];
    serve(&works, None);
}
