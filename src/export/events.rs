//! A target as a stream of events, each once. Those of one lane or one track are in order.

use super::nested::{Nesting, can_nest};
use crate::target::{Target, TimeRange};
use anyhow::Result;
use profmon_model::Model;
use profmon_units::Time;
use profmon_update::label::Label;
use profmon_update::{GaugeValue, LoneScope, Mark, SeriesId, Tick, Track, Update};
use serde_json::Number;
use std::collections::BTreeMap;
use std::ops::Range;

pub enum Event<'a> {
    Tick(SeriesId, &'a Tick, &'a Nesting),
    LoneScope(&'a LoneScope),
    Mark(&'a Mark),
    /// The value holds until the track's next. That of a counter is its total, not its rate.
    Value {
        track: Track,
        at_ns: Time,
        value: Number,
    },
    /// A time at which nobody was reading, or at which the process was stopped or paused. These come last.
    Pause {
        kind: &'static str,
        name: &'static str,
        time: Range<Time>,
    },
}

/// A track's kind and its name.
pub fn describe(track: Track, model: &Model) -> (&'static str, Label) {
    match track {
        Track::Heap => ("memory", "heap bytes".into()),
        Track::Resident => ("memory", "resident bytes".into()),
        Track::RuntimeHeap => ("memory", "bytes of the runtime's heap".into()),
        Track::Allocations => ("memory", "allocations per second".into()),
        Track::Cpu => ("cpu", "CPU percent".into()),
        Track::Counter(name) => ("counter", model.name(name)),
        Track::Gauge(name) => ("gauge", model.name(name)),
        Track::Region(name) => ("region", model.name(name)),
    }
}

/// Returns the model of the range.
pub fn each(
    target: Target,
    time_range: &TimeRange,
    mut visit: impl FnMut(&Model, Event<'_>) -> Result<()>,
) -> Result<Model> {
    let mut latest: BTreeMap<Track, Number> = BTreeMap::new();
    let mut nesting = Nesting::default();
    // A tick that may hold other ticks waits for one update, since those can be read after it.
    let mut waiting: Vec<(SeriesId, Tick)> = Vec::new();
    let model = target.walk(time_range, |model, update| {
        let (nestable, plain): (Vec<_>, Vec<_>) =
            update.ticks.iter().partition(|(lane, _)| can_nest(**lane, model));
        for (lane, ticks) in &nestable {
            nesting.add(**lane, &ticks.0, model);
        }
        for (lane, tick) in waiting.drain(..) {
            visit(model, Event::Tick(lane, &tick, &nesting))?;
        }
        for (lane, ticks) in nestable {
            waiting.extend(ticks.0.iter().map(|tick| (*lane, tick.clone())));
        }
        for (lane, ticks) in plain {
            ticks.0.iter().try_for_each(|tick| visit(model, Event::Tick(*lane, tick, &nesting)))?;
        }
        update.lone_scopes.iter().try_for_each(|scope| visit(model, Event::LoneScope(scope)))?;
        update.marks.iter().try_for_each(|mark| visit(model, Event::Mark(mark)))?;
        for (track, at_ns, value) in history(update).chain(readings(model)) {
            if let Some(value) = value.filter(|value| latest.get(&track) != Some(value)) {
                latest.insert(track, value.clone());
                visit(model, Event::Value { track, at_ns, value })?;
            }
        }
        Ok(())
    })?;
    for (lane, tick) in &waiting {
        visit(&model, Event::Tick(*lane, tick, &nesting))?;
    }
    for gap in model.gaps.all() {
        visit(&model, Event::Pause { kind: "gap", name: "nobody was reading", time: gap.clone() })?;
    }
    for stop in &model.stops {
        visit(
            &model,
            Event::Pause { kind: "stop", name: "stopped", time: stop.start_ns..stop.end_ns },
        )?;
    }
    for pause in &model.pauses {
        let time = pause.start_ns..pause.end_ns;
        visit(&model, Event::Pause { kind: "gc", name: "garbage collection", time })?;
    }
    Ok(model)
}

/// Without a value where it is not finite.
type Point = (Track, Time, Option<Number>);

fn level(track: Track, at_ns: Time, level: f64) -> Point {
    let value = match track {
        Track::Gauge(_) => Number::from_f64(level),
        Track::Cpu => Number::from_f64((level / 1e6).round() / 10.0),
        _ => Some((level as u64).into()),
    };
    (track, at_ns, value)
}

fn history(update: &Update) -> impl Iterator<Item = Point> {
    // The past of a counter is rates, and that of a region is in its points.
    let past = update.past.iter().flat_map(|past| &past.tracks);
    let past = past.filter(|(track, _)| !matches!(track, Track::Counter(_) | Track::Region(_)));
    let entries =
        past.chain([(&Track::Heap, &update.heap_history)]).flat_map(|(track, entries)| {
            entries.iter().map(|entry| level(*track, entry.start_ns, entry.value.high))
        });
    let points = update.region_points.iter();
    entries.chain(points.map(|it| (Track::Region(it.name), it.at_ns, Some(it.bytes.into()))))
}

fn readings(model: &Model) -> impl Iterator<Item = Point> {
    let at_ns = model.now_ns.max(model.part.as_ref().map_or(Time::ZERO, |part| part.from_ns));
    let system = [Track::Resident, Track::RuntimeHeap, Track::Cpu, Track::Allocations].into_iter();
    let system = system.filter_map(move |track| {
        // After a gap, the latest rate is from before the gap.
        let latest = model.tracks.entries(track).last().filter(|it| it.end_ns >= model.now_ns)?;
        Some(level(track, at_ns, latest.value.high))
    });
    let counters = model.counters.iter();
    let counters =
        counters.map(move |(name, it)| (Track::Counter(*name), at_ns, Some(it.total.into())));
    let gauges = model.gauges.iter().map(move |(name, gauge)| match gauge.value {
        GaugeValue::Integer(value) => (Track::Gauge(*name), at_ns, Some(value.into())),
        GaugeValue::Float(value) => level(Track::Gauge(*name), at_ns, value),
    });
    system.chain(counters).chain(gauges).filter(|_| model.has_totals())
}
