//! Plants one wait in a tick for each line that it reads, as `channel 3`: the kind, and which of five
//! functions waits. It answers with that tick's number. Its argument is the microseconds of a wait.
//!
//! Whoever is to blame is in `hold_up` meanwhile. It computes for an even function, and else sleeps.
//! Two hundred bystanders have timed waits all along, and one makes futex calls during a `timeout`.

mod helpers;
mod other;

use helpers::Helpers;
use profmon_probe::tick;
use profmon_test_programs::{argument, pause, spin};
use rustix::time::{ClockId, clock_gettime};
use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const MOST_ATTEMPTS: usize = 32;

static STALL: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_micros(argument(1).parse().unwrap()));

/// The last statement keeps the compiler from turning a call into a jump.
#[inline(never)]
fn hold_up(time: Duration, sleeps: bool) {
    if sleeps {
        std::thread::sleep(time);
    } else {
        let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
        let end = cpu_time() + time;
        while cpu_time() < end {
            spin(Duration::from_micros(100));
        }
    }
    black_box(());
}

macro_rules! places {
    ($($name:ident)+) => {
        $(#[inline(never)]
        fn $name(wait: &mut dyn FnMut()) {
            wait();
            black_box(stringify!($name));
        })+
        const PLACES: [fn(&mut dyn FnMut()); 5] = [$($name),+];
    };
}
places!(place_0 place_1 place_2 place_3 place_4);

fn waited_for_a_cpu() -> Duration {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(figures.split(' ').nth(1).unwrap().parse().unwrap())
}

fn control(number: &mut u64, work: impl FnOnce()) {
    tick!("control", budget = Duration::from_millis(15));
    *number += 1;
    work();
}

fn main() {
    let other = other::start();
    profmon_probe::start().unwrap();
    let (mut helpers, mut number) = (Helpers::start(other), 0);
    let usual_ticks = |number: &mut u64, count| {
        for _ in 0..count {
            control(number, || spin(Duration::from_micros(50)));
            std::thread::sleep(Duration::from_micros(500));
        }
    };
    usual_ticks(&mut number, 32);
    let mut order = pause("ready");
    while let Some((kind, place)) = order.split_once(' ') {
        let place: usize = place.parse().unwrap();
        // On a busy machine, a wait for a CPU can outweigh the planted wait, or use up its time.
        let is_planted = (0..MOST_ATTEMPTS).any(|_| {
            usual_ticks(&mut number, 8);
            helpers.prepare(kind, place % 2 == 1);
            let (before, start) = (waited_for_a_cpu(), Instant::now());
            control(&mut number, || PLACES[place](&mut || helpers.wait(kind)));
            let (waited, took) = (waited_for_a_cpu().saturating_sub(before), start.elapsed());
            helpers.finish() && waited < *STALL / 3 && took > *STALL * 4 / 5
        });
        order = pause(&if is_planted { number.to_string() } else { "disturbed".to_owned() });
    }
}
