//! Has functions that share a name, and allocates inside a closure that is inlined.

use profmon_probe::{profile, tick};
use profmon_test_programs::pause;
use std::hint::black_box;

#[global_allocator]
static HEAP: profmon_probe::Allocator = profmon_probe::Allocator::system();

struct Map;
struct Route<Stop>(Stop);

impl Map {
    #[profile]
    fn new() -> Self {
        Self
    }
}

impl<Stop> Route<Stop> {
    #[profile]
    fn new(stop: Stop) -> Self {
        Self(stop)
    }
}

#[profile]
fn frame() {}

#[allow(clippy::inline_always, reason = "as the optimiser would in a release build")]
#[inline(always)]
fn call<Result>(work: impl Fn() -> Result) -> Result {
    work()
}

fn load_tiles() -> Vec<u8> {
    call(
        #[inline(always)]
        || Vec::with_capacity(64 << 20),
    )
}

fn main() {
    profmon_probe::start().unwrap();
    let _tiles = black_box(load_tiles());
    for _ in 0..3 {
        tick!("frame");
        frame();
        Map::new();
    }
    pause("only Map::new has run");
    Route::new(1_u8);
    Route::new("dock");
    pause("both have run");
}
