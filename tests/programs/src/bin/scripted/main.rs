//! Plays the case that its argument names on clocks that it moves itself, so every duration is
//! known exactly. It ends with status 1, which leaves its segment.

mod clocks;

use clocks::{SECOND, move_counter, pass};
use profmon_probe::{counter, gauge, interval, mark, scope, tick};
use profmon_test_programs::argument;
use std::time::Duration;

const MILLISECOND: u64 = SECOND / 1000;
const HOUR: u64 = 3600 * SECOND;

/// A tick, a scope and an interval for each number of nanoseconds on stdin.
fn durations() {
    for line in std::io::stdin().lines() {
        tick!("each");
        scope!("each");
        let _each = interval!("each");
        pass(line.unwrap().parse().unwrap());
    }
}

/// Each level takes 1 ms itself, and 2 ms in `leaf`.
fn descend(levels: u32) {
    scope!("descend");
    pass(MILLISECOND);
    if levels > 1 {
        descend(levels - 1);
    }
    scope!("leaf");
    pass(2 * MILLISECOND);
}

/// A long tick full of 1 ms scopes, with ticks of three shorter scopes and one mark inside it.
fn nested() {
    tick!("level");
    for number in 1..=20 {
        for _ in 0..100 {
            scope!("load");
            pass(MILLISECOND);
        }
        tick!("frame");
        mark!("frame {number}");
        for _ in 0..3 {
            scope!("draw");
            pass(1000);
        }
    }
}

/// Three ticks, each with a scope that holds ten ticks of two scopes.
fn levels() {
    for _ in 0..3 {
        tick!("level");
        scope!("load");
        for _ in 0..10 {
            tick!("frame");
            for _ in 0..2 {
                scope!("draw");
                pass(MILLISECOND);
            }
        }
    }
}

/// One, two and three calls of names that differ only in characters which some formats forbid.
fn alike() {
    for _ in 0..1 {
        scope!("a b");
    }
    for _ in 0..2 {
        scope!("a,b");
    }
    for _ in 0..3 {
        scope!("a_b");
    }
}

/// One scope of 1 ms on each of 200 threads that live at once, which fills a small segment.
fn crowded() {
    let (turn, everyone) = (std::sync::Mutex::new(()), std::sync::Barrier::new(200));
    std::thread::scope(|threads| {
        for _ in 0..200 {
            threads.spawn(|| {
                {
                    let _turn = turn.lock();
                    scope!("work");
                    pass(MILLISECOND);
                }
                everyone.wait();
            });
        }
    });
}

fn elements() {
    for (ns, elements) in [(500, 0), (0, 0), (0, 10), (3000, 20)] {
        let parse = interval!("parse");
        pass(ns);
        parse.end(elements);
    }
    drop(interval!("empty"));
}

/// 100 ticks of 5 ms, 10 ms apart. `during` runs in each one's scope.
fn frames(during: impl Fn(u32)) {
    for number in 1..=100 {
        pass(5 * MILLISECOND);
        tick!("frame");
        scope!("draw");
        during(number);
    }
}

fn steady_frames() {
    frames(|_| pass(5 * MILLISECOND));
}

fn step_back() {
    frames(|number| {
        let wait = interval!("wait");
        if number == 50 {
            move_counter(1000_u64.wrapping_neg());
        } else {
            pass(5 * MILLISECOND);
        }
        drop(wait);
    });
}

/// The counter is changed while the machine sleeps for `asleep_ns`.
fn suspend(asleep_ns: u64, change_counter: impl FnOnce()) {
    steady_frames();
    pass(asleep_ns);
    change_counter();
    steady_frames();
}

/// Prints the wall clock at the start of two slow ticks, an hour of drift and a year apart.
fn drift_and_step() {
    let slow_tick = || {
        println!("{}", clocks::wall_ns());
        tick!("frame");
        pass(100 * MILLISECOND);
    };
    steady_frames();
    for _ in 0..360 {
        pass(10 * SECOND);
        move_counter(20 * SECOND / 1_000_000 * 80);
        tick!("frame");
        pass(5 * MILLISECOND);
    }
    slow_tick();
    clocks::step_wall_clock(365 * 24 * HOUR);
    steady_frames();
    slow_tick();
}

/// A loop with a period of 1 ms and a budget of 500 µs. Each line on stdin is one tick: how late it
/// starts, and how long it takes.
fn periodic() {
    let mut previous_ns = 0;
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let (late_ns, ns) = line.split_once(' ').unwrap();
        pass(MILLISECOND + late_ns.parse::<u64>().unwrap() - previous_ns);
        tick!("servo", budget = Duration::from_micros(500), period = Duration::from_millis(1));
        previous_ns = ns.parse().unwrap();
        pass(previous_ns);
    }
}

/// Counters that pass the top on one thread and in the sum of two, and one that stops just short.
fn overflow() {
    for amount in [u64::MAX - 5, 10, 1] {
        counter!("alone").add(amount);
    }
    let add_most = || counter!("together").add(u64::MAX / 3 * 2);
    add_most();
    std::thread::spawn(add_most).join().unwrap();
    counter!("short").add(u64::MAX - 1);
}

/// 20 ticks with large trees. Each is over budget and the slowest so far, so a lane wants to keep
/// it several times.
fn large_trees() {
    for number in 1..=20 {
        tick!("frame", budget = Duration::from_nanos(1));
        for _ in 0..400 {
            scope!("draw");
            pass(number);
        }
    }
}

fn extremes() {
    for cycles in [0, 2 * 30 * 24 * HOUR, u64::MAX - 1, u64::MAX - 1] {
        clocks::set_counter(1);
        tick!("extreme");
        scope!("extreme");
        let extreme = interval!("extreme");
        move_counter(cycles);
        extreme.end(u64::MAX);
    }
    gauge!("lowest").set(i64::MIN);
    gauge!("negative").set(-5);
    gauge!("zero").set(0);
    gauge!("highest").set(i64::MAX);
    gauge!("nan").set(f64::NAN);
    gauge!("infinite").set(f64::NEG_INFINITY);
}

fn main() {
    clocks::start_probe();
    match argument(1).as_str() {
        "durations" => durations(),
        "recursion" => descend(argument(2).parse().unwrap()),
        "nested" => nested(),
        "levels" => levels(),
        "alike" => alike(),
        "crowded" => crowded(),
        "elements" => elements(),
        "step-back" => step_back(),
        "jump" => suspend(0, || move_counter(2 * HOUR)),
        "restart" => suspend(HOUR, || clocks::set_counter(1)),
        "drift" => drift_and_step(),
        "periodic" => periodic(),
        "overflow" => overflow(),
        "large-trees" => large_trees(),
        "extremes" => extremes(),
        other => panic!("no case {other}"),
    }
    std::process::exit(1);
}
