//! The figures of one run that `diff` compares. Each has a range that allows for random variation.

use crate::report::{HeapReport, MemoryReport};
use profmon_model::{Function, Functions, Model};
use profmon_units::MILLISECOND;
use profmon_update::label::Label;
use profmon_update::{Clock, Kind, Merge, Slice, Unit};
use std::collections::BTreeMap;

/// A figure's range reaches this many standard deviations to each side.
const DEVIATIONS: f64 = 3.0;
/// Smaller heap differences are ignored, because the figures are only exact to 16 KiB per thread.
const LEAST_HEAP_BYTES: u64 = 64 << 10;
const LEAST_HELD_BYTES: u64 = 1 << 20;

/// About how much running time one sample of a stack represents.
const SAMPLE_NS: u64 = 4 * MILLISECOND.0;

/// A kind such as `scope`, a name, and a figure such as `p99_ns`, whose suffix gives its unit.
pub type Key = (&'static str, Option<Label>, &'static str);

#[derive(Clone, Copy, Debug, Default)]
pub struct Measure {
    pub value: u64,
    /// By chance alone, the figure could have been anywhere from `low` to `high`.
    pub low: f64,
    pub high: f64,
    /// A smaller absolute difference never counts as a change.
    pub least_difference: u64,
    /// A smaller relative difference never counts as a change, whatever threshold the user gives.
    pub least_share: f64,
    /// Whether it is a sum that grows with the length of the run.
    pub accumulates: bool,
}

impl Measure {
    fn level(value: u64, least_difference: u64) -> Self {
        Self { value, low: value as f64, high: value as f64, least_difference, ..Self::default() }
    }

    fn sum(value: u64, least_difference: u64) -> Self {
        Self { accumulates: true, ..Self::level(value, least_difference) }
    }

    /// A count may be off by one, depending on the moment at which the run ended.
    fn count(value: u64) -> Self {
        Self::sum(value, 2)
    }

    /// A count of random events, such as late ticks. Its square root has a standard deviation of
    /// 0.5.
    fn mishaps(value: u64) -> Self {
        let (root, reach) = ((value as f64).sqrt(), DEVIATIONS / 2.0);
        Self {
            low: (root - reach).max(0.0).powi(2),
            high: (root + reach).powi(2),
            ..Self::count(value)
        }
    }

    /// The range comes from the quantile's rank, which is binomial for any distribution of
    /// durations.
    fn quantile(slice: &Slice, quantile: f64, clock: Clock) -> Option<Self> {
        let count: f64 = slice.buckets.counts().map(|(_, count)| count as f64).sum();
        let (min, max) = (slice.totals.min.min(slice.totals.max), slice.totals.max);
        let cell_at = |rank: f64| {
            let (rank, mut seen) = (rank.ceil().min(count), 0.0);
            let (low, high, _) = slice.buckets.ranges().find(|(.., count)| {
                seen += *count as f64;
                seen >= rank
            })?;
            Some([low, low.midpoint(high), high].map(|cycles| clock.ns(cycles.clamp(min, max))))
        };
        let (rank, reach) =
            (count * quantile, DEVIATIONS * (count * quantile * (1.0 - quantile)).sqrt());
        // With fewer than three durations above the quantile, the run may have missed the tail.
        let is_unseen = quantile > 0.5 && count * (1.0 - quantile) < 3.0;
        Some(Self {
            value: cell_at(rank)?[1].0,
            low: if is_unseen { 0.0 } else { cell_at(rank - reach)?[0].as_f64() },
            high: if is_unseen { f64::INFINITY } else { cell_at(rank + reach + 1.0)?[2].as_f64() },
            least_difference: clock.ns(clock.scope_overhead).0,
            // A few durations do not show their spread, and the tail depends mostly on the
            // machine's load.
            least_share: if count < 8.0 || quantile > 0.5 { 1.0 } else { 0.0 },
            accumulates: false,
        })
    }
}

pub fn measures(model: &Model) -> BTreeMap<Key, Measure> {
    let mut all = durations(model);
    let mut late: BTreeMap<Label, u64> = BTreeMap::new();
    for (id, lane) in &model.lanes {
        if lane.deadlines.budget_ns.or(lane.deadlines.period_ns).is_some() {
            let sum = late.entry(model.name(id.name)).or_default();
            *sum = sum.saturating_add(lane.deadlines.late);
        }
    }
    all.extend(
        late.into_iter()
            .map(|(name, it)| (("tick", Some(name), "over_budget"), Measure::mishaps(it))),
    );
    for (name, counter) in &model.counters {
        let figure = match counter.unit {
            Unit::Count => "total",
            Unit::Bytes => "total_bytes",
            Unit::BusyNanos => "total_ns",
        };
        let total = Measure::count(model.counted(*name).unwrap_or(0));
        all.insert(("counter", Some(model.name(*name)), figure), total);
    }
    let mut add = |kind, figure, measure: Option<Measure>| {
        all.extend(measure.map(|measure| ((kind, None, figure), measure)));
    };
    if let Some(heap) = HeapReport::of(model) {
        add("heap", "live_bytes", heap.live_bytes.map(|it| Measure::level(it, LEAST_HEAP_BYTES)));
        add("heap", "peak_bytes", heap.peak_bytes.map(|it| Measure::level(it, LEAST_HEAP_BYTES)));
        add("heap", "allocations", heap.allocations.map(|it| Measure::sum(it, 16)));
        add(
            "heap",
            "allocated_bytes",
            heap.allocated_bytes.map(|it| Measure::sum(it, LEAST_HEAP_BYTES)),
        );
    }
    let resident = MemoryReport::of(model).resident_peak_bytes;
    add("memory", "resident_peak_bytes", resident.map(|it| Measure::level(it, 2 << 20)));
    // The kernel gives CPU time in steps of 10 ms.
    add("process", "cpu_ns", model.cpu_ns().map(|it| Measure::sum(it.0, 100 * MILLISECOND.0)));
    all
}

/// The owners that are large in either run, if both have a census. A census is right to about a tenth.
pub fn owners(models: [&Model; 2]) -> [BTreeMap<Key, Measure>; 2] {
    let runs = models.map(|model| {
        let mut bytes: BTreeMap<Label, u64> = BTreeMap::new();
        // A line or a file's name may change from one build to the next.
        for held in model.held() {
            let sum = bytes.entry(held.name).or_default();
            *sum = sum.saturating_add(held.owner.bytes);
        }
        bytes
    });
    let are_known = runs.iter().all(|run| !run.is_empty());
    let large = runs.iter().flatten().filter(|(_, bytes)| are_known && **bytes >= LEAST_HELD_BYTES);
    runs.each_ref().map(|run| {
        let measure = |(name, _): (&Label, _)| {
            let level = Measure::level(run.get(name).copied().unwrap_or(0), LEAST_HELD_BYTES);
            (("held", Some(name.clone()), "live_bytes"), Measure { least_share: 0.1, ..level })
        };
        large.clone().map(measure).collect()
    })
}

/// Lanes with the same name are added up, because their threads differ from run to run.
fn durations(model: &Model) -> BTreeMap<Key, Measure> {
    let mut slices: BTreeMap<(Kind, Label), Slice> = BTreeMap::new();
    for (id, series) in model.series.iter().filter(|(id, _)| id.kind.is_duration()) {
        slices.entry((id.kind, model.name(id.name))).or_default().merge(&series.whole);
    }
    let mut all = BTreeMap::new();
    for ((kind, name), slice) in slices.into_iter().filter(|(_, it)| it.totals.count > 0) {
        let figures = [
            ("count", Some(Measure::count(slice.totals.count))),
            ("p50_ns", Measure::quantile(&slice, 0.5, model.clock)),
            ("p90_ns", Measure::quantile(&slice, 0.9, model.clock)),
            ("p99_ns", Measure::quantile(&slice, 0.99, model.clock)),
        ];
        for (figure, measure) in figures {
            all.extend(measure.map(|measure| ((kind.word(), Some(name.clone()), figure), measure)));
        }
    }
    all
}

/// The self time of the functions that matter in either run. Their times come from samples, whose
/// count varies by chance as that of any random event does.
pub fn functions(models: [&Model; 2]) -> [BTreeMap<Key, Measure>; 2] {
    let runs = models.map(|model| Functions::of(model, &model.profiles.whole, None));
    let is_notable = |it: &&Function, run: &Functions| {
        it.self_ns.0 >= (run.running_ns.0 / 50).max(10 * SAMPLE_NS)
    };
    let notable = runs.iter().flat_map(|run| run.all.iter().filter(move |it| is_notable(it, run)));
    let names: Vec<&Label> = notable.map(|it| &it.name).collect();
    let are_sampled = runs.iter().all(|run| !run.all.is_empty());
    runs.each_ref().map(|run| {
        let measure = |name: &&Label| {
            let ns = run.all.iter().find(|it| it.name == **name).map_or(0, |it| it.self_ns.0);
            let samples = Measure::mishaps(ns / SAMPLE_NS);
            let [low, high] = [samples.low, samples.high].map(|it| it * SAMPLE_NS as f64);
            let key = ("function", Some((*name).clone()), "self_ns");
            (key, Measure { low, high, ..Measure::sum(ns, 10 * SAMPLE_NS) })
        };
        names.iter().filter(|_| are_sampled).map(measure).collect()
    })
}
