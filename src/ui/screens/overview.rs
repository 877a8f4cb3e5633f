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
        if !scene.model.process.has_probe {
            return choices.arrange_all([threads::table(scene)]);
        }
        if has_only_a_heap(scene.model) {
            return choices.arrange_all([sites::table(scene)]);
        }
        let durations = durations::table(&[Kind::Scope, Kind::Interval], scene);
        choices.arrange_all([lanes::table(scene), durations, tracks::counters(scene)])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let text = findings::lines_or_all_clear(scene.findings(), scene.model, scene.area.width);
        let height = text.len().min(usize::from(scene.area.height / 6).max(4)) as u16;
        let [top, rest] = Layout::vertical([Length(height), Fill(1)]).areas(scene.area);
        findings::draw(&text, top, buffer);
        match lists {
            [lanes, durations, counters] => {
                draw_probed(scene, [lanes, durations, counters], rest, buffer)
            }
            _ => draw_uninstrumented(scene, &lists[0], rest, buffer),
        }
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::WORST, keys::LATE, keys::CURSOR, keys::ZOOM, keys::FIGURES]
    }

    fn flows(&self) -> bool {
        true
    }
}

/// This is the usual case under `profmon run`, where the program has no instrumentation.
fn has_only_a_heap(model: &Model) -> bool {
    let has_metrics = !(model.counters.is_empty() && model.gauges.is_empty());
    model.heap.is_some() && model.totals.is_empty() && model.lanes.is_empty() && !has_metrics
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

fn draw_uninstrumented(scene: &Scene, table: &List, area: Rect, buffer: &mut Buffer) {
    let functions = crate::ui::tables::functions::summary(scene);
    let height = table.full_height().max(functions.as_ref().map_or(0, List::full_height));
    let heights = [Fill(1), Fill(1), Length(height.min(area.height / 2))];
    let [memory, cpu, mut bottom] = Layout::vertical(heights).areas(area);
    if let Some(functions) = functions {
        let [left, right] = Layout::horizontal([Fill(6), Fill(5)]).areas(bottom);
        functions.render(right, buffer);
        bottom = left;
    }
    tracks::memory_chart(false, scene).render(memory, buffer);
    tracks::chart(Track::Cpu, scene).render(cpu, buffer);
    table.render(bottom, buffer);
}
