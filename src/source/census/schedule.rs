//! Decides when a census starts by itself.

use profmon_units::{SECOND, Time};
use profmon_update::Limit;

/// Growth is steady once memory has reached a new high in this many different seconds.
const RISES: u32 = 3;
const SMALLEST_RISE_BYTES: u64 = 64 << 10;
/// For each census in turn: by how many bytes, and by which part of itself, memory has to have grown.
/// The second comes soon, since it takes two to say who grows. The last entry holds for all later ones.
const STEPS: [(u64, u64); 3] = [(8 << 20, 20), (4 << 20, 20), (16 << 20, 8)];
/// A census takes a while, so it begins well before a cgroup is full.
const NEAR_LIMIT: f64 = 0.7;

#[derive(Default)]
pub struct Schedule {
    bytes: u64,
    /// The least that the process has had since the latest census. None before the first look.
    base_bytes: Option<u64>,
    /// The latest high that has counted as a rise, and its time.
    high: (u64, Time),
    rises: u32,
    taken: usize,
    limit: Option<Limit>,
    was_taken_near_limit: bool,
}

impl Schedule {
    /// `bytes` is the process's anonymous memory. `limit` is None if it was not read this time.
    #[allow(clippy::option_option, reason = "a reading may say that there is no limit")]
    pub fn follow(&mut self, now_ns: Time, bytes: u64, limit: Option<Option<Limit>>) {
        (self.bytes, self.limit) = (bytes, limit.unwrap_or(self.limit));
        if self.base_bytes.is_none_or(|base| bytes < base) {
            (self.base_bytes, self.high, self.rises) = (Some(bytes), (bytes, now_ns), 0);
        } else if bytes >= self.high.0 + SMALLEST_RISE_BYTES && now_ns - self.high.1 >= SECOND {
            (self.high, self.rises) = ((bytes, now_ns), self.rises + 1);
        }
    }

    /// Whether one should start now. It then counts as taken.
    pub fn take_due(&mut self) -> bool {
        let base = self.base_bytes.unwrap_or(self.bytes);
        let (grown, (least, part)) = (self.bytes - base, STEPS[self.taken.min(STEPS.len() - 1)]);
        let rises = if self.taken == 1 { 1 } else { RISES };
        let has_grown = self.rises >= rises && grown >= least.max(base / part);
        let near = self.limit.filter(|it| it.share() >= NEAR_LIMIT && self.bytes >= it.used / 10);
        let is_near = near.is_some_and(|it| !self.was_taken_near_limit || grown >= it.most / 20);
        if has_grown || is_near {
            (self.base_bytes, self.rises, self.taken) = (Some(self.bytes), 0, self.taken + 1);
            self.was_taken_near_limit |= near.is_some();
        }
        has_grown || is_near
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a census starts, in an hour.
    fn starts(mebibytes: impl Fn(u64) -> u64, most: Option<u64>) -> Vec<u64> {
        let mut schedule = Schedule::default();
        let is_due = |second: &u64| {
            let used = mebibytes(*second) << 20;
            let limit = most.map(|most| Limit { used, most: most << 20 });
            schedule.follow(Time::ZERO + SECOND * *second, used, Some(limit));
            schedule.take_due()
        };
        (0..3600).filter(is_due).collect()
    }

    #[test]
    fn steady_growth_starts_two_soon_and_then_fewer_and_fewer() {
        let starts = starts(|second| 100 + second, None);
        assert_eq!(starts[..3], [8, 14, 30]);
        assert!(starts.len() < 40, "{starts:?}");
    }

    #[test]
    fn one_step_up_and_a_steady_churn_start_none() {
        assert!(starts(|second| if second < 9 { 100 } else { 900 }, None).is_empty());
        assert!(starts(|second| 100 + second % 2 * 50, None).is_empty());
    }

    #[test]
    fn a_process_that_stays_near_its_limit_gets_one() {
        assert_eq!(starts(|_| 80, Some(100)), [0]);
        assert!(starts(|_| 60, Some(100)).is_empty());
    }
}
