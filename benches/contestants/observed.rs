//! Runs one kind of loop for a second each time that it reads a line, and prints a figure for it.
//!
//! `long` has ticks of about 5 ms, which the observer samples all the time. `switching` has short
//! ticks that each wait for another thread. Both print their mean nanoseconds a tick. `prepared`
//! has ticks of about 50 µs at 4 kHz on a prepared thread, and prints their p99.9.

use profmon_probe::tick;

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use std::sync::mpsc;
use std::time::{Duration, Instant};

const LENGTH: Duration = Duration::from_secs(1);

/// A longer time between two readings of the clock was taken from the thread.
const LONGEST_STEP: Duration = Duration::from_nanos(500);

/// Ends once the thread has had the CPU for this long. Unlike a fixed computation, that takes the
/// same time while other guests of the host slow the CPU down.
fn work(micros: u64) {
    let (mut left, mut last) = (Duration::from_micros(micros), Instant::now());
    while !left.is_zero() {
        let now = Instant::now();
        let step = now - std::mem::replace(&mut last, now);
        left = left.saturating_sub(step.min(LONGEST_STEP));
    }
}

fn mean_ns(mut body: impl FnMut()) -> f64 {
    let (start, mut ticks) = (Instant::now(), 0);
    while start.elapsed() < LENGTH {
        tick!("control");
        body();
        ticks += 1;
    }
    start.elapsed().as_nanos() as f64 / f64::from(ticks)
}

fn p999_ns(micros: u64) -> f64 {
    let (period, start) = (Duration::from_micros(250), Instant::now());
    let one_tick = |number: u32| {
        std::thread::sleep((period * number).saturating_sub(start.elapsed()));
        let began = Instant::now();
        tick!("control", period = period);
        work(micros);
        began.elapsed()
    };
    let mut durations: Vec<Duration> = (0..4000).map(one_tick).collect();
    durations.sort_unstable();
    durations[durations.len() * 999 / 1000].as_nanos() as f64
}

fn main() {
    profmon_probe::start().expect("the probe starts");
    let kind = std::env::args().nth(1).expect("a kind of loop");

    if kind == "switching" {
        // Waking an idle virtual CPU takes so uneven a time that it would hide everything else.
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).expect("a thread may choose among its CPUs");
    }
    let ((ask, asked), (answer, answered)) = (mpsc::channel(), mpsc::channel());
    std::thread::spawn(move || {
        asked.iter().try_for_each(|micros| {
            work(micros);
            answer.send(())
        })
    });
    if kind == "prepared" {
        assert!(profmon_probe::prepare_thread(), "/dev/shm has too little room");
    }
    loop {
        let figure = match kind.as_str() {
            "long" => mean_ns(|| work(5000)),
            "switching" => mean_ns(|| _ = ask.send(250).map(|()| answered.recv())),
            _ => p999_ns(50),
        };
        println!("{figure}");
        if std::io::stdin().lines().next().is_none() {
            return;
        }
    }
}
