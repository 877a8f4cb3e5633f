//! Is anything wrong? Findings, then the heap, the lanes, and durations beside counters.

use super::screen::Screen;
use super::ticks::selected_lane;
use crate::model::Model;
use crate::ui::keys::{self, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{durations, lanes, sites, threads, tracks};
use crate::ui::widgets::{findings, list::List};
use crate::update::{Kind, Track};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::widgets::Widget;

/// With this many rows, there is room for a chart of the heap and a chart of a lane.
const ROOM_FOR_TWO_CHARTS: u16 = 13;

pub struct Overview;

impl Screen for Overview {
    fn title(&self, _: &Model) -> String {
        "Overview".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let model = scene.model;
        if !is_instrumented(model) {
            let rest = if model.heap.is_some() { sites::table } else { threads::table };
            let lanes = (!model.lanes.is_empty()).then(|| lanes::table(scene));
            return match lanes {
                Some(lanes) => choices.arrange_all([lanes, rest(scene)]),
                None => choices.arrange_all([rest(scene)]),
            };
        }
        let durations = durations::table(&[Kind::Scope, Kind::Interval], scene);
        choices.arrange_all([lanes::table(scene), durations, tracks::counters(scene)])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let text = findings::lines_or_all_clear(scene.findings(), scene.model, scene.area.width);
        // Without a probe there are fewer tables, and the findings are most of the answer.
        let room = scene.area.height / if scene.model.process.has_probe { 6 } else { 3 };
        let height = text.len().min(usize::from(room).max(4)) as u16;
        let [top, rest] = Layout::vertical([Length(height), Fill(1)]).areas(scene.area);
        findings::draw(&text, top, buffer);
        match lists {
            [lanes, durations, counters] => {
                draw_probed(scene, [lanes, durations, counters], rest, buffer)
            }
            [lanes, table] => draw_uninstrumented(scene, Some(lanes), table, rest, buffer),
            _ => draw_uninstrumented(scene, None, &lists[0], rest, buffer),
        }
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::WORST, keys::LATE, keys::CURSOR, keys::ZOOM, keys::FIGURES]
    }

    fn flows(&self) -> bool {
        true
    }
}

/// It is false without a probe, and usually under `profmon run`.
fn is_instrumented(model: &Model) -> bool {
    let is_inferred = |id| model.lanes.get(id).is_some_and(|it| it.deadlines.inferred.is_some());
    let has_marked_series = !model.totals.keys().chain(model.lanes.keys()).all(is_inferred);
    let has_metrics = !(model.counters.is_empty() && model.gauges.is_empty());
    let has_only_a_probe = model.heap.is_none() && model.lanes.is_empty();
    model.process.has_probe && (has_marked_series || has_metrics || has_only_a_probe)
}

fn draw_probed(scene: &Scene, lists: [&List; 3], area: Rect, buffer: &mut Buffer) {
    let [lanes, durations, counters] = lists;
    let lanes_height = lanes.full_height().min(area.height / 3);
    let bottom_height = durations.full_height().max(counters.full_height());
    let bottom_height = bottom_height.min(area.height * 3 / 4 - lanes_height);
    let spare = area.height - lanes_height - bottom_height;
    let lane = selected_lane(lanes, scene).filter(|_| spare >= ROOM_FOR_TWO_CHARTS);
    let chart_height = if lane.is_some() { spare / 2 } else { 0 };
    let heights = [Fill(1), Length(lanes_height), Length(chart_height), Length(bottom_height)];
    let [heap, timelines, chart, bottom] = Layout::vertical(heights).areas(area);
    tracks::memory_chart(false, scene).render(heap, buffer);
    lanes.render(timelines, buffer);
    if let Some((id, lane)) = lane {
        lanes::chart(id, lane, scene).render(chart, buffer);
    }
    let [left, right] = Layout::horizontal([Fill(6), Fill(5)]).areas(bottom);
    durations.render(left, buffer);
    counters.render(right, buffer);
}

fn draw_uninstrumented(
    scene: &Scene,
    lanes: Option<&List>,
    table: &List,
    area: Rect,
    buffer: &mut Buffer,
) {
    let functions = crate::ui::tables::functions::summary(scene);
    let lanes_height = lanes.map_or(0, List::full_height).min(area.height / 4);
    let height = table.full_height().max(functions.as_ref().map_or(0, List::full_height));
    let height = height.min((area.height - lanes_height) / 2);
    let heights = [Length(lanes_height), Fill(1), Fill(1), Length(height)];
    let [timelines, memory, cpu, mut bottom] = Layout::vertical(heights).areas(area);
    if let Some(lanes) = lanes {
        lanes.render(timelines, buffer);
    }
    if let Some(functions) = functions {
        let [left, right] = Layout::horizontal([Fill(6), Fill(5)]).areas(bottom);
        functions.render(right, buffer);
        bottom = left;
    }
    tracks::memory_chart(false, scene).render(memory, buffer);
    tracks::chart(Track::Cpu, scene).render(cpu, buffer);
    table.render(bottom, buffer);
}
