//! Turns the passes of one loop into the updates of a lane.

use super::stopwatch::{Measured, Pass};
use crate::diagnosis::settings::Settings;
use crate::events::ROUND;
use profmon_probe::segment::buckets;
use profmon_units::{BootTime, Cycles, MILLISECOND, Nanos};
use profmon_update::{Clock, Deadlines, Inference, Merge, SeriesId, Tick, Totals, Update};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Of the passes in one update, this many of the slowest are kept as single ticks.
const SLOWEST_KEPT: usize = 32;
/// Of the rest, a tick is kept at most this often, which bounds the size of a recording.
const USUAL_EVERY: Nanos = MILLISECOND.times(2);
/// A faster loop cannot be kept whole anyway, and a few of its usual ticks stand for the rest.
const SAMPLE_EVERY: Nanos = MILLISECOND.times(40);

pub struct Lane {
    id: SeriesId,
    deadlines: Deadlines,
    count: u64,
    extremes: Option<(Cycles, Cycles)>,
    last_kept: BootTime,
    /// Untimed time that no passes have been estimated for yet.
    untimed: Nanos,
    /// Passes that were counted, and that no timed one stands for yet.
    skipped: u64,
}

impl Lane {
    pub fn new(id: SeriesId, budget_ns: Option<Nanos>) -> Self {
        let deadlines = Deadlines { budget_ns, ..Deadlines::default() };
        let (count, extremes, last_kept, untimed, skipped) = Default::default();
        Self { id, deadlines, count, extremes, last_kept, untimed, skipped }
    }

    pub fn is_estimated(&self) -> bool {
        self.deadlines.inferred == Some(Inference::Polling)
    }

    /// How many passes each timed one stands for. Long passes are all timed, so each is one.
    fn weights(&mut self, measured: &Measured) -> Vec<u64> {
        self.skipped += measured.skipped;
        let limit = if self.skipped > 0 { MILLISECOND } else { ROUND * 2 / 5 };
        let is_short = |pass: &Pass| pass.duration < limit;
        let short = measured.passes.iter().filter(|pass| is_short(pass)).count() as u64;
        self.untimed = self.untimed.min(100 * ROUND) + measured.untimed;
        let turn = measured.turns.0.checked_div(measured.turns.1).filter(|_| short > 0);
        let missed = turn.map_or(0, |turn| std::mem::take(&mut self.untimed).0 / turn.0.max(1));
        let missed = missed + if short > 0 { std::mem::take(&mut self.skipped) } else { 0 };
        let mut rank = 0;
        let weight = |pass: &Pass| {
            if !is_short(pass) {
                return 1;
            }
            rank += 1;
            1 + missed * rank / short - missed * (rank - 1) / short
        };
        measured.passes.iter().map(weight).collect()
    }

    pub fn add(
        &mut self,
        measured: &Measured,
        by: Inference,
        clock: Clock,
        settings: &Settings,
        update: &mut Update,
    ) {
        let before = self.deadlines;
        self.deadlines.inferred = Some(by);
        self.deadlines.is_sampled |=
            measured.untimed > Nanos::ZERO || measured.skipped > 0 || by == Inference::Polling;
        let is_late = |pass: &Pass| before.budget_ns.is_some_and(|budget| pass.duration > budget);
        let notable = notable(&measured.passes, is_late);
        let span = measured
            .passes
            .first()
            .zip(measured.passes.last())
            .map(|(first, last)| last.start - first.start);
        let count = measured.passes.len() as u64;
        let is_fast = count > 50 && span.is_some_and(|span| span / count < USUAL_EVERY / 4 * 3);
        let keep_every = if is_fast { SAMPLE_EVERY } else { USUAL_EVERY };
        let (mut totals, mut counts) = (Totals::default(), BTreeMap::<usize, u64>::new());
        for (index, (pass, weight)) in
            measured.passes.iter().zip(self.weights(measured)).enumerate()
        {
            let cycles = clock.cycles(pass.duration);
            let (min, max) = self.extremes.unwrap_or((cycles, cycles));
            self.extremes = Some((min.min(cycles), max.max(cycles)));
            (totals.count, totals.cycles) =
                (totals.count + weight, totals.cycles + cycles * weight);
            *counts.entry(buckets::index(cycles.0)).or_default() += weight;
            self.deadlines.late += if is_late(pass) { weight } else { 0 };
            self.count += weight;
            if notable.contains(&index) || pass.start - self.last_kept >= keep_every {
                self.last_kept = pass.start;
                let tick = Tick {
                    number: self.count,
                    start_ns: settings.since_origin(pass.start),
                    gap_ns: pass.gap,
                    wall_offset_us: clock.wall_offset_us,
                    over_budget: is_late(pass),
                    cycles,
                    ..Tick::default()
                };
                update.ticks.entry(self.id).or_default().0.push(tick);
            }
        }
        if self.deadlines != before {
            update.deadlines.entry(self.id).or_default().merge(&self.deadlines.since(before));
        }
        if let Some((min, max)) = self.extremes.filter(|_| totals.count > 0) {
            let totals = Totals { own_cycles: totals.cycles, min, max, ..totals };
            update.totals.entry(self.id).or_default().merge(&totals);
            update.buckets.entry(self.id).or_default().merge(&counts.into_iter().collect());
        }
    }
}

/// The indexes of the slowest pass, and of the slowest among those that are late or long.
fn notable(passes: &[Pass], is_late: impl Fn(&Pass) -> bool) -> BTreeSet<usize> {
    let mut slowest: Vec<_> = passes.iter().enumerate().collect();
    slowest.sort_unstable_by_key(|(_, pass)| Reverse(pass.duration));
    let ranked = slowest.into_iter().take(SLOWEST_KEPT).enumerate();
    let kept =
        ranked.filter(|(rank, (_, it))| *rank == 0 || is_late(it) || it.duration >= USUAL_EVERY);
    kept.map(|(_, (index, _))| index).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untimed_passes_are_estimated_as_short_ones_and_never_as_stalls() {
        let pass = |duration| Pass { start: BootTime::ZERO, duration, gap: Nanos::ZERO };
        let measured = Measured {
            passes: [Nanos(5000), 200 * MILLISECOND, Nanos(6000)].map(pass).into(),
            untimed: 10 * MILLISECOND,
            turns: (Nanos(20_000), 2),
            ..Measured::default()
        };
        assert_eq!(Lane::new(SeriesId::default(), None).weights(&measured), [501, 1, 501]);
    }
}
