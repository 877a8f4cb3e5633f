//! Runs one kind of loop for a second each time that it reads a line, and prints a figure for it.
//!
//! `long` has ticks of about 5 ms, which the observer samples all the time. `switching` has short
//! ticks that each wait for another thread. Both print their mean nanoseconds a tick. `prepared`
//! has ticks of about 50 µs at 4 kHz on a prepared thread, and prints their p99.9.

use profmon_probe::tick;
use std::hint::black_box;
use std::sync::mpsc;
use std::time::{Duration, Instant};

const LENGTH: Duration = Duration::from_secs(1);

fn work(steps: u64) {
    (0..steps).for_each(|step| _ = black_box(step));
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

fn p999_ns(steps: u64) -> f64 {
    let (period, start) = (Duration::from_micros(250), Instant::now());
    let one_tick = |number: u32| {
        std::thread::sleep((period * number).saturating_sub(start.elapsed()));
        let began = Instant::now();
        tick!("control", period = period);
        work(steps);
        began.elapsed()
    };
    let mut durations: Vec<Duration> = (0..4000).map(one_tick).collect();
    durations.sort_unstable();
    durations[durations.len() * 999 / 1000].as_nanos() as f64
}

fn main() {
    profmon_probe::start().expect("the probe starts");
    let kind = std::env::args().nth(1).expect("a kind of loop");
    let start = Instant::now();
    work(100_000_000);
    let steps_a_microsecond = 100_000_000 / start.elapsed().as_micros() as u64;
    let ((ask, asked), (answer, answered)) = (mpsc::channel(), mpsc::channel());
    std::thread::spawn(move || asked.iter().try_for_each(|steps| answer.send(work(steps))));
    if kind == "prepared" {
        assert!(profmon_probe::prepare_thread(), "/dev/shm has too little room");
    }
    loop {
        let figure = match kind.as_str() {
            "long" => mean_ns(|| work(5000 * steps_a_microsecond)),
            "switching" => {
                mean_ns(|| _ = ask.send(250 * steps_a_microsecond).map(|()| answered.recv()))
            }
            _ => p999_ns(50 * steps_a_microsecond),
        };
        println!("{figure}");
        if std::io::stdin().lines().next().is_none() {
            return;
        }
    }
}
