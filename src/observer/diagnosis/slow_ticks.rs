//! Chooses the ticks of an update that are worth an observation.

use super::lanes::LONG_TICK;
use profmon_units::{MILLISECOND, Nanos, SECOND, Time};
use profmon_update::{Clock, Tick};
use std::cmp::Reverse;
use std::ops::Range;

/// Of each lane in one update. Where nearly every tick is late, the longest stand for the rest.
const MOST_TICKS: usize = 32;
/// A report lists this many of a lane's slowest ticks.
const SLOWEST: usize = 8;
/// Interrupts alone can lengthen a tick by this much.
const NOISE: Nanos = Nanos(200_000);
/// A tick this long is worth an explanation even if the others are no shorter.
const LONG_BY_ITSELF: Nanos = MILLISECOND.times(50);
const BASELINE_EVERY: Nanos = Nanos(SECOND.0 / 6);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Slow,
    StartedLate,
    /// An ordinary tick, to compare slow ones with.
    Baseline,
}

/// What one lane's ticks have been like so far.
#[derive(Default)]
pub struct SlowTicks {
    /// It moves a step towards each tick's duration, and so settles at the median.
    usual: Option<Nanos>,
    /// The longest first.
    slowest: Vec<Nanos>,
    next_baseline: Time,
    last_end: Time,
}

impl SlowTicks {
    /// Returns indexes into `ticks`, each with the time to observe. Ticks that ended before `since` only count towards the usual.
    pub fn choose(
        &mut self,
        ticks: &[Tick],
        clock: Clock,
        since: Time,
    ) -> Vec<(usize, Reason, Range<Time>)> {
        let (mut slow, mut late, mut baseline) = (Vec::new(), Vec::new(), None);
        for (index, tick) in ticks.iter().enumerate() {
            let duration = clock.ns(tick.cycles);
            let usual = *self.usual.get_or_insert(duration);
            let time = tick.start_ns..tick.start_ns + duration;
            let last_end = std::mem::replace(&mut self.last_end, time.end);
            self.usual = Some(duration.clamp(usual - usual / 8, usual + usual / 8 + Nanos(1)));
            let rank = self.slowest.partition_point(|slower| *slower >= duration);
            if rank < SLOWEST {
                self.slowest.insert(rank, duration);
                self.slowest.truncate(SLOWEST);
            }
            if time.end < since {
                continue;
            }
            if tick.over_budget
                || duration > usual * 2 + NOISE
                || rank < SLOWEST && duration > (usual + usual / 4).min(LONG_BY_ITSELF)
            {
                slow.push((index, Reason::Slow, time));
            } else if usual >= LONG_TICK
                && duration <= usual + usual / 4
                && tick.start_ns >= self.next_baseline.max(since)
            {
                baseline = Some((index, Reason::Baseline, time));
            }
            if let Some(late_by) = tick.late_by_ns(clock).filter(|_| tick.started_late) {
                let due = (tick.start_ns - late_by).max(last_end).min(tick.start_ns - Nanos(1));
                late.push((index, Reason::StartedLate, due..tick.start_ns));
            }
        }
        if let Some((.., time)) = &baseline {
            self.next_baseline = time.start + BASELINE_EVERY;
        }
        for chosen in [&mut slow, &mut late] {
            chosen.sort_by_key(|(.., time)| Reverse(time.end - time.start));
            chosen.truncate(MOST_TICKS);
        }
        slow.into_iter().chain(late).chain(baseline).collect()
    }
}
