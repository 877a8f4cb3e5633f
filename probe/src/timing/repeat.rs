//! Times a closure once, or often enough for a steady figure.

use super::{Cost, Stopwatch};
use std::fmt;
use std::hint::black_box;
use std::time::{Duration, Instant};

const ENOUGH_CPU_SECONDS: f64 = 0.1;
/// A closure that mostly waits would otherwise be repeated for minutes.
const ENOUGH_WALL_SECONDS: f64 = 1.0;

const AIMED_RUN_SECONDS: f64 = 0.010;
const SHORTEST_RUN_SECONDS: f64 = 0.005;
const KEPT_RUNS: usize = 10;
/// If a run is still too short at either of these limits, the closure ignores the repeat count or
/// does not time its work.
const MOST_REPEATS: u64 = 1_000_000_000;
const LONGEST_SET_UP: Duration = Duration::from_secs(2);

/// Calls `work` once. The time to drop its result is left out.
///
/// ```
/// println!("{}", profmon_probe::timing::time_once(|| vec![1_u8; 1 << 20]));
/// ```
pub fn time_once<T>(work: impl FnOnce() -> T) -> Cost {
    let watch = Stopwatch::started();
    let _result = black_box(work());
    watch.elapsed()
}

/// Calls `work` 1, 10, 100… times, until one round takes 100 ms of CPU time (or a second of wall
/// time), and gives that round's cost per call.
///
/// The result of `work` is kept from the optimiser. Pass its input through [`black_box`].
///
/// ```
/// use std::hint::black_box;
///
/// let cost = profmon_probe::timing::time_repeated(|| black_box(2.0_f64).sqrt());
/// println!("{:.1} cycles", cost.cycles);
/// ```
pub fn time_repeated<T>(mut work: impl FnMut() -> T) -> Cost {
    let mut calls = 1_u64;
    loop {
        let round = time_once(|| (0..calls).for_each(|_| drop(black_box(work()))));
        let cpu_seconds = if cfg!(live) { round.cpu_seconds } else { round.wall_seconds };
        let enough = cpu_seconds >= ENOUGH_CPU_SECONDS || round.wall_seconds >= ENOUGH_WALL_SECONDS;
        match calls.checked_mul(10) {
            Some(more) if !enough => calls = more,
            _ => return round.per(calls),
        }
    }
}

/// The cost per repeat in the quickest and the slowest run of [`sample`], by wall time.
///
/// It displays as `min cpu/wall(s): 1.2e-06 1.2e-06, max cpu/wall(s): 1.3e-06 1.4e-06`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CostRange {
    /// The run that was disturbed least.
    pub min: Cost,
    /// The slowest run. If it is far above `min`, the machine or the code is unsteady.
    pub max: Cost,
}

impl fmt::Display for CostRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = out.precision().unwrap_or(1);
        write!(out, "min {:.decimals$}, max {:.decimals$}", self.min, self.max)
    }
}

/// Times ten runs of about 10 ms each.
///
/// `run` gets a repeat count and a running stopwatch, and does its work that many times. To leave
/// set-up out, it restarts the stopwatch, or stops and starts it. The count grows until a run is
/// long enough, and runs under 5 ms are discarded.
///
/// Gives `None` if a run stays under 5 ms at a billion repeats, or with two seconds of set-up. Then
/// the count is not used, or the optimiser has removed the work.
///
/// ```
/// use std::hint::black_box;
///
/// let samples = profmon_probe::timing::sample(|repeats, watch| {
///     let mut inputs = vec![[3, 1, 2]; repeats as usize];
///     watch.restart();
///     for input in &mut inputs {
///         black_box(input).sort();
///     }
///     watch.stop();
/// });
/// println!("{}", samples.unwrap());
/// ```
pub fn sample(mut run: impl FnMut(u64, &mut Stopwatch)) -> Option<CostRange> {
    let mut kept = Vec::with_capacity(KEPT_RUNS);
    let mut repeats = 1;
    while kept.len() < KEPT_RUNS {
        let (began, mut watch) = (Instant::now(), Stopwatch::started());
        run(repeats, &mut watch);
        let cost = watch.elapsed();
        if cost.wall_seconds >= SHORTEST_RUN_SECONDS {
            kept.push(cost.per(repeats));
        } else if repeats == MOST_REPEATS || began.elapsed() > LONGEST_SET_UP {
            return None;
        } else {
            // Runs with this count were long enough only because they were cold or disturbed.
            kept.clear();
        }
        if cost.wall_seconds < AIMED_RUN_SECONDS * 0.8 {
            let growth = (AIMED_RUN_SECONDS / cost.wall_seconds).min(10.0);
            repeats = ((repeats as f64 * growth).ceil() as u64).min(MOST_REPEATS);
        }
    }
    kept.sort_by(|a, b| a.wall_seconds.total_cmp(&b.wall_seconds));
    Some(CostRange { min: *kept.first()?, max: *kept.last()? })
}
