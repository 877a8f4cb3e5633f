//! A tick's flame chart, and below it one row for each other lane at the same moment.

use super::split;
use crate::ui::theme;
use crate::ui::widgets::flame::{Flame, ScopeBar};
use crate::ui::widgets::hop;
use crate::ui::widgets::panel::{self, columns, row, write};
use profmon_model::{Lane, Model};
use profmon_units::{Nanos, Time};
use profmon_update::{NameId, Observation, Scope, SeriesId, Tick};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Of another lane, so many ticks are drawn at most.
const OTHER_TICKS: usize = 512;
/// A recording may claim a chain of any length.
const MOST_HOPS: usize = 8;

pub struct Timeline {
    lane: SeriesId,
    start_ns: Time,
    duration_ns: Nanos,
    /// Each with its path.
    scopes: Vec<(Scope, Vec<NameId>)>,
    observed: Option<Arc<Observation>>,
    others: Vec<Other>,
    /// Each level shows half of the one before.
    zoom: u32,
}

struct Other {
    id: SeriesId,
    ticks: Vec<Tick>,
    /// Without this, no ticks does not mean idle.
    is_known: bool,
}

impl Other {
    fn during(id: SeriesId, lane: &Lane, time: &Range<Time>, model: &Model) -> Self {
        let overlaps =
            |tick: &&Tick| tick.start_ns < time.end && tick.end_ns(model.clock) > time.start;
        let ticks: BTreeMap<u64, &Tick> =
            lane.kept().filter(overlaps).map(|it| (it.number, it)).collect();
        // Known if no number is missing between the last tick before and the first one after.
        let before = lane.recent.iter().rev().find(|tick| tick.start_ns <= time.start);
        let after = lane.recent.iter().find(|tick| tick.start_ns >= time.end);
        let is_known =
            after.is_none_or(|it| it.number == before.map_or(0, |it| it.number).saturating_add(1));
        Self { id, ticks: ticks.into_values().take(OTHER_TICKS).cloned().collect(), is_known }
    }
}

impl Timeline {
    pub fn new(lane: SeriesId, tick: &Tick, model: &Model) -> Self {
        let mut path = Vec::new();
        let with_path = |scope: Scope| {
            path.truncate(scope.depth);
            path.push(scope.name);
            (scope, path.clone())
        };
        let scopes = tick.tree.scopes(model.clock).into_iter().map(with_path).collect();
        let time = tick.start_ns..tick.end_ns(model.clock);
        let others = model.lanes.iter().filter(|(id, _)| **id != lane);
        let mut others: Vec<Other> =
            others.map(|(id, it)| Other::during(*id, it, &time, model)).collect();
        others.sort_by_key(|other| other.ticks.is_empty());
        Self {
            lane,
            start_ns: time.start,
            duration_ns: time.end - time.start,
            scopes,
            observed: tick.observed.clone(),
            others,
            zoom: 0,
        }
    }

    pub fn zoom(&mut self, levels: i32) {
        let deepest = (self.duration_ns.0 / 100).max(1).ilog2();
        self.zoom = self.zoom.saturating_add_signed(levels).min(deepest);
    }

    fn depth(&self) -> u16 {
        self.scopes.iter().map(|(scope, _)| scope.depth as u16 + 1).max().unwrap_or(0) + 1
    }

    /// With the frame, the time split and the hops of its chain, but without the other lanes.
    pub fn own_height(&self) -> u16 {
        let rows = self.observed.as_ref().map_or(0, |it| 1 + it.main_chain().len().min(MOST_HOPS));
        2 + self.depth() + rows as u16
    }

    pub fn full_height(&self) -> u16 {
        let others = self.others.len().min(100) as u16;
        self.own_height() + others + u16::from(others > 0)
    }

    /// Zoomed in, it is centred on the longest call of the selected scope.
    fn in_sight(&self, selected: &[NameId]) -> Range<Nanos> {
        let calls = self.scopes.iter().filter(|(_, path)| path == selected).map(|(scope, _)| scope);
        let longest = calls.max_by_key(|scope| scope.duration_ns);
        let middle_ns = longest.map_or(Nanos::ZERO, |scope| scope.start_ns + scope.duration_ns / 2);
        let length_ns = Nanos(self.duration_ns.0 >> self.zoom);
        let start_ns = (middle_ns - length_ns / 2).min(self.duration_ns - length_ns);
        start_ns..start_ns + length_ns
    }

    /// `start_ns` counts from the process's start.
    fn scope_bar(
        &self,
        name: NameId,
        start_ns: Time,
        length_ns: Nanos,
        row: usize,
        model: &Model,
    ) -> ScopeBar {
        let ns = [start_ns, start_ns + length_ns].map(|ns| ns - self.start_ns);
        let label = model.name(name).to_string();
        ScopeBar { ns: ns[0]..ns[1], row, label, style: theme::hue(name), is_selected: false }
    }

    pub fn draw(&self, selected: &[NameId], model: &Model, area: Rect, buffer: &mut Buffer) {
        let inside = panel::border(area, buffer);
        let has_hops = self.observed.as_ref().is_some_and(|it| !it.main_chain().is_empty());
        let gutter = (inside.width / if has_hops { 5 } else { 7 }).min(20);
        let plot = columns(inside, gutter, inside.width);
        if plot.is_empty() {
            return;
        }
        let flame = Flame { ns: self.in_sight(selected) };
        flame.axis(plot.width).draw(Rect { y: area.y, height: 1, ..plot }, buffer);
        if let Some(budget_ns) =
            model.lanes.get(&self.lane).and_then(|lane| lane.deadlines.budget_ns)
        {
            flame.draw_limit(budget_ns, plot, buffer);
        }
        let label = |id: SeriesId, y: usize, style, buffer: &mut Buffer| {
            let name = Line::styled(format!(" {}", model.thread_name(id.thread)), style);
            write(&name, columns(row(inside, y), 0, gutter.saturating_sub(1)), buffer);
        };

        let split_row = self.depth().min(plot.height - 1);
        if let Some(observed) = &self.observed {
            // The observation of an open tick may begin a little before or after the tick.
            let [start, end] =
                [flame.ns.start, flame.ns.end].map(|ns| self.start_ns + ns - observed.start_ns);
            split::draw(observed, &(start..end), row(plot, split_row.into()), buffer);
            let edge = |x: u16| {
                let length_ns = flame.ns.end - flame.ns.start;
                self.start_ns + flame.ns.start + length_ns * x.into() / plot.width.into()
            };
            for (index, party) in observed.main_chain().iter().take(MOST_HOPS).enumerate() {
                let y = usize::from(split_row) + 1 + index;
                let title = Line::from(format!(" {}", hop::title(party, index, model)));
                write(&title, columns(row(inside, y), 0, gutter.saturating_sub(1)), buffer);
                let times = (0..plot.width).map(|x| Some(edge(x)..edge(x + 1)));
                hop::draw(party, times, model, row(plot, y), buffer);
            }
            write(
                &split::legend(observed),
                Rect { y: area.bottom() - 1, height: 1, ..plot },
                buffer,
            );
        }
        let tree = if self.observed.is_some() { Rect { height: split_row, ..plot } } else { plot };

        // A tree that is too deep for its room scrolls to the selected scope.
        let hidden = (selected.len() + 1).saturating_sub(tree.height.into());
        let whole = self.scope_bar(self.lane.name, self.start_ns, self.duration_ns, 0, model);
        let scopes = self.scopes.iter().filter_map(|(scope, path)| {
            let (start_ns, y) = (self.start_ns + scope.start_ns, path.len().checked_sub(hidden)?);
            Some(ScopeBar {
                is_selected: path == selected,
                ..self.scope_bar(scope.name, start_ns, scope.duration_ns, y, model)
            })
        });
        let whole = (hidden == 0).then_some(ScopeBar { style: theme::FAINT, ..whole });
        flame.draw(whole.into_iter().chain(scopes).collect(), tree, buffer);
        label(self.lane, 0, theme::STRONG, buffer);

        for (y, other) in (usize::from(self.own_height()) - 1..plot.height.into()).zip(&self.others)
        {
            label(other.id, y, theme::PLAIN, buffer);
            if other.ticks.is_empty() {
                let what = if other.is_known { "between ticks" } else { "not kept from then" };
                let text = format!("{}: {what}", model.name(other.id.name));
                write(&Line::styled(text, theme::FAINT), row(plot, y), buffer);
            }
            for scope_bars in self.layers(other, y, model).into_values() {
                flame.draw(scope_bars, plot, buffer);
            }
        }
    }

    /// By depth, so that the innermost scope of each moment ends up on top.
    fn layers(&self, other: &Other, y: usize, model: &Model) -> BTreeMap<usize, Vec<ScopeBar>> {
        let mut layers: BTreeMap<usize, Vec<ScopeBar>> = BTreeMap::new();
        for tick in &other.ticks {
            let whole =
                self.scope_bar(other.id.name, tick.start_ns, model.clock.ns(tick.cycles), y, model);
            layers.entry(0).or_default().push(ScopeBar { style: theme::FAINT, ..whole });
            for scope in tick.tree.scopes(model.clock) {
                let start_ns = tick.start_ns + scope.start_ns;
                if start_ns + scope.duration_ns > self.start_ns {
                    let scope_bar =
                        self.scope_bar(scope.name, start_ns, scope.duration_ns, y, model);
                    layers.entry(scope.depth + 1).or_default().push(scope_bar);
                }
            }
        }
        layers
    }
}
