//! What a piece of code cost.

use std::fmt;

/// What a piece of code cost. The figures are floats, since a call may take under a nanosecond.
///
/// It displays as `cpu/wall(s): 1.2e-06 1.2e-06`. A precision, as in `{:.3}`, gives more digits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// CPU time of the whole process, user and system, so parallel work adds up.
    pub cpu_seconds: f64,
    /// Time on the monotonic clock.
    pub wall_seconds: f64,
    /// The wall time in steps of the CPU's counter, whose rate is fixed. On aarch64 that is the
    /// generic timer, which is slower than the CPU.
    pub cycles: f64,
}

impl Cost {
    /// The cost of one of `count` calls or elements.
    #[must_use]
    pub fn per(self, count: u64) -> Self {
        let count = count as f64;
        Self {
            cpu_seconds: self.cpu_seconds / count,
            wall_seconds: self.wall_seconds / count,
            cycles: self.cycles / count,
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = out.precision().unwrap_or(1);
        let [cpu, wall] = [self.cpu_seconds, self.wall_seconds].map(|s| scientific(s, decimals));
        write!(out, "cpu/wall(s): {cpu} {wall}")
    }
}

/// Formats like C's `%e`. The exponent has a sign and two digits, so that columns of costs line up.
fn scientific(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
