//! A timeline for each lane, and the selected lane in full: its late, usual and worst ticks.

use super::screen::Screen;
use crate::ui::keys::{self, Binding};
use crate::ui::link::Link;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{lanes, marks};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{axis::Axis, bars, list::List, tiles};
use crate::ui::{figures, theme};
use profmon_model::{Cause, Lane, Model};
use profmon_units::Nanos;
use profmon_update::{SeriesId, Tick};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::widgets::Widget;

pub struct TicksView;

pub fn selected_lane<'a>(lanes: &List, scene: &Scene<'a>) -> Option<(SeriesId, &'a Lane)> {
    let Link::Lane(id) = lanes.link()? else { return None };
    Some((id, scene.model.lanes.get(&id)?))
}

impl Screen for TicksView {
    fn title(&self, _: &Model) -> String {
        "Ticks".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let mut lists = choices.arrange_all([lanes::table(scene)]);
        if let Some((id, lane)) = selected_lane(&lists[0], scene) {
            let tables = [usual(id, scene), worst(id, lane, scene), marks::table(scene)];
            if !lane.late.is_empty() {
                lists.push(choices.arrange_unfiltered(1, causes(id, scene)));
            }
            lists
                .extend((2..).zip(tables).map(|(index, it)| choices.arrange_unfiltered(index, it)));
        }
        lists
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let Some((id, lane)) = selected_lane(&lists[0], scene) else {
            return lists[0].render(scene.area, buffer);
        };
        let heights = [Length(lists[0].height_within(scene.area.height * 2 / 5)), Fill(1), Fill(1)];
        let [top, chart, bottom] = Layout::vertical(heights).areas(scene.area);
        lists[0].render(top, buffer);
        lanes::chart(id, lane, scene).render(chart, buffer);
        tiles::draw(&lists[1..], 2, bottom, buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[
            keys::WORST,
            keys::TABLE,
            keys::CURSOR,
            keys::LATE,
            keys::ZOOM,
            keys::GO_TO,
            keys::FIGURES,
        ]
    }
}

fn causes<'a>(id: SeriesId, scene: &'a Scene) -> Table<'a> {
    let analysis = scene.analysis(id);
    let all: usize = analysis.causes.iter().map(|(_, ticks)| ticks.len()).sum();
    let groups = analysis.causes.iter().filter_map(|(headline, ticks)| {
        let worst = ticks.iter().max_by_key(|tick| tick.stall())?;
        Some((headline.clone(), ticks.len(), worst.clone()))
    });
    Rows::new("Late ticks by cause", groups, |(headline, ..)| headline.clone())
        .text("", |(headline, ..)| headline.clone())
        .written(
            "ticks",
            10,
            move |(_, count, _)| (format!("{count} of {all}"), theme::PLAIN),
            |(_, count, _)| Some(*count as f64),
        )
        .duration("worst", |(.., worst)| scene.model.clock.ns(worst.stall()))
        .opens(move |(.., worst)| Some(Link::Tick(id, worst.clone())))
        .or_else("No tick has been late.")
}

fn usual<'a>(id: SeriesId, scene: &'a Scene) -> Table<'a> {
    let usual = &scene.analysis(id).usual;
    let whole_ns = usual.duration_ns.max(Nanos(1)).as_f64();
    let branches = usual.branches.iter().filter(|branch| branch.calls > 0).cloned();
    Rows::new(format!("Usual tick, {}", figures::time(whole_ns)), branches, |it| it.path.clone())
        .text("", |it| format!("{}{}", "  ".repeat(it.depth()), scene.model.name(it.name())))
        .picture(
            |_| Axis::default(),
            move |it, area, buffer| {
                bars::lying(it.total_ns.as_f64() / whole_ns, theme::hue(it.name()), area, buffer);
            },
        )
        .number("calls", figures::amount, |branch| branch.calls)
        .width(6)
        .duration("total", |branch| branch.total_ns)
        .duration("self", |branch| branch.own_ns)
        .in_fixed_order()
        .opens(|branch| Some(Link::to_scope(branch.name())))
        .or_else(crate::ui::hints::SCOPES.of(scene.model))
}

/// The slowest ticks and the worst late starts, the longest stall first.
fn worst<'a>(id: SeriesId, lane: &'a Lane, scene: &'a Scene) -> Table<'a> {
    let analysis = scene.analysis(id);
    let cause = move |tick: &&Tick| Cause::of(tick, &analysis.usual, scene.model).headline;
    let late_starts = lane.worst_starts.iter().filter(|tick| tick.started_late);
    let mut ticks: Vec<&Tick> = lane.slowest.iter().chain(late_starts).collect();
    ticks.sort_by_key(|tick| (std::cmp::Reverse(tick.stall()), tick.number));
    ticks.dedup_by_key(|tick| tick.number);
    let has_period = lane.deadlines.period_ns.is_some();
    Rows::new(if has_period { "Slowest, and latest to start" } else { "Slowest" }, ticks, |tick| {
        tick.number
    })
    .text("", |tick| format!("#{}", tick.number))
    .text("at", |tick| tick.time_of_day().to_string())
    .text("cause", cause)
    .figure("late by", figures::time, |tick| tick.late_by_ns(scene.model.clock).map(Nanos::as_f64))
    .if_as_wide_as(if has_period { 0 } else { u16::MAX })
    .duration("duration", |tick| scene.model.clock.ns(tick.cycles))
    .opens(move |&tick| Some(Link::Tick(id, tick.clone())))
    .or_else("No tick has ended yet.")
}
