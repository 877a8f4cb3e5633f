//! A recorder for the `metrics` crate.

use crate::{Name, Unit, counter, gauge, live};
use metrics::{CounterFn, GaugeFn, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

/// This matches the probe's limit on run-time names. Further keys are not cached, so they take no
/// memory but are slower to look up.
const REMEMBERED_KEYS: usize = 4096;

/// Starts the probe, and gives a recorder that shows the `metrics` crate's figures in profmon.
///
/// Counters and gauges keep their names, with any labels as in `requests{method=GET}`. A histogram
/// of times becomes an interval. It is one if it was described with a unit of time, or its name
/// ends in one, as `latency_seconds` and `latency_ms` do. Any other histogram gives a gauge with its
/// latest value, a gauge `NAME.sum` and a counter `NAME.count`.
///
/// ```
/// metrics::set_global_recorder(profmon_probe::metrics_recorder()).expect("the only recorder");
/// ```
pub fn metrics_recorder() -> impl Recorder + Send + Sync + 'static {
    let _ = crate::start();
    Metrics::default()
}

#[derive(Default)]
struct Metrics {
    units: RwLock<HashMap<KeyName, metrics::Unit>>,
    counters: Handles<Counter>,
    gauges: Handles<Gauge>,
    histograms: Handles<Histogram>,
}

/// A cache of handles, which is needed because the macros of `metrics` register their key at every
/// use.
type Handles<T> = RwLock<HashMap<Key, Arc<T>>>;

impl Metrics {
    fn describe(&self, name: &KeyName, unit: Option<metrics::Unit>) {
        if let Some(unit) = unit {
            let mut units = self.units.write().unwrap_or_else(PoisonError::into_inner);
            units.insert(name.to_retained(), unit);
        }
    }

    fn handle<T>(
        &self,
        handles: &Handles<T>,
        key: &Key,
        new: impl FnOnce(Option<metrics::Unit>) -> T,
    ) -> Option<Arc<T>> {
        if !live::recording() {
            return None;
        }
        if let Some(known) = handles.read().ok()?.get(key) {
            return Some(Arc::clone(known));
        }
        let described = self.units.read().ok()?.get(key.name()).copied();
        let handle = Arc::new(new(described.or_else(|| unit_in_name(key.name()))));
        let mut handles = handles.write().ok()?;
        if handles.len() >= REMEMBERED_KEYS {
            return Some(handle);
        }
        Some(Arc::clone(handles.entry(key.to_retained()).or_insert(handle)))
    }
}

impl Recorder for Metrics {
    fn describe_counter(&self, name: KeyName, unit: Option<metrics::Unit>, _: SharedString) {
        self.describe(&name, unit);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<metrics::Unit>, _: SharedString) {
        self.describe(&name, unit);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<metrics::Unit>, _: SharedString) {
        self.describe(&name, unit);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> metrics::Counter {
        let new = |unit| Counter {
            counter: counter!(name(key, ""), unit = shown_as(unit)),
            total: AtomicU64::new(0),
        };
        self.handle(&self.counters, key, new).map_or_else(metrics::Counter::noop, Into::into)
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> metrics::Gauge {
        let new = |unit| Gauge(gauge!(name(key, ""), unit = shown_as(unit)));
        self.handle(&self.gauges, key, new).map_or_else(metrics::Gauge::noop, Into::into)
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> metrics::Histogram {
        let new = |unit: Option<_>| match unit.and_then(nanoseconds_in) {
            Some(ns_per_unit) => Histogram::Times { name: name(key, ""), ns_per_unit },
            None => Histogram::Values {
                latest: gauge!(name(key, ""), unit = shown_as(unit)),
                sum: gauge!(name(key, ".sum"), unit = shown_as(unit)),
                count: counter!(name(key, ".count")),
            },
        };
        self.handle(&self.histograms, key, new).map_or_else(metrics::Histogram::noop, Into::into)
    }
}

fn name(key: &Key, suffix: &str) -> Name {
    let mut labels: Vec<_> =
        key.labels().map(|label| format!("{}={}", label.key(), label.value())).collect();
    labels.sort();
    let labels =
        if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
    Name::new(&format!("{}{suffix}{labels}", key.name()))
}

fn unit_in_name(name: &str) -> Option<metrics::Unit> {
    match name.trim_end_matches("_total").rsplit(['_', '.']).next()? {
        "seconds" | "secs" => Some(metrics::Unit::Seconds),
        "milliseconds" | "millis" | "ms" => Some(metrics::Unit::Milliseconds),
        "microseconds" | "micros" | "us" => Some(metrics::Unit::Microseconds),
        "nanoseconds" | "nanos" | "ns" => Some(metrics::Unit::Nanoseconds),
        "bytes" => Some(metrics::Unit::Bytes),
        _ => None,
    }
}

fn nanoseconds_in(unit: metrics::Unit) -> Option<f64> {
    match unit {
        metrics::Unit::Seconds => Some(1e9),
        metrics::Unit::Milliseconds => Some(1e6),
        metrics::Unit::Microseconds => Some(1e3),
        metrics::Unit::Nanoseconds => Some(1.0),
        _ => None,
    }
}

fn shown_as(unit: Option<metrics::Unit>) -> Unit {
    if unit == Some(metrics::Unit::Bytes) { Unit::Bytes } else { Unit::Count }
}

struct Counter {
    counter: crate::Counter,
    /// `absolute` needs the total so far, because the probe can only add. Relaxed: it guards no
    /// other data.
    total: AtomicU64,
}

impl CounterFn for Counter {
    fn increment(&self, amount: u64) {
        self.total.fetch_add(amount, Relaxed);
        self.counter.add(amount);
    }

    fn absolute(&self, total: u64) {
        self.counter.add(total.saturating_sub(self.total.fetch_max(total, Relaxed)));
    }
}

struct Gauge(crate::Gauge);

impl GaugeFn for Gauge {
    fn increment(&self, amount: f64) {
        self.0.add(amount);
    }

    fn decrement(&self, amount: f64) {
        self.0.sub(amount);
    }

    fn set(&self, value: f64) {
        self.0.set(value);
    }
}

enum Histogram {
    Times { name: Name, ns_per_unit: f64 },
    Values { latest: crate::Gauge, sum: crate::Gauge, count: crate::Counter },
}

impl HistogramFn for Histogram {
    fn record(&self, value: f64) {
        match *self {
            Self::Times { name, ns_per_unit } => {
                live::add_interval(name, (value * ns_per_unit).round() as u64);
            }
            Self::Values { latest, sum, count } => {
                latest.set(value);
                sum.add(value);
                count.add(1);
            }
        }
    }
}
