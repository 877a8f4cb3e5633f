//! A stopwatch for CPU time, wall time and cycles.

use super::Cost;
use std::time::{Duration, Instant};

/// Adds up the time between each start and stop, and can be read while it runs.
///
/// A start or a stop makes one system call, so time stretches of many microseconds with it.
///
/// ```
/// let mut sorting = profmon_probe::timing::Stopwatch::new();
/// for length in [1000, 2000] {
///     let mut numbers: Vec<u32> = (0..length).rev().collect();
///     sorting.start();
///     numbers.sort();
///     sorting.stop();
/// }
/// println!("{}", sorting.elapsed());
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Stopwatch {
    finished: Elapsed,
    running: Option<Start>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Elapsed {
    cpu_ns: u64,
    wall: Duration,
    cycles: u64,
}

#[derive(Clone, Copy, Debug)]
struct Start {
    cpu_ns: u64,
    wall: Instant,
    cycles: u64,
}

impl Stopwatch {
    /// A stopwatch that stands at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// A stopwatch that runs from now.
    pub fn started() -> Self {
        let mut watch = Self::new();
        watch.start();
        watch
    }

    /// Continues from where the stopwatch stopped. If it is running already, nothing changes.
    pub fn start(&mut self) {
        // The slowest clock to read comes first here and last in `sum`, so that the other clocks do
        // not measure that read.
        self.running.get_or_insert_with(|| Start {
            cpu_ns: cpu_ns(),
            wall: Instant::now(),
            cycles: counter(),
        });
    }

    /// Stops the stopwatch, which keeps its time.
    pub fn stop(&mut self) {
        *self = Self { finished: self.sum(), running: None };
    }

    /// Forgets all time so far, and runs from now.
    pub fn restart(&mut self) {
        *self = Self::started();
    }

    /// The total time that the stopwatch has run so far.
    pub fn elapsed(&self) -> Cost {
        let sum = self.sum();
        let if_measured = |value: u64| if cfg!(live) { value as f64 } else { f64::NAN };
        Cost {
            cpu_seconds: if_measured(sum.cpu_ns) / 1e9,
            wall_seconds: sum.wall.as_secs_f64(),
            cycles: if_measured(sum.cycles),
        }
    }

    fn sum(&self) -> Elapsed {
        let Some(start) = self.running else { return self.finished };
        // The counter may step back, and a forked child's CPU time starts again at zero.
        Elapsed {
            cycles: self.finished.cycles.saturating_add(counter().saturating_sub(start.cycles)),
            wall: self.finished.wall.saturating_add(start.wall.elapsed()),
            cpu_ns: self.finished.cpu_ns.saturating_add(cpu_ns().saturating_sub(start.cpu_ns)),
        }
    }
}

#[cfg(live)]
fn counter() -> u64 {
    crate::segment::clock::counter().0
}

#[cfg(live)]
fn cpu_ns() -> u64 {
    crate::segment::clock::read_ns(libc::CLOCK_PROCESS_CPUTIME_ID).0
}

#[cfg(not(live))]
fn counter() -> u64 {
    0
}

#[cfg(not(live))]
fn cpu_ns() -> u64 {
    0
}
