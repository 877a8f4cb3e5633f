//! How far missing data could move a figure. A budget whose verdict could change with it does not pass.

use super::budget::{Budget, Comparison};
use crate::report::sentences;
use profmon_model::Model;
use profmon_units::{Grouped, Time};
use profmon_update::{Loss, SeriesId, Slice, State};
use std::ops::RangeInclusive;

/// One figure of one item in a report.
pub struct Figure<'a> {
    pub budget: &'a Budget,
    pub value: f64,
    /// The series behind it, if it is a figure of a tick, a scope or an interval.
    pub series: Vec<SeriesId>,
    pub model: &'a Model,
}

impl Figure<'_> {
    /// Why the verdict on this figure is not sure, if it is not.
    pub fn doubt(&self) -> Option<String> {
        self.gap_at_edge()
            .or_else(|| self.gap_inside())
            .or_else(|| self.unseen_end())
            .or_else(|| self.losses())
            .or_else(|| self.heap_flaw())
            .or_else(|| self.open())
            .or_else(|| self.overdue())
            .or_else(|| self.polled())
            .or_else(|| self.untimed())
    }

    fn could_change_within(&self, bounds: &RangeInclusive<f64>) -> bool {
        let Budget { comparison, limit, .. } = *self.budget;
        let (low, high) = (bounds.start().min(self.value), bounds.end().max(self.value));
        match comparison {
            Comparison::Equal => low < high && (low..=high).contains(&limit),
            _ => comparison.holds(low, limit) != comparison.holds(high, limit),
        }
    }

    fn is_from_start(&self) -> bool {
        self.model.part.as_ref().is_none_or(|part| part.from_ns == Time::ZERO)
    }

    fn gap_at_edge(&self) -> Option<String> {
        let is_affected =
            self.model.part.as_ref()?.has_gap_at_edge && self.budget.field != "wall_ns";
        (is_affected && self.could_change_within(&self.bounds(f64::INFINITY))).then(|| {
            "the range begins or ends while nobody was reading; choose a range outside the gaps that \
             `profmon report --json` lists"
                .to_owned()
        })
    }

    /// The kernel keeps the peak of a whole run. The peak of a range is the highest reading.
    fn gap_inside(&self) -> Option<String> {
        let is_affected = self.budget.field == "resident_peak_bytes"
            && !self.is_from_start()
            && !self.model.gaps.all().is_empty();
        (is_affected && self.could_change_within(&self.bounds(f64::INFINITY)))
            .then(|| "nobody was reading for a part of this range".to_owned())
    }

    /// The process's memory and CPU time, and its heap after an `exec`, may have gone on rising.
    fn unseen_end(&self) -> Option<String> {
        let is_of_system =
            matches!(self.budget.kind.word, "memory" | "process") && self.budget.field != "wall_ns";
        let reason = match self.model.process.state {
            State::Replaced if is_of_system || self.budget.kind.word == "heap" => {
                "the process called exec, and its new program was not followed"
            }
            _ if is_of_system && self.model.has_ended_unseen() => {
                "the process ended while nobody was reading"
            }
            _ => return None,
        };
        self.could_change_within(&self.bounds(f64::INFINITY)).then(|| reason.to_owned())
    }

    fn losses(&self) -> Option<String> {
        let losses = self.model.losses().filter(|&(kind, count)| count > 0 && self.suffers(kind));
        let losses: Vec<(Loss, u64)> = losses.collect();
        // A damaged block holds any number of events.
        let events = |&(kind, count): &(Loss, u64)| match kind {
            Loss::DamagedBlocks => f64::INFINITY,
            _ => count as f64,
        };
        let (kind, count) = *losses.iter().max_by(|a, b| events(a).total_cmp(&events(b)))?;
        self.could_change_within(&self.bounds(losses.iter().map(events).sum())).then(|| {
            format!("lost data could change it. {}: {}", sentences::lost(kind), Grouped(count))
        })
    }

    fn heap_flaw(&self) -> Option<String> {
        let flaw = self.model.process.heap_flaws.first()?;
        let is_affected = self.budget.kind.word == "heap" || self.budget.field.contains("allocat");
        (is_affected && self.could_change_within(&(0.0..=f64::INFINITY)))
            .then(|| sentences::heap_flaw(*flaw).trim_end_matches('.').replacen('T', "t", 1))
    }

    fn suffers(&self, loss: Loss) -> bool {
        let (kind, field) = (self.budget.kind.word, self.budget.field);
        let is_timed = matches!(kind, "tick" | "scope" | "interval");
        let is_extreme = matches!(field, "min_ns" | "max_ns" | "late_by_max_ns");
        match loss {
            Loss::Events if kind == "heap" => field == "peak_bytes" && !self.is_from_start(),
            Loss::Events | Loss::Reentrant => {
                is_timed || matches!(kind, "counter" | "gauge" | "region")
            }
            Loss::DeepScopes | Loss::Misnested => matches!(kind, "tick" | "scope"),
            Loss::ClockSteps => is_timed && field.ends_with("_ns"),
            Loss::HistogramCells => {
                quantile(field).is_some() || is_extreme && !self.is_from_start()
            }
            Loss::Regions | Loss::OverwrittenRegionPoints => kind == "region",
            // The probe keeps allocations' peaks for the whole run. For a range they come from single ticks, as
            // jitter always does.
            Loss::OverwrittenTicks | Loss::Trees => {
                field == "jitter_ns" || field.starts_with("max_allocat") && !self.is_from_start()
            }
            // The last checkpoint has the totals of the whole run, but a range adds up its blocks.
            Loss::DamagedBlocks => {
                self.model.part.is_some() && kind != "dropped" && field != "wall_ns"
            }
            _ => false,
        }
    }

    /// A tick or scope that hangs is in no total yet, and may be the longest of all.
    fn open(&self) -> Option<String> {
        let model = self.model;
        if !matches!(self.budget.field, "max_ns" | "over_budget") {
            return None;
        }
        let open_ns = self.series.iter().filter_map(|id| model.longest_open_ns(*id)).max()?;
        let at_least = match self.budget.field {
            "max_ns" => open_ns.as_f64(),
            _ => {
                self.value + self.series.iter().filter_map(|id| model.hung_for(*id)).count() as f64
            }
        };
        self.could_change_within(&(self.value..=at_least))
            .then(|| format!("one {} has not ended after {open_ns}", self.budget.kind.word))
    }

    /// A tick that is overdue and has not started is in no total yet, and may be the latest of all.
    fn overdue(&self) -> Option<String> {
        let late_ns = |id: &SeriesId| {
            Some(self.model.silent_for(*id)? - self.model.lanes.get(id)?.deadlines.period_ns?)
        };
        let late_ns = self.series.iter().filter_map(late_ns).max()?;
        (self.budget.field == "late_by_max_ns"
            && self.could_change_within(&(self.value..=late_ns.as_f64())))
        .then(|| format!("one tick has been due for {late_ns}, and has not started"))
    }

    fn polled(&self) -> Option<String> {
        let traffic = self.series.iter().filter_map(|id| self.model.traffic_of(id.name));
        let step_ns = traffic.filter_map(|it| it.resolution_ns).max()?;
        self.could_change_within(&self.bounds(f64::INFINITY)).then(|| {
            format!("requests were only polled, every {step_ns}; record as root to time them all")
        })
    }

    /// Whoever sets a budget for inferred ticks means the server's work, and not one loop of it.
    fn untimed(&self) -> Option<String> {
        let lanes = self.series.iter().filter_map(|id| self.model.lanes.get(id));
        let is_inferred = { lanes }.any(|lane| lane.deadlines.inferred.is_some());
        (is_inferred && self.could_change_within(&self.bounds(f64::INFINITY))).then_some(())?;
        let (_, summary) = crate::report::verdict::remarks(self.model);
        let sentence = summary.untimed.first()?;
        Some(format!("not all work was timed. {}", sentence.trim_end_matches('.')))
    }

    /// Where the true figure lies if this many events of any size are missing from it.
    fn bounds(&self, missing: f64) -> RangeInclusive<f64> {
        let value = self.value;
        if let Some(quantile) = quantile(self.budget.field) {
            let is_late_by = self.budget.field.starts_with("late_by_");
            let ids = self.series.iter().map(|id| if is_late_by { id.late_by() } else { *id });
            let slices = ids.filter_map(|id| self.model.series.get(&id));
            let all = slices.map(|series| self.percentile_bounds(&series.whole, quantile, missing));
            return all
                .fold(value..=value, |a, b| a.start().min(*b.start())..=a.end().max(*b.end()));
        }
        match self.budget.field {
            "count" | "over_budget" | "late_starts" => value..=value + missing,
            "min_ns" => 0.0..=value,
            "value" => f64::NEG_INFINITY..=f64::INFINITY,
            "mean_ns"
            | "jitter_ns"
            | "cycles_per_1000_elements"
            | "live_bytes"
            | "resident_bytes"
            | "virtual_bytes" => 0.0..=f64::INFINITY,
            // The others are sums and peaks, which more events can only raise.
            _ => value..=f64::INFINITY,
        }
    }

    /// The missing events may all be shorter than the known ones, or all be longer.
    fn percentile_bounds(&self, slice: &Slice, quantile: f64, missing: f64) -> RangeInclusive<f64> {
        if missing.is_infinite() {
            return 0.0..=f64::INFINITY;
        }
        let at_rank = |rank: f64| {
            let mut seen = 0.0;
            let (low, high, _) = slice.buckets.ranges().find(|&(.., count)| {
                seen += count as f64;
                seen >= rank
            })?;
            let middle = low.midpoint(high).min(slice.totals.max).max(slice.totals.min);
            Some(self.model.clock.ns(middle).as_f64())
        };
        let known: f64 = slice.buckets.counts().map(|(_, count)| count as f64).sum();
        let rank = (quantile * (known + missing)).ceil();
        let low = at_rank(rank - missing).filter(|_| rank > missing);
        low.unwrap_or(0.0)..=at_rank(rank).unwrap_or(f64::INFINITY)
    }
}

fn quantile(field: &str) -> Option<f64> {
    let field = field.trim_start_matches("late_by_");
    let all = [("p50_ns", 0.5), ("p90_ns", 0.9), ("p99_ns", 0.99), ("p999_ns", 0.999)];
    all.into_iter().find(|(name, _)| *name == field).map(|(_, quantile)| quantile)
}

#[cfg(test)]
mod tests {
    use crate::check::{Outcome, parse_budget};
    use profmon_model::Model;
    use profmon_probe::segment::buckets;
    use profmon_units::Cycles;
    use profmon_update::{Clock, Kind, Loss, Name, SeriesId, Totals, Update};

    /// Of 1,000 known calls, 995 took 1 ms and five took 100 ms.
    fn passes(budget: &str, loss: Loss, lost: u64) -> bool {
        let id = SeriesId { kind: Kind::Scope, name: 1, thread: 0 };
        let (min, max) = (Cycles(1_000_000), Cycles(100_000_000));
        let counts = [(buckets::index(min.0), 995), (buckets::index(max.0), 5)];
        let mut model = Model::default();
        model.apply(&Update {
            clock: Some(Clock { ns_per_cycle: 1.0, ..Clock::default() }),
            names: [(1, Name { text: "plan".into(), ..Name::default() })].into(),
            totals: [(id, Totals { count: 1000, min, max, ..Totals::default() })].into(),
            buckets: [(id, counts.into_iter().collect())].into(),
            lost: [(loss, lost)].into(),
            ..Update::default()
        });
        Outcome::of(&model, &[parse_budget(budget).unwrap()]).unwrap().passed
    }

    #[test]
    fn a_percentile_passes_until_enough_is_lost_to_move_it() {
        let verdicts =
            |budget, counts: [u64; 2]| counts.map(|lost| passes(budget, Loss::Events, lost));
        assert_eq!(verdicts("scope.plan.p99<2ms", [5, 6]), [true, false]);
        assert_eq!(verdicts("scope.plan.p50>0.5ms", [999, 1000]), [true, false]);
        assert_eq!(verdicts("scope.plan.count<=1010", [10, 11]), [true, false]);
        assert_eq!(verdicts("scope.plan.count==1000", [0, 1]), [true, false]);
    }

    #[test]
    fn a_loss_that_leaves_the_figure_exact_does_not_matter() {
        assert!(passes("scope.plan.p99<2ms", Loss::OverwrittenTicks, 1_000_000));
        assert!(passes("scope.plan.max<1s", Loss::HistogramCells, 1_000_000));
        assert!(!passes("scope.plan.p99<2ms", Loss::HistogramCells, 1_000_000));
    }
}
