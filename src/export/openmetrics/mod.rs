//! Totals and histograms as `OpenMetrics` text. A target's names are only ever values of labels.

mod histograms;

pub use histograms::Histograms;

use crate::report::{HeapReport, MemoryReport};
use anyhow::Result;
use histograms::{BOUNDS, Histogram, bound_ns};
use profmon_model::Model;
use profmon_units::{Nanos, SECOND, Time, WallTime};
use profmon_update::label::Label;
use profmon_update::{GaugeValue, Kind, Merge, SeriesId, Unit};
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::io::Write;

pub(super) fn write(model: &Model, out: &mut dyn Write) -> Result<()> {
    model.require_totals()?;
    let mut page = Exposition::default();
    page.add(model, &mut Histograms::default());
    Ok(write!(out, "{page}")?)
}

/// A name after `profmon_`, and its help.
type Family = (&'static str, &'static str);

const EVIDENCE: Family = ("evidence_available", "1 if the system grants this kind of evidence");

enum MetricValue {
    /// What is added up as a whole number, and how many of it make one of the family's unit.
    Counter(u64, u64),
    Gauge(GaugeValue),
    Histogram(Box<Histogram>),
}

/// Each family's values by their labels. Threads that share a name are added up.
#[derive(Default)]
pub struct Exposition(BTreeMap<Family, BTreeMap<String, MetricValue>>);

fn label(key: &str, value: &Label) -> String {
    format!(",{key}=\"{}\"", value.to_string().replace('\\', r"\\").replace('"', "\\\""))
}

fn seconds(ns: Nanos) -> f64 {
    ns.as_f64() / SECOND.as_f64()
}

impl Exposition {
    pub fn add_incidents(&mut self, process: &Label, trigger: &str, cause: &Label, count: u64) {
        let labels =
            format!("trigger=\"{trigger}\"{}{}", label("cause", cause), label("process", process));
        let values = self.0.entry(("incidents", "Incidents since the watch began")).or_default();
        values.insert(labels, MetricValue::Counter(count, 1));
    }

    /// Whether the kernel tells a watch of every start and exit.
    pub fn add_process_events(&mut self, is_available: bool) {
        let value = MetricValue::Gauge(GaugeValue::Integer(is_available.into()));
        self.0.entry(EVIDENCE).or_default().insert("kind=\"process_events\"".to_owned(), value);
    }

    /// `histograms` belongs to this model, and is kept from one exposition to the next.
    pub fn add(&mut self, model: &Model, histograms: &mut Histograms) {
        let process =
            format!("pid=\"{}\"{}", model.process.pid, label("process", &model.process.name));
        let mut metrics = ProcessMetrics { page: self, model, process };
        metrics.add_process();
        metrics.add_blind_spots();
        metrics.add_metrics();
        metrics.add_lanes();
        histograms.catch_up(model);
        metrics.add_durations(histograms);
    }
}

struct ProcessMetrics<'a> {
    page: &'a mut Exposition,
    model: &'a Model,
    process: String,
}

impl ProcessMetrics<'_> {
    fn add(&mut self, family: Family, labels: &str, value: MetricValue) {
        let (values, labels) =
            (self.page.0.entry(family).or_default(), self.process.clone() + labels);
        match (values.get_mut(&labels), value) {
            (Some(MetricValue::Counter(sum, _)), MetricValue::Counter(more, _)) => {
                *sum = sum.saturating_add(more);
            }
            (Some(MetricValue::Histogram(sum)), MetricValue::Histogram(more)) => sum.merge(&more),
            (_, value) => _ = values.insert(labels, value),
        }
    }

    fn count(&mut self, family: Family, labels: &str, count: Option<u64>) {
        if let Some(count) = count {
            self.add(family, labels, MetricValue::Counter(count, 1));
        }
    }

    fn level(&mut self, family: Family, labels: &str, level: Option<u64>) {
        if let Some(level) = level {
            let level = GaugeValue::Integer(level.try_into().unwrap_or(i64::MAX));
            self.add(family, labels, MetricValue::Gauge(level));
        }
    }

    fn labels(&self, id: SeriesId) -> String {
        let name = label("name", &self.model.name(id.name));
        if id.is_of_lane() {
            return name + &label("thread", &self.model.thread_name(id.thread));
        }
        name
    }

    fn add_process(&mut self) {
        let (model, memory) = (self.model, MemoryReport::of(self.model));
        self.level(("up", "1 while the process runs"), "", Some(model.is_running().into()));
        let family = ("stopped", "1 while a signal, a debugger or a freezer stops the process");
        self.level(family, "", Some(model.stop().is_some().into()));
        let started =
            GaugeValue::Float(seconds(model.clock.wall_time(Time::ZERO) - WallTime::EPOCH));
        self.add(
            ("start_time_seconds", "When the process started"),
            "",
            MetricValue::Gauge(started),
        );
        if let Some(ns) = model.cpu_ns() {
            self.add(("cpu_seconds", "CPU time"), "", MetricValue::Counter(ns.0, SECOND.0));
        }
        self.level(("virtual_bytes", "Virtual memory"), "", memory.virtual_bytes);
        self.level(("resident_bytes", "Resident memory"), "", memory.resident_bytes);
        self.level(("resident_peak_bytes", "Most resident memory"), "", memory.resident_peak_bytes);
        if let Some(heap) = HeapReport::of(model) {
            self.level(("heap_live_bytes", "Heap in use"), "", heap.live_bytes);
            self.level(("heap_peak_bytes", "Most heap in use"), "", heap.peak_bytes);
            self.count(("heap_allocations", "Allocations"), "", heap.allocations);
            self.count(("heap_frees", "Frees"), "", heap.frees);
            self.count(("heap_allocated_bytes", "Bytes allocated"), "", heap.allocated_bytes);
        }
        for (name, bytes) in model.tracks.regions() {
            let family = ("region_peak_bytes", "Most use of a memory region");
            self.level(family, &label("name", &model.name(name)), Some(bytes));
        }
        let unread_ns: Nanos = model.gaps.all().iter().map(|gap| gap.end - gap.start).sum();
        let family = ("gap_seconds", "Time in which nobody was reading");
        if unread_ns > Nanos::ZERO {
            self.add(family, "", MetricValue::Counter(unread_ns.0, SECOND.0));
        }
        for (kind, count) in &model.lost {
            let labels = format!(",kind={}", serde_json::json!(kind));
            self.count(("dropped", "What was lost, by kind"), &labels, Some(*count));
        }
    }

    fn add_blind_spots(&mut self) {
        let Model { observed, process, .. } = self.model;
        for evidence in &observed.evidence {
            let labels = format!(",kind={}", serde_json::json!(evidence.kind));
            self.level(EVIDENCE, &labels, Some(evidence.remedy.is_none().into()));
        }
        let family =
            ("notes", "Notes about what is not seen or not timed; the report has their text");
        let count = observed.notes.len() + observed.untimed.len() + process.notes.len();
        self.level(family, "", Some(count as u64));
    }

    fn add_metrics(&mut self) {
        let model = self.model;
        for (name, counter) in &model.counters {
            let (family, per_unit) = match counter.unit {
                Unit::Count => (("counter", "The program's counters"), 1),
                Unit::Bytes => (("counter_bytes", "The program's counters of bytes"), 1),
                Unit::BusyNanos => {
                    (("counter_seconds", "The program's counters of busy time"), SECOND.0)
                }
            };
            let value = MetricValue::Counter(model.counted(*name).unwrap_or(0), per_unit);
            self.add(family, &label("name", &model.name(*name)), value);
        }
        for (name, gauge) in &model.gauges {
            let (family, value) = match gauge.unit {
                Unit::Count => (("gauge", "The program's gauges"), gauge.value),
                Unit::Bytes => (("gauge_bytes", "The program's gauges of bytes"), gauge.value),
                Unit::BusyNanos => (
                    ("gauge_seconds", "The program's gauges of busy time"),
                    GaugeValue::Float(gauge.value.as_f64() / SECOND.as_f64()),
                ),
            };
            self.add(family, &label("name", &model.name(*name)), MetricValue::Gauge(value));
        }
    }

    fn add_lanes(&mut self) {
        for (id, lane) in &self.model.lanes {
            let (labels, deadlines) = (self.labels(*id), lane.deadlines);
            self.count(
                ("tick_late", "Ticks over budget or started late"),
                &labels,
                Some(deadlines.late),
            );
            let missed = deadlines.period_ns.map(|_| deadlines.missed_periods);
            self.count(("tick_missed_periods", "Periods without a tick"), &labels, missed);
            if let Some(ns) = deadlines.budget_ns {
                let budget = MetricValue::Gauge(GaugeValue::Float(seconds(ns)));
                self.add(("tick_budget_seconds", "A tick's budget"), &labels, budget);
            }
        }
    }

    fn add_durations(&mut self, histograms: &Histograms) {
        for (id, histogram) in histograms.iter() {
            let labels = self.labels(id);
            let family = match id.kind {
                Kind::Tick => ("tick_duration_seconds", "Durations of ticks"),
                Kind::LateBy => {
                    ("tick_late_by_seconds", "How long after they were due ticks started")
                }
                Kind::Scope => ("scope_duration_seconds", "Durations of scopes"),
                _ => ("interval_duration_seconds", "Durations of intervals"),
            };
            self.add(family, &labels, MetricValue::Histogram(Box::new(histogram.clone())));
            let series = self.model.series.get(&id).filter(|_| id.kind == Kind::Interval);
            let elements = series.map(|series| series.whole.totals.elements);
            self.count(("interval_elements", "Elements of intervals"), &labels, elements);
        }
    }
}

impl Display for Exposition {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for ((name, help), values) in &self.0 {
            let kind = match values.values().next() {
                Some(MetricValue::Counter(..)) => "counter",
                Some(MetricValue::Histogram(_)) => "histogram",
                _ => "gauge",
            };
            writeln!(out, "# TYPE profmon_{name} {kind}\n# HELP profmon_{name} {help}.")?;
            values.iter().try_for_each(|(labels, value)| value.write(name, labels, out))?;
        }
        writeln!(out, "# EOF")
    }
}

impl MetricValue {
    fn write(&self, name: &str, labels: &str, out: &mut Formatter<'_>) -> fmt::Result {
        let mut line = |suffix: &str, more: &str, value: &dyn Display| {
            writeln!(out, "profmon_{name}{suffix}{{{labels}{more}}} {value}")
        };
        match self {
            Self::Counter(count, 1) => line("_total", "", count),
            Self::Counter(count, per_unit) => {
                line("_total", "", &(*count as f64 / *per_unit as f64))
            }
            Self::Gauge(GaugeValue::Integer(value)) => line("", "", value),
            Self::Gauge(GaugeValue::Float(f64::INFINITY)) => line("", "", &"+Inf"),
            Self::Gauge(GaugeValue::Float(f64::NEG_INFINITY)) => line("", "", &"-Inf"),
            Self::Gauge(GaugeValue::Float(value)) => line("", "", &format!("{value:?}")),
            Self::Histogram(histogram) => {
                let mut so_far = 0_u64;
                for (bucket, count) in histogram.counts.iter().enumerate() {
                    so_far = so_far.saturating_add(*count);
                    let bound = match bucket {
                        BOUNDS => "+Inf".to_owned(),
                        _ => canonical(seconds(bound_ns(bucket))),
                    };
                    line("_bucket", &format!(",le=\"{bound}\""), &so_far)?;
                }
                line("_count", "", &so_far)?;
                line("_sum", "", &seconds(histogram.sum_ns))
            }
        }
    }
}

/// As Go writes it, which is how Prometheus stores a bound: `1.5e-07`, `0.0001`, `2.0`.
fn canonical(bound: f64) -> String {
    format!("{bound:?}").replace("e-", "e-0")
}
