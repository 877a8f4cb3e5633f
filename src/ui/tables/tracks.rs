//! Figures over time: as a large chart, as sparklines, and the table of counters.

use crate::ui::figures::{self, Facts};
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::axis::Axis;
use crate::ui::widgets::bars::{Bar, Bars};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{chart::Chart, trace::Trace};
use profmon_units::{Amount, Bytes, Grouped, counted, or_dash};
use profmon_update::{Gauge, GaugeValue, Track, Unit};
use ratatui::widgets::Widget;

fn highs(track: Track, count: u16, scene: &Scene) -> impl Iterator<Item = Option<f64>> {
    let high = move |time| Some(scene.model.tracks.level(track, &time?)?.high);
    scene.window.columns(count).map(high)
}

fn bars(track: Track, count: u16, scene: &Scene) -> Bars {
    let bar = |time| match scene.model.tracks.level(track, &time) {
        Some(level) => Bar::Plain(level.high),
        None if scene.model.gaps.overlap(&time) => Bar::Gap,
        None => Bar::None,
    };
    let bars = scene.window.columns(count).map(|time| time.map_or(Bar::None, bar));
    Bars::new(bars.collect(), figures::style_of(track), scene.window.cursor_column(count))
}

pub fn time_axis(scene: &Scene, width: u16) -> Axis {
    Axis::of_time(&scene.window, scene.model.clock, scene.ends_now, width)
}

/// The value under the cursor, or else the present one.
pub fn reading(track: Track, scene: &Scene) -> Option<f64> {
    let model = scene.model;
    match (scene.under_cursor(), track) {
        (Some(time), _) => Some(model.tracks.level(track, &time)?.high),
        (None, Track::Heap) => Some(model.heap.as_ref()?.live_bytes as f64),
        (None, Track::Resident) => Some(model.system.resident_bytes? as f64),
        (None, Track::RuntimeHeap) => Some(model.system.runtime_heap_bytes? as f64),
        (None, Track::Gauge(name)) => Some(model.gauges.get(&name)?.value.as_f64()),
        (None, Track::Region(_)) => Some(model.tracks.entries(track).last()?.value.high),
        (None, _) => model.tracks.recent(track, model.now_ns),
    }
}

pub fn written(track: Track, scene: &Scene) -> Option<String> {
    reading(track, scene).map(figures::format_of(track, scene.model))
}

/// Makes a chart as wide as the screen, which also shows the marks in the window.
pub fn chart_of(title: String, bars: Bars, format: figures::Format, scene: &Scene) -> Chart {
    let count = scene.chart_columns();
    let marks = scene.model.marks.iter().filter_map(|it| scene.window.column_of(it.at_ns, count));
    let (axis, marks) = (time_axis(scene, count), marks.collect());
    Chart { title, facts: Facts::default(), bars, trace: None, limit: None, format, axis, marks }
}

pub fn chart(track: Track, scene: &Scene) -> Chart {
    let (title, format) =
        (figures::name_of(track, scene.model), figures::format_of(track, scene.model));
    let mut chart = chart_of(title, bars(track, scene.chart_columns(), scene), format, scene);
    if track == Track::Cpu {
        // A process that is all but idle must not look busy.
        chart.bars.scale.high = chart.bars.scale.high.max(profmon_units::SECOND.as_f64() / 10.0);
    }
    Chart { facts: Facts::default().maybe("", written(track, scene)), ..chart }
}

/// The heap that a runtime manages. Its pauses are the marks.
fn runtime_chart(scene: &Scene) -> Chart {
    let (mut chart, count) = (chart(Track::RuntimeHeap, scene), scene.chart_columns());
    let collections = scene.model.collections_in(&scene.window.range()).into_iter();
    let shown = collections.filter_map(|(at, ns)| Some((scene.window.column_of(at, count)?, ns)));
    let (columns, durations): (Vec<_>, Vec<_>) = shown.unzip();
    let pauses = durations
        .iter()
        .max()
        .map(|ns| format!("◆ {}, up to {ns}", counted(columns.len() as u64, "pause")));
    let resident = written(Track::Resident, scene).map(|it| format!("⠒⠒ resident {it}"));
    chart.marks.extend(columns);
    let facts =
        chart.facts.styled("", pauses, theme::WARNING).styled("", resident, theme::RESIDENT);
    let trace =
        Trace { values: highs(Track::Resident, count, scene).collect(), style: theme::RESIDENT };
    Chart { facts, trace: Some(trace), ..chart }
}

/// The live heap, or resident memory where no heap is counted.
pub fn memory_chart(with_resident: bool, scene: &Scene) -> Chart {
    let model = scene.model;
    if model.system.runtime_heap_bytes.is_some() {
        return runtime_chart(scene);
    }
    let Some(heap) = &model.heap else {
        let chart = chart(Track::Resident, scene);
        let peak = model.system.resident_peak_bytes.map(Bytes);
        return Chart { facts: chart.facts.maybe("peak", peak), ..chart };
    };
    let growth = scene.heap_growth().map(|it| format!("↗ {}/min", Bytes((it * 60.0) as u64)));
    let resident = written(Track::Resident, scene).filter(|_| with_resident);
    let allocations = reading(Track::Allocations, scene).filter(|_| !with_resident);
    let facts = Facts::default()
        .maybe("live", written(Track::Heap, scene))
        .with("peak", Bytes(heap.peak_bytes))
        .maybe("", growth)
        .styled("", resident.map(|it| format!("⠒⠒ resident {it}")), theme::RESIDENT)
        .maybe("", allocations.map(|it| format!("{} allocs/s", Amount(it))));
    let trace = with_resident.then(|| Trace {
        values: highs(Track::Resident, scene.chart_columns(), scene).collect(),

        style: theme::RESIDENT,
    });
    Chart { facts, trace, ..chart(Track::Heap, scene) }
}

/// Whether `memory_chart` would show only a resident size that hardly changes.
pub fn is_memory_flat(scene: &Scene) -> bool {
    let model = scene.model;
    let level = model.tracks.level(Track::Resident, &scene.window.range());
    model.heap.is_none()
        && model.system.runtime_heap_bytes.is_none()
        && level.is_some_and(|it| it.low >= it.high * 0.9)
}

/// Makes a row with a name and a sparkline for each track. Enter opens the track's large chart.
pub fn rows<'a>(
    title: &str,
    tracks: impl IntoIterator<Item = Track>,
    scene: &'a Scene,
) -> Rows<'a, Track> {
    Rows::new(title, tracks, |track| format!("{track:?}"))
        .text("", |&track| figures::name_of(track, scene.model))
        .picture(
            |width| time_axis(scene, width),
            |&track, area, buffer| bars(track, area.width, scene).render(area, buffer),
        )
        .over_time()
        .opens(|&track| Some(Link::Track(track)))
}

pub fn highest(track: Track, scene: &Scene) -> Option<f64> {
    Some(scene.model.tracks.level(track, &scene.time_of_figures())?.high)
}

/// Returns a counter's total or a gauge's value. A whole number without a unit keeps all its
/// digits.
pub fn exact(track: Track, scene: &Scene) -> Option<(String, f64)> {
    let (unit, value, digits) = match track {
        Track::Counter(name) => {
            let counter = scene.model.counters.get(&name)?;
            (counter.unit, counter.total as f64, Some(Grouped(counter.total).to_string()))
        }
        Track::Gauge(name) => match *scene.model.gauges.get(&name)? {
            Gauge { unit, value: GaugeValue::Integer(value) } => {
                (unit, value as f64, Some(Grouped(value).to_string()))
            }
            Gauge { unit, value } => (unit, value.as_f64(), None),
        },
        _ => return None,
    };
    let digits = digits.filter(|_| unit == Unit::Count);
    Some((digits.unwrap_or_else(|| figures::format_in(unit)(value)), value))
}

pub fn counters<'a>(scene: &'a Scene) -> Table<'a> {
    let counters = scene.model.counters.keys().map(|&name| Track::Counter(name));
    let gauges = scene.model.gauges.keys().map(|&name| Track::Gauge(name));
    let plain = |text: Option<String>| (or_dash(text), theme::PLAIN);
    let total = |track| exact(track, scene).filter(|_| matches!(track, Track::Counter(_)));
    let widest = scene.model.counters.values().map(|counter| counter.total).max().unwrap_or(0);
    // A process that has ended has no rates any more, so its totals take their place.
    let is_at_the_end = !scene.model.is_running() && scene.window.cursor_ns.is_none();
    let shown = move |track| match total(track).filter(|_| is_at_the_end) {
        Some(total) => Some(total),
        None => written(track, scene).zip(reading(track, scene)),
    };
    let total_width = Grouped(widest).to_string().len().max(9) as u16;
    let (title, width) = match scene.window.cursor_ns {
        Some(_) => ("cursor", 10),
        None if is_at_the_end => ("final", total_width.max(10)),
        None => ("value", 10),
    };
    rows("Counters", counters.chain(gauges), scene)
        .written(
            title,
            width,
            move |&track| plain(shown(track).map(|it| it.0)),
            move |&track| shown(track).map(|it| it.1),
        )
        .written(
            "highest",
            10,
            move |&track| plain(highest(track, scene).map(figures::format_of(track, scene.model))),
            |&track| highest(track, scene),
        )
        .if_as_wide_as(76)
        .written(
            "total",
            total_width,
            move |&track| plain(total(track).map(|total| total.0)),
            move |&track| total(track).map(|total| total.1),
        )
        .if_as_wide_as(if is_at_the_end { u16::MAX } else { 64 })
        .or_else(crate::ui::hints::COUNTERS.of(scene.model))
}
