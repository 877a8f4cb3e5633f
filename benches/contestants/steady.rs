//! Ticks 1,000 times a second for as many seconds as its argument says, with 10 scopes of uneven
//! work in each tick. It waits for a line on stdin after its first tick, and after its last.

use profmon_probe::{Allocator, counter, gauge, scope, tick};
use std::hint::black_box;
use std::time::{Duration, Instant};

#[global_allocator]
static HEAP: Allocator = Allocator::system();

const PERIOD: Duration = Duration::from_millis(1);

/// From about 1 to 30 µs.
fn work() {
    (0..fastrand::u32(2_000..60_000)).for_each(|step| _ = black_box(step));
}

macro_rules! steps {
    ($($name:literal),*) => { $({ scope!($name); work(); })* };
}

fn control() {
    tick!("control", budget = PERIOD);
    {
        scope!("sense");
        steps!("camera", "lidar", "fuse");
    }
    {
        scope!("plan");
        let _path = black_box(vec![0_u8; fastrand::usize(100..4000)]);
        steps!("map", "search", "smooth");
    }
    steps!("act", "log");
    counter!("frames").add(1);
    gauge!("queue").set(fastrand::i64(0..100));
}

fn main() {
    profmon_probe::start().expect("the probe starts");
    let seconds: u32 = std::env::args().nth(1).and_then(|it| it.parse().ok()).expect("seconds");
    let pause = |text: &str| {
        println!("{text}");
        std::io::stdin().lines().next();
    };
    control();
    pause("ready");
    let start = Instant::now();
    for number in 1..seconds * 1000 {
        std::thread::sleep((PERIOD * number).saturating_sub(start.elapsed()));
        control();
    }
    pause("done");
}
