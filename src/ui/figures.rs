//! How a track's values are written, and what a track is called.

use super::theme;
use profmon_model::Model;
use profmon_units::{Amount, Bytes, Nanos, Percent, SECOND};
use profmon_update::{Track, Unit};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::fmt::Display;

pub type Format = fn(f64) -> String;

pub fn time(ns: f64) -> String {
    signed(ns, Nanos)
}

pub fn size(bytes: f64) -> String {
    signed(bytes, Bytes)
}

pub fn amount(value: f64) -> String {
    Amount(value).to_string()
}

pub fn rate(per_second: f64) -> String {
    format!("{}/s", Amount(per_second))
}

pub fn load(ns_per_second: f64) -> String {
    Percent(ns_per_second / SECOND.as_f64()).to_string()
}

fn signed<T: Display>(value: f64, unit: fn(u64) -> T) -> String {
    if !value.is_finite() {
        return value.to_string();
    }
    format!("{}{}", if value <= -1.0 { "-" } else { "" }, unit(value.abs() as u64))
}

/// Returns the format for a counter's total or a gauge's value in this unit.
pub fn format_in(unit: Unit) -> Format {
    match unit {
        Unit::Count => amount,
        Unit::Bytes => size,
        Unit::BusyNanos => time,
    }
}

pub fn format_of(track: Track, model: &Model) -> Format {
    match track {
        Track::Heap | Track::RuntimeHeap | Track::Resident | Track::Region(_) => size,
        Track::Cpu => load,
        Track::Allocations => rate,
        Track::Gauge(name) => format_in(model.gauges.get(&name).map_or(Unit::Count, |it| it.unit)),
        Track::Counter(name) => match model.counters.get(&name).map_or(Unit::Count, |it| it.unit) {
            Unit::Count => rate,
            Unit::Bytes => |bytes| size(bytes) + "/s",
            Unit::BusyNanos => load,
        },
    }
}

pub fn name_of(track: Track, model: &Model) -> String {
    match track {
        Track::Heap => "Heap".to_owned(),
        Track::RuntimeHeap => "The runtime's heap".to_owned(),
        Track::Resident => "Resident".to_owned(),
        Track::Cpu => "CPU".to_owned(),
        Track::Allocations => "Allocations".to_owned(),
        Track::Counter(name) | Track::Gauge(name) | Track::Region(name) => {
            model.name(name).to_string()
        }
    }
}

pub fn style_of(track: Track) -> Style {
    match track {
        Track::Heap | Track::RuntimeHeap => theme::HEAP,
        Track::Resident => theme::RESIDENT,
        Track::Cpu | Track::Allocations => theme::RATE,
        Track::Counter(name) | Track::Gauge(name) | Track::Region(name) => theme::hue(name),
    }
}

/// A line of labelled figures. A figure is left out if it is unknown or does not fit.
#[derive(Default)]
pub struct Facts(Vec<[Span<'static>; 2]>);

impl Facts {
    pub fn with(self, label: &str, figure: impl Display) -> Self {
        self.styled(label, Some(figure), theme::STRONG)
    }

    pub fn maybe(self, label: &str, figure: Option<impl Display>) -> Self {
        self.styled(label, figure, theme::STRONG)
    }

    pub fn styled(mut self, label: &str, figure: Option<impl Display>, style: Style) -> Self {
        let label = if label.is_empty() { String::new() } else { format!("{label} ") };
        self.0.extend(figure.map(|it| [label.into(), Span::styled(it.to_string(), style)]));
        self
    }

    /// The line has a space at each end, so that it can be drawn over a border.
    pub fn line(self, width: u16) -> Line<'static> {
        let mut line = Line::default();
        for fact in self.0 {
            let gap = if line.spans.is_empty() { " " } else { "  " };
            if line.width() + gap.len() + fact[0].width() + fact[1].width() < width.into() {
                line.spans.push(gap.into());
                line.spans.extend(fact);
            }
        }
        line.spans.extend((!line.spans.is_empty()).then(|| " ".into()));
        line
    }
}
