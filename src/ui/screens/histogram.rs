//! The durations of one scope, interval or lane, and each thread's share of them.

use super::screen::Screen;
use crate::ui::figures::{self, Facts};
use crate::ui::keys::{self, Action, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{axis::Axis, bars, list::List};
use profmon_model::{Model, Percentiles};
use profmon_probe::segment::buckets;
use profmon_units::{Amount, Cycles, Grouped, Percent};
use profmon_update::{Buckets, Kind, SeriesId};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::widgets::Widget;
use std::ops::RangeInclusive;

/// At the widest zoom, one row combines 2^`COARSEST` buckets.
const COARSEST: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Units {
    Time,
    Cycles,
    PerElement,
}

pub struct HistogramScreen {
    id: SeriesId,
    units: Units,
    is_logarithmic: bool,
    /// One row combines 2^`coarseness` buckets. `None` picks the finest rows that fit the screen.
    coarseness: Option<u32>,
}

/// One bar of the histogram. A row with a count of zero stands for any number of empty buckets.
struct Row {
    values: RangeInclusive<Cycles>,
    count: u64,
    cumulative: f64,
}

fn rows(counts: &Buckets, coarseness: u32) -> Vec<Row> {
    let all: f64 = counts.counts().map(|(_, count)| count as f64).sum();
    let (mut rows, mut so_far) = (Vec::<Row>::new(), 0.0);
    for (index, count) in counts.counts() {
        let first = index >> coarseness << coarseness;
        let last = (first + (1 << coarseness)).min(buckets::COUNT) - 1;
        let values = Cycles(buckets::bounds(first).0)..=Cycles(buckets::bounds(last).1);
        if rows.last().is_none_or(|before| before.values != values) {
            let gap = rows
                .last()
                .map(|before| *before.values.end() + Cycles(1)..=*values.start() - Cycles(1));
            let empty = |values| Row { values, count: 0, cumulative: so_far / all };
            rows.extend(gap.filter(|gap| !gap.is_empty()).into_iter().chain([values]).map(empty));
        }
        so_far += count as f64;
        if let Some(row) = rows.last_mut() {
            (row.count, row.cumulative) = (row.count + count, so_far / all);
        }
    }
    rows
}

impl HistogramScreen {
    pub fn new(id: SeriesId) -> Self {
        Self { id, units: Units::Time, is_logarithmic: true, coarseness: None }
    }

    fn shown_id(&self) -> SeriesId {
        let kind = if self.units == Units::PerElement { Kind::PerElement } else { self.id.kind };
        SeriesId { kind, ..self.id }
    }

    fn format(&self, cycles: Cycles, model: &Model) -> String {
        match self.units {
            Units::Time => model.clock.ns(cycles).to_string(),
            Units::Cycles | Units::PerElement => Amount(cycles.as_f64()).to_string(),
        }
    }

    fn threads_height(&self, scene: &Scene) -> u16 {
        let count = scene.model.totals.keys().filter(|id| id.merged() == self.id).take(100).count();
        if count > 1 { (count as u16 + 2).min(scene.area.height / 4) } else { 0 }
    }

    fn requests_height(&self, scene: &Scene) -> u16 {
        let count = scene.model.requests.of(self.id.name).len() as u16;
        if count > 0 && self.id.kind == Kind::Interval {
            (count + 2).min(scene.area.height / 3)
        } else {
            0
        }
    }

    fn coarseness(&self, counts: &Buckets, scene: &Scene) -> u32 {
        let room = usize::from(
            scene
                .area
                .height
                .saturating_sub(4 + self.threads_height(scene) + self.requests_height(scene)),
        );
        let fitting = || (0..COARSEST).find(|&it| rows(counts, it).len() <= room);
        self.coarseness.or_else(fitting).unwrap_or(COARSEST)
    }

    fn histogram<'a>(&'a self, scene: &'a Scene) -> Table<'a> {
        let slice = scene.slice(self.shown_id());
        let rows = rows(&slice.buckets, self.coarseness(&slice.buckets, scene));
        let length =
            |count: u64| if self.is_logarithmic { (count as f64).ln_1p() } else { count as f64 };
        let most = rows.iter().map(|row| row.count).max().unwrap_or(0);
        let marks =
            Percentiles::of(&slice).map(|it| [("p50", it.p50), ("p99", it.p99), ("max", it.max)]);
        let marks = move |row: &Row| {
            let here = marks.iter().flatten().filter(|(_, value)| row.values.contains(value));
            here.map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
        };
        let edges = |row: &Row| {
            let edges = [*row.values.start(), *row.values.end() + Cycles(1)];
            let [from, to] = edges.map(|cycles| self.format(cycles, scene.model));
            if row.count > 0 { format!("{from:>7} – {to:>7}") } else { format!("{:>9}", "┊") }
        };
        let unless_gap = |row: &Row, text: String| {
            (if row.count > 0 { text } else { String::new() }, theme::PLAIN)
        };
        let title = match self.units {
            Units::Time => "time".to_owned(),
            Units::Cycles => scene.model.clock.unit().to_owned(),
            Units::PerElement => format!("{} per 1000", scene.model.clock.unit()),
        };
        let scale = if self.is_logarithmic { " logarithmic " } else { " linear " };
        Rows::new(title, rows, |row| *row.values.start())
            .text("", edges)
            .written(
                "count",
                Grouped(most).to_string().len() as u16,
                move |row| unless_gap(row, Grouped(row.count).to_string()),
                |_| None,
            )
            .picture(
                |_| Axis(vec![(0.5, scale.to_owned())]),
                move |row, area, buffer| {
                    let share = length(row.count) / length(most);
                    bars::lying(share, theme::hue(self.id.name), area, buffer);
                },
            )
            .text("", marks)
            .written(
                "up to",
                7,
                move |it| unless_gap(it, Percent(it.cumulative).to_string()),
                |_| None,
            )
            .in_fixed_order()
            .or_else("Nothing was counted in this time; t shows the whole run.")
    }

    fn threads<'a>(&self, scene: &'a Scene) -> Table<'a> {
        let model = scene.model;
        let threads = model.totals.iter().filter(|(id, it)| id.merged() == self.id && it.count > 0);
        Rows::new("By thread, whole run", threads, |(id, _)| **id)
            .text("", |(id, _)| model.thread_name(id.thread).to_string())
            .number("calls", figures::amount, |(_, totals)| totals.count)
            .duration("min", |(_, totals)| model.clock.ns(totals.min))
            .duration("mean", |(_, totals)| model.clock.ns(totals.cycles / totals.count))
            .duration("max", |(_, totals)| model.clock.ns(totals.max))
            .duration("total", |(_, totals)| model.clock.ns(totals.cycles))
            .sorted()
            .or_else("")
    }

    fn facts(&self, scene: &Scene) -> [Facts; 2] {
        let (model, slice) = (scene.model, scene.slice(self.shown_id()));
        let all = Percentiles::of(&slice);
        let of = |which: fn(Percentiles) -> Cycles| all.map(|all| self.format(which(all), model));
        let percentiles = Facts::default()
            .maybe("min", of(|all| all.min))
            .maybe("p50", of(|all| all.p50))
            .maybe("p90", of(|all| all.p90).filter(|_| scene.area.width > 90))
            .maybe("p99", of(|all| all.p99))
            .maybe("p99.9", of(|all| all.p999))
            .maybe("max", of(|all| all.max));
        let totals = scene.totals(self.id);
        let (sum, count) = match self.units {
            Units::PerElement => (u128::from(totals.cycles.0) * 1000, totals.elements),
            _ => (totals.cycles.0.into(), totals.count),
        };
        let mean = sum
            .checked_div(count.into())
            .map(|it| self.format(it.try_into().map_or(Cycles::MAX, Cycles), model));
        let own_share = self.units != Units::PerElement;
        let rest = Facts::default()
            .with("calls", Grouped(totals.count))
            .maybe("mean", mean)
            .maybe(
                "probe's share",
                own_share.then(|| self.format(model.clock.scope_overhead, model)),
            )
            .maybe("elements", (totals.elements > 0).then_some(Amount(totals.elements as f64)))
            .styled(
                "",
                model.names.get(&self.id.name).and_then(|it| it.place.as_ref()),
                theme::PLAIN,
            );
        [rest, percentiles]
    }
}

impl Screen for HistogramScreen {
    fn title(&self, model: &Model) -> String {
        model.name(self.id.name).to_string()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let threads = (self.threads_height(scene) > 0).then(|| self.threads(scene));
        // The requests come first, so that Enter opens the slowest.
        let requests = crate::ui::tables::requests::table(Some(self.id.name), scene)
            .filter(|_| self.requests_height(scene) > 0);
        let tables = [requests, Some(self.histogram(scene)), threads].into_iter().enumerate();
        tables.filter_map(|(index, table)| Some(choices.arrange(index, table?))).collect()
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let heights = [
            Length(2),
            Fill(1),
            Length(self.requests_height(scene)),
            Length(self.threads_height(scene)),
        ];
        let [top, histogram, requests, threads] = Layout::vertical(heights).areas(scene.area);
        for (index, facts) in self.facts(scene).into_iter().enumerate() {
            write(&facts.line(top.width), row(top, index), buffer);
        }
        for list in lists {
            list.render([requests, histogram, threads][list.index], buffer);
        }
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        use keys::{FIGURES, LOGARITHMIC, SLOWEST, UNITS, ZOOM};
        if self.id.kind == Kind::Interval {
            &[SLOWEST, UNITS, LOGARITHMIC, FIGURES, ZOOM]
        } else {
            &[UNITS, LOGARITHMIC, FIGURES, ZOOM]
        }
    }

    fn act(&mut self, action: Action, scene: &Scene) -> bool {
        let coarseness = self.coarseness(&scene.slice(self.shown_id()).buckets, scene);
        match action {
            Action::Logarithmic => self.is_logarithmic ^= true,
            Action::ZoomIn => self.coarseness = Some(coarseness.saturating_sub(1)),
            Action::ZoomOut => self.coarseness = Some((coarseness + 1).min(COARSEST)),
            Action::Units => {
                self.units = match (self.units, self.id.kind) {
                    (Units::Time, _) => Units::Cycles,
                    (Units::Cycles, Kind::Interval) => Units::PerElement,
                    _ => Units::Time,
                };
            }
            _ => return false,
        }
        true
    }
}
