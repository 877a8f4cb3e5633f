//! The lanes, each with its timeline, and one lane as a large chart.

use super::tracks::{chart_of, time_axis};
use crate::ui::figures::{self, Facts};
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::bars::{Bar, Bars};
use crate::ui::widgets::chart::Chart;
use crate::ui::widgets::table::{Rows, Table};
use profmon_model::{Lane, Model};
use profmon_units::{Amount, Cycles, Nanos, Time};
use profmon_update::{Inference, SeriesId};
use ratatui::widgets::Widget;

/// For how long the lane has been stuck, in a tick or between two.
fn stuck_for(id: SeriesId, model: &Model) -> Option<Nanos> {
    model.hung_for(id).or_else(|| model.silent_for(id))
}

fn bars(id: SeriesId, lane: &Lane, count: u16, scene: &Scene) -> Bars {
    let model = scene.model;
    let stuck_since = stuck_for(id, model).map_or(Time::MAX, |ns| model.now_ns - ns);
    let stall_ns = model.shortest_stall(id).unwrap_or(Nanos::MAX);
    let bar = |time: std::ops::Range<Time>| {
        let ns = |cycles| model.clock.ns(cycles).as_f64();
        match lane.stretch(&time, model.clock) {
            _ if time.end > stuck_since => Bar::Hung,
            Some(stretch)
                if stretch.late > 0 || model.clock.ns(stretch.longest_cycles) >= stall_ns =>
            {
                Bar::Late(ns(stretch.longest_cycles))
            }
            Some(stretch) => Bar::Plain(ns(stretch.longest_cycles)),
            None if model.gaps.overlap(&time) => Bar::Gap,
            None => Bar::None,
        }
    };
    let bars = scene.window.columns(count).map(|time| time.map_or(Bar::None, bar));
    Bars::new(bars.collect(), theme::TICKS, scene.window.cursor_column(count))
}

fn late_count(lane: &Lane, scene: &Scene) -> u64 {
    if scene.whole_run {
        return lane.deadlines.late;
    }
    lane.stretch(&scene.window.range(), scene.model.clock).map_or(0, |stretch| stretch.late)
}

/// The rows are in the model's order. Sorting puts stuck lanes first, and then the lanes with the
/// most late ticks.
pub fn table<'a>(scene: &'a Scene) -> Table<'a> {
    let model = scene.model;
    let percentile = |which: fn(_) -> Cycles| {
        move |&(id, _): &(&SeriesId, _)| scene.percentile(*id, which).map(Nanos::as_f64)
    };
    let late = move |&(&id, lane): &(&SeriesId, &Lane)| match late_count(lane, scene) {
        _ if model.hung_for(id).is_some() => ("hung".to_owned(), theme::LATE),
        _ if model.silent_for(id).is_some() => ("silent".to_owned(), theme::LATE),
        0 if lane.deadlines.budget_ns.or(lane.deadlines.period_ns).is_none() => {
            ("–".to_owned(), theme::FAINT)
        }
        0 => ("0".to_owned(), theme::PLAIN),
        count => (Amount(count as f64).to_string(), theme::LATE),
    };
    let has_period = model.lanes.values().any(|lane| lane.deadlines.period_ns.is_some());
    let late_by = |&(id, _): &(&SeriesId, _)| {
        scene.percentile(id.late_by(), |all| all.max).map(Nanos::as_f64)
    };
    Rows::new("Ticks", &model.lanes, |(id, _)| **id)
        .text("", |(id, _)| model.lane_title(**id))
        .text("thread", |(id, _)| model.thread_name(id.thread).to_string())
        .picture(
            |width| time_axis(scene, width),
            |&(&id, lane), area, buffer| {
                let mut bars = bars(id, lane, area.width, scene);
                // A bar of full height stands for the budget, so that one spike does not flatten
                // the others.
                bars.scale.high = lane.deadlines.budget_ns.map_or(bars.scale.high, Nanos::as_f64);
                bars.render(area, buffer);
            },
        )
        .over_time()
        .figure("rate", figures::rate, |(id, _)| model.series.get(id)?.rate(model.now_ns))
        .width(7)
        .if_as_wide_as(70)
        .number("count", figures::amount, |(id, _)| scene.totals(**id).count)
        .width(6)
        .if_as_wide_as(110)
        .figure("budget", figures::time, |(_, lane)| lane.deadlines.budget_ns.map(Nanos::as_f64))
        .if_as_wide_as(if has_period { 90 } else { 80 })
        .figure("p50", figures::time, percentile(|all| all.p50))
        .if_as_wide_as(80)
        .figure("p99", figures::time, percentile(|all| all.p99))
        .if_as_wide_as(60)
        .figure("max", figures::time, percentile(|all| all.max))
        .figure("late by", figures::time, late_by)
        .if_as_wide_as(if has_period { 70 } else { u16::MAX })
        .written("late", 6, late, |&(&id, lane)| {
            Some(stuck_for(id, model).map_or(late_count(lane, scene) as f64, |_| f64::MAX))
        })
        .sorted()
        .opens(|(id, _)| Some(Link::Lane(**id)))
        .or_else(crate::ui::hints::TICKS.of(model))
        .with_strips()
}

pub fn chart(id: SeriesId, lane: &Lane, scene: &Scene) -> Chart {
    let (model, count) = (scene.model, scene.chart_columns());
    let budget = lane.deadlines.budget_ns;
    let mut facts = Facts::default();
    if let Some(time) = scene.under_cursor() {
        let worst = lane.stretch(&time, model.clock).map(|stretch| stretch.worst);
        let worst = worst.map(|it| {
            let word = if it.stall() > it.cycles { " late" } else { "" };
            format!("#{} {}{word}", it.number, model.clock.ns(it.stall()))
        });
        facts = facts.maybe("▲", worst);
    }
    let jitter = model.jitter(id, &scene.time_of_figures());
    let facts = facts
        .styled("running for", model.hung_for(id), theme::LATE)
        .styled("silent for", model.silent_for(id), theme::LATE)
        .maybe("┄ budget", budget)
        .maybe("every", jitter.map(|jitter| jitter.period_ns))
        .maybe("p99 late by", scene.percentile(id.late_by(), |all| all.p99))
        .maybe("jitter", jitter.map(|jitter| jitter.p99_ns))
        .maybe("timed by", lane.deadlines.inferred.map(Inference::word))
        .maybe("short ticks", lane.deadlines.is_sampled.then_some("sampled"));

    let bars = bars(id, lane, count, scene);
    Chart {
        facts,
        limit: budget.map(Nanos::as_f64),
        ..chart_of(model.lane_name(id), bars, figures::time, scene)
    }
}
