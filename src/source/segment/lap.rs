//! How fast a lane's ring goes round, and so how often the siphon has to look at it.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

pub const LOOKS_PER_LAP: u32 = 8;
/// A lap is measured over at least this long. A new ring is taken to go round in this time.
const BRIEF_LAP: Duration = Duration::from_millis(10);

/// The shortest and the longest pause between two looks at a ring.
pub type Pauses = RangeInclusive<Duration>;

pub struct Lap {
    length: Duration,
    /// Decoding all the ticks of such a lane would take more CPU than they are worth. The probe
    /// keeps its notable ones anyway.
    pub is_too_fast: bool,
    /// When the present measurement began, and how many words had been written by then.
    since: Option<(Instant, u64)>,
}

impl Default for Lap {
    fn default() -> Self {
        Self { length: BRIEF_LAP, is_too_fast: false, since: None }
    }
}

impl Lap {
    /// `written` counts all words that have ever gone into the ring.
    pub fn measure(&mut self, now: Instant, written: u64, capacity: u64, pauses: &Pauses) {
        let (since, before) = *self.since.get_or_insert((now, written));
        if now - since < BRIEF_LAP {
            return;
        }
        self.since = Some((now, written));
        let laps = written.saturating_sub(before) as f64 / capacity as f64;
        let measured = Duration::try_from_secs_f64((now - since).as_secs_f64() / laps).ok();
        self.is_too_fast = measured.is_some_and(|it| it < BRIEF_LAP.min(*pauses.start() * 4));
        // The lap lengthens only step by step, since a burst of ticks may come again.
        let longer = self.length.saturating_mul(2);
        self.length = measured.filter(|_| !self.is_too_fast).map_or(longer, |it| it.min(longer));
    }

    pub fn pause(&self, pauses: &Pauses) -> Duration {
        (self.length / LOOKS_PER_LAP).clamp(*pauses.start(), *pauses.end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);
    const CAPACITY: u64 = 1000;

    /// The pause in microseconds, and whether the ring is too fast, after each 10 ms with this many words.
    fn outcomes(pauses: &Pauses, words: &[u64]) -> Vec<(u128, bool)> {
        let (mut lap, mut now, mut written) = (Lap::default(), Instant::now(), 0);
        lap.measure(now, written, CAPACITY, pauses);
        let step = |words: &u64| {
            (now, written) = (now + BRIEF_LAP, written + words);
            lap.measure(now, written, CAPACITY, pauses);
            (lap.pause(pauses).as_micros(), lap.is_too_fast)
        };
        words.iter().map(step).collect()
    }

    #[test]
    fn the_pause_shortens_at_once_and_lengthens_step_by_step() {
        let all = outcomes(&(3 * MILLISECOND..=Duration::MAX), &[0, 0, 0, 250, 0, 2000]);
        let pauses = all.iter().map(|it| it.0).collect::<Vec<_>>();
        assert_eq!(pauses, [3000, 5000, 10_000, 5000, 10_000, 20_000]);
        assert_eq!(all.iter().position(|it| it.1), Some(5));
    }

    #[test]
    fn a_recording_stays_alert_at_a_standstill_and_follows_faster_rings() {
        let all = outcomes(&(MILLISECOND / 2..=3 * MILLISECOND), &[0, 0, 0, 2000, 10_000]);
        assert_eq!(all[2..], [(3000, false), (625, false), (1250, true)]);
    }
}
