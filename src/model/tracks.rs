//! The history of every figure that is drawn over time.

use super::history::History;
use profmon_units::{MILLISECOND, Nanos, SECOND, Time};
use profmon_update::{Level, NameId, Timed, Track, Update};
use std::collections::BTreeMap;
use std::ops::Range;

type Levels = History<Level, 1024, { MILLISECOND.times(10).0 }>;

#[derive(Clone, Debug, Default)]
pub struct Tracks(pub(super) BTreeMap<Track, Levels>);

/// The figures that are only known when they are read.
pub(super) struct Readings {
    pub levels: Vec<(Track, f64)>,
    pub totals: BTreeMap<Track, u64>,
}

impl Tracks {
    fn push(&mut self, track: Track, period: &Range<Time>, value: f64) {
        if value.is_finite() {
            let entry =
                Timed { start_ns: period.start, end_ns: period.end, value: Level::flat(value) };
            self.0.entry(track).or_default().push(entry);
        }
    }

    pub(super) fn follow(
        &mut self,
        period: &Range<Time>,
        before: Option<&Readings>,
        now: &Readings,
    ) {
        let seen = if before.is_some() { period.clone() } else { period.end..period.end };
        for &(track, value) in &now.levels {
            self.push(track, &seen, value);
        }
        let Some(before) = before else { return };
        let seconds = (period.end - period.start).as_secs_f64();
        for (&track, total) in &now.totals {
            let growth = total.saturating_sub(before.totals.get(&track).copied().unwrap_or(0));
            self.push(track, period, growth as f64 / seconds);
        }
    }

    pub(super) fn add_events(&mut self, update: &Update) {
        for entry in &update.heap_history {
            self.0.entry(Track::Heap).or_default().push(entry.clone());
        }
        for point in &update.region_points {
            let period = point.start_ns..point.at_ns;
            self.push(Track::Region(point.name), &period, point.bytes as f64);
        }
    }

    pub fn entries(&self, track: Track) -> &[Timed<Level>] {
        self.0.get(&track).map_or(&[], History::entries)
    }

    pub fn level(&self, track: Track, window: &Range<Time>) -> Option<Level> {
        self.0.get(&track)?.merged(window)
    }

    /// Each region with its highest use.
    pub fn regions(&self) -> impl Iterator<Item = (NameId, u64)> {
        self.0.iter().filter_map(|(track, levels)| match track {
            Track::Region(name) => {
                Some((*name, levels.merged(&(Time::ZERO..Time::MAX))?.high as u64))
            }
            _ => None,
        })
    }

    /// The mean over the two seconds before `now_ns`, which is steadier than the last reading.
    pub fn recent(&self, track: Track, now_ns: Time) -> Option<f64> {
        let window = (now_ns - 2 * SECOND)..now_ns;
        let (mut area, mut length) = (0.0, 0.0);
        for entry in self.0.get(&track)?.within(&window) {
            let ns = entry.end_ns.min(window.end) - entry.start_ns.max(window.start);
            area += entry.value.low.midpoint(entry.value.high) * ns.as_f64();
            length += ns.as_f64();
        }
        (length > 0.0).then(|| area / length)
    }

    /// Bytes per second by which the heap's floor has risen, if it rose all through the later part
    /// of its history. The floor ignores churn, and the first third is taken for warming up.
    pub(super) fn steady_growth(&self, track: Track, has_ended: bool) -> Option<f64> {
        const PARTS: u64 = 6;
        let entries = self.entries(track);
        let (start_ns, end_ns) = (entries.first()?.start_ns, entries.last()?.end_ns);
        // Many programs free everything as they exit.
        let clean_up_ns = if has_ended { (end_ns - start_ns) / 12 } else { Nanos::ZERO };
        let step =
            Some((end_ns - start_ns - clean_up_ns) / PARTS).filter(|&step| step >= SECOND / 2)?;
        let floor = |part: u64| {
            let from_ns = start_ns + part * step;
            Some(self.level(track, &(from_ns..from_ns + step))?.low)
        };
        let floors: Vec<f64> = (2..PARTS).map(floor).collect::<Option<_>>()?;
        let rise = floors[floors.len() - 1] - floors[0];
        let is_steady = floors.windows(2).all(|pair| pair[1] - pair[0] > rise / 10.0);
        // Peaks are only right to 16 KiB a thread.
        (is_steady && rise > 256.0 * 1024.0)
            .then(|| rise / (step.as_secs_f64() * (floors.len() - 1) as f64))
    }
}
