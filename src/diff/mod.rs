//! Two runs side by side. A difference is a change only if chance cannot explain it.

mod measures;

use crate::report::{sentences, table::table};
use measures::{Key, Measure, measures};
use profmon_model::Model;
use profmon_units::{Amount, Bytes, Grouped, Nanos, Percent, Time, or_dash, without_unit};
use profmon_update::label::Label;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

#[derive(Serialize)]
pub struct Comparison {
    schema: u32,
    a: Run,
    b: Run,
    /// The biggest change comes first. Figures that only one run has come last.
    changes: Vec<Row>,
    unchanged: Vec<Row>,
}

#[derive(Serialize)]
struct Run {
    target: Label,
    name: Label,
    pid: u32,
    wall_ns: Nanos,
    /// Findings that make its figures less sure, such as gaps and lost events.
    caveats: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    kind: &'static str,
    name: Option<Label>,
    figure: &'static str,
    a: Option<u64>,
    b: Option<u64>,
    ratio: Option<f64>,
    verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Higher,
    Lower,
    Added,
    Removed,
    Noise,
    /// A sum whose difference is explained by the different lengths of the runs.
    RunLength,
}

/// `stretch` is the length of run `b` divided by the length of run `a`.
fn verdict(a: Measure, b: Measure, stretch: f64, threshold: f64) -> Verdict {
    let (verdict, less, more, stretch) = if a.value < b.value {
        (Verdict::Higher, a, b, stretch)
    } else {
        (Verdict::Lower, b, a, stretch.recip())
    };
    let factor = 1.0 + threshold.max(a.least_share).max(b.least_share);
    let exceeds = |scale: f64| {
        more.low > less.high * scale && more.value as f64 > less.value as f64 * scale * factor
    };
    if !exceeds(1.0) || more.value - less.value < a.least_difference.max(b.least_difference) {
        Verdict::Noise
    } else if a.accumulates && !exceeds(stretch) {
        Verdict::RunLength
    } else {
        verdict
    }
}

impl Comparison {
    pub fn of(runs: [(&str, &Model); 2], threshold: f64) -> Self {
        let [mut in_a, mut in_b] = measures::functions(runs.map(|(_, model)| model));
        let [owners_in_a, owners_in_b] = measures::owners(runs.map(|(_, model)| model));
        in_a.extend(measures(runs[0].1).into_iter().chain(owners_in_a));
        in_b.extend(measures(runs[1].1).into_iter().chain(owners_in_b));
        let [a, b] = runs.map(|(target, model)| Run {
            target: target.into(),
            name: model.process.name.clone(),
            pid: model.process.pid,
            wall_ns: model.now_ns - model.part.as_ref().map_or(Time::ZERO, |it| it.from_ns),
            caveats: sentences::caveats(model),
        });
        let stretch = b.wall_ns.max(Nanos(1)).as_f64() / a.wall_ns.max(Nanos(1)).as_f64();
        let row = |key: &Key| {
            let (a, b) = (in_a.get(key), in_b.get(key));
            let verdict = match (a, b) {
                (Some(a), Some(b)) => verdict(*a, *b, stretch, threshold),
                // If one run lacks a figure of the whole process, that figure is unknown, which is
                // no change.
                _ if key.1.is_none() => return None,
                (None, _) => Verdict::Added,
                (_, None) => Verdict::Removed,
            };
            let [a, b] = [a, b].map(|measure| measure.map(|measure| measure.value));
            let ratio = a.filter(|&a| a > 0).zip(b).map(|(a, b)| b as f64 / a as f64);
            Some(Row { kind: key.0, name: key.1.clone(), figure: key.2, a, b, ratio, verdict })
        };
        let keys: BTreeSet<&Key> = in_a.keys().chain(in_b.keys()).collect();
        let (unchanged, mut changes): (Vec<Row>, _) = (keys.into_iter().filter_map(row))
            .partition(|row| matches!(row.verdict, Verdict::Noise | Verdict::RunLength));
        changes.sort_by(|left, right| right.size().total_cmp(&left.size()));
        Self { schema: 1, a, b, changes, unchanged }
    }
}

impl Row {
    /// The size of the change, for sorting. Halving a figure counts as much as doubling it.
    fn size(&self) -> f64 {
        self.a.zip(self.b).map_or(0.0, |(a, b)| (a.max(b) as f64 + 1.0) / (a.min(b) as f64 + 1.0))
    }

    fn cells(&self) -> [String; 4] {
        let name = self.name.as_ref().map(|name| format!(".{name}")).unwrap_or_default();
        let shown = |value: u64| match self.figure {
            figure if figure.ends_with("_ns") => Nanos(value).to_string(),
            figure if figure.ends_with("_bytes") => Bytes(value).to_string(),
            _ => Grouped(value).to_string(),
        };
        let change = match (self.verdict, self.ratio) {
            (Verdict::Noise, _) => "~".to_owned(),
            (Verdict::RunLength, _) => "~ run length".to_owned(),
            (Verdict::Added, _) => "only in B".to_owned(),
            (Verdict::Removed, _) => "only in A".to_owned(),
            (_, None) => "up from 0".to_owned(),
            (_, Some(ratio @ 2.0..)) => format!("× {}", Amount(ratio)),
            (_, Some(ratio @ 1.0..)) => format!("+{}", Percent(ratio - 1.0)),
            (_, Some(ratio)) => Percent(ratio - 1.0).to_string(),
        };
        let figure = format!("{}{name}.{}", self.kind, without_unit(self.figure));
        [figure, or_dash(self.a.map(shown)), or_dash(self.b.map(shown)), change]
    }
}

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for (letter, run) in [('A', &self.a), ('B', &self.b)] {
            let Run { target, name, pid, wall_ns, caveats } = run;
            writeln!(out, "{letter}: {target}, {name} (pid {pid}), {wall_ns}")?;
            caveats.iter().try_for_each(|caveat| writeln!(out, "   {caveat}"))?;
        }
        if self.changes.is_empty() {
            writeln!(out, "\nNothing has changed beyond noise.")?;
        }
        for (title, rows) in [("changed", &self.changes), ("unchanged", &self.unchanged)] {
            if !rows.is_empty() {
                write!(
                    out,
                    "\n{}",
                    table([title, ">A", ">B", ">change"], rows.iter().map(Row::cells))
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_probe::segment::buckets;
    use profmon_units::{Cycles, SECOND, Time};
    use profmon_update::{Clock, Kind, Merge, Name, SeriesId, Totals, Update};
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};
    use std::collections::BTreeMap;

    /// One scope, called 100 times a second. Its durations spread over a factor of about 4, and
    /// one in 50 is up to 100 times as long.
    fn run(random: &mut TestRng, calls: u64, usual_ns: f64) -> Model {
        let id = SeriesId { kind: Kind::Scope, name: 1, thread: 0 };
        let mut uniform = || f64::from(random.next_u32()) / f64::from(u32::MAX);
        let (mut totals, mut counts) = (Totals::default(), BTreeMap::new());
        for _ in 0..calls {
            let stall = if uniform() < 0.02 { 100_f64.powf(uniform()) } else { 1.0 };
            let ns = (usual_ns * stall * 2_f64.powf(uniform() + uniform())) as u64;
            totals.merge(&Totals {
                count: 1,
                min: Cycles(ns),
                max: Cycles(ns),
                ..Totals::default()
            });
            *counts.entry(buckets::index(ns)).or_default() += 1;
        }
        let mut model = Model::default();
        model.apply(&Update {
            at_ns: Time::ZERO + calls * SECOND / 100,
            clock: Some(Clock { ns_per_cycle: 1.0, ..Clock::default() }),
            names: [(1, Name { text: "plan".into(), ..Name::default() })].into(),
            totals: [(id, totals)].into(),
            buckets: [(id, counts.into_iter().collect())].into(),
            ..Update::default()
        });
        model
    }

    /// Returns how many of 100 comparisons report a change.
    fn alarms(calls: [u64; 2], factor: f64) -> usize {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut has_changes = || {
            let (a, b) =
                (run(&mut random, calls[0], 1e5), run(&mut random, calls[1], 1e5 * factor));
            !Comparison::of([("a", &a), ("b", &b)], 0.1).changes.is_empty()
        };
        (0..100).filter(|_| has_changes()).count()
    }

    #[test]
    fn runs_of_one_program_hardly_ever_differ_whatever_their_lengths() {
        for calls in [[3, 3], [10, 10], [30, 100], [300, 100], [600, 300]] {
            let alarms = alarms(calls, 1.0);
            assert!(alarms <= 1, "{alarms} for {calls:?}");
        }
    }

    #[test]
    fn a_real_change_is_found() {
        assert_eq!(
            [alarms([300, 300], 1.4), alarms([300, 300], 0.7), alarms([1, 1], 1000.0)],
            [100; 3]
        );
    }
}
