//! Scopes, intervals and ticks, each with the shape of its histogram.

use crate::ui::figures;
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::axis::{Axis, round};
use crate::ui::widgets::bars::{Bar, Bars};
use crate::ui::widgets::table::{Rows, Table};
use profmon_model::{Model, Percentiles};
use profmon_units::{Cycles, Nanos};
use profmon_update::{Kind, SeriesId};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

/// The range of a logarithmic time axis. It begins and ends at a power of ten of nanoseconds.
#[derive(Clone, Copy)]
struct Decades {
    first: u32,
    count: u32,
}

impl Decades {
    fn holding(ids: &[SeriesId], model: &Model) -> Self {
        let totals =
            || ids.iter().map(|id| model.series[id].whole.totals).filter(|it| it.count > 0);
        let decade =
            |cycles: Option<Cycles>| model.clock.ns(cycles.unwrap_or_default()).0.max(1).ilog10();
        let first = decade(totals().map(|totals| totals.min).min());
        Self {
            first,
            count: decade(totals().map(|totals| totals.max).max()).saturating_sub(first) + 1,
        }
    }

    fn place(self, ns: Nanos) -> f64 {
        (ns.as_f64().max(1.0).log10() - f64::from(self.first)) / f64::from(self.count)
    }

    fn axis(self, width: u16) -> Axis {
        let stride = (self.count * 7).div_ceil(width.max(1).into()) as usize;
        let decades = (self.first..=self.first + self.count).step_by(stride);
        let powers = decades.filter_map(|decade| 10_u64.checked_pow(decade));
        Axis(powers.map(Nanos).map(|ns| (self.place(ns), round(ns))).collect())
    }

    /// The bars' heights are logarithmic too, so that a few slow calls are still visible.
    fn bars(self, id: SeriesId, width: u16, scene: &Scene) -> Bars {
        let mut counts = vec![0.0_f64; width.into()];
        for (low, high, count) in scene.slice(id).buckets.ranges() {
            let x = self.place(scene.model.clock.ns(low.midpoint(high))) * f64::from(width);
            if let Some(column) = counts.get_mut((x as usize).min(usize::from(width.max(1)) - 1)) {
                *column += count as f64;
            }
        }
        let bars = counts.into_iter().map(|count| Bar::Plain(count.ln_1p()));
        Bars::new(bars.collect(), theme::hue(id.name), None)
    }
}

pub fn name(id: SeriesId, model: &Model) -> Line<'static> {
    let kind = match id.kind {
        Kind::Tick => format!(" tick on {}", model.thread_name(id.thread)),
        Kind::LateBy => format!(" late by, on {}", model.thread_name(id.thread)),
        Kind::Interval if model.traffic_of(id.name).is_some() => " request".to_owned(),
        Kind::Interval => " interval".to_owned(),
        // An async span is an interval, and each of its polls is a scope.
        Kind::Scope if model.series.contains_key(&SeriesId { kind: Kind::Interval, ..id }) => {
            " polls".to_owned()
        }
        Kind::Scope | Kind::PerElement => String::new(),
    };
    Line::from(vec![model.name(id.name).to_string().into(), Span::styled(kind, theme::FAINT)])
}

pub fn table<'a>(kinds: &[Kind], scene: &'a Scene) -> Table<'a> {
    let model = scene.model;
    let ids: Vec<SeriesId> =
        model.series.keys().filter(|id| kinds.contains(&id.kind)).copied().collect();
    let decades = Decades::holding(&ids, model);
    let percentile = |which: fn(Percentiles) -> Cycles| {
        move |id: &SeriesId| scene.percentile(*id, which).map(Nanos::as_f64)
    };
    let of_scopes =
        |id: &SeriesId, figure: u64| (id.kind != Kind::Interval).then_some(figure as f64);
    Rows::new("Durations", ids, |id| *id)
        .text("", |id| name(*id, model))
        .picture(
            move |width| decades.axis(width),
            move |id, area, buffer| decades.bars(*id, area.width, scene).render(area, buffer),
        )
        .number("calls", figures::amount, |id| scene.totals(*id).count)
        .width(6)
        .if_as_wide_as(76)
        .figure("rate", figures::rate, |id| model.series[id].rate(model.now_ns))
        .if_as_wide_as(136)
        .figure("p50", figures::time, percentile(|all| all.p50))
        .if_as_wide_as(56)
        .figure("p99", figures::time, percentile(|all| all.p99))
        .figure("max", figures::time, percentile(|all| all.max))
        .if_as_wide_as(90)
        .duration("total", |id| model.clock.ns(scene.totals(*id).cycles))
        .sorted()
        .if_as_wide_as(68)
        .figure("self", figures::time, move |id| {
            of_scopes(id, model.clock.ns(scene.totals(*id).own_cycles).0)
        })
        .if_as_wide_as(116)
        .figure("allocated", figures::size, move |id| {
            of_scopes(id, scene.totals(*id).allocated_bytes).filter(|_| model.has_heap_in_scopes())
        })
        .if_as_wide_as(150)
        .opens(|id| Some(Link::Histogram(*id)))
        .or_else(crate::ui::hints::SCOPES.of(model))
}
