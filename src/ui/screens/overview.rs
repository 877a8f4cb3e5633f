//! Is anything wrong? Findings, then the heap, the lanes, and durations beside counters. A server
//! without a probe has its requests in place of the charts.

use super::screen::Screen;
use super::ticks::selected_lane;
use crate::report::sentences::Remark;
use crate::ui::keys::{self, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{
    durations, findings, functions, lanes, requests, sites, threads, tracks, traffic,
};
use crate::ui::widgets::{findings::Findings, list::List, table::Table};
use profmon_model::{Model, NOTICEABLE_NS};
use profmon_update::{Kind, SeriesId, Track};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::widgets::Widget;

/// With this many rows, there is room for a chart of the heap and a chart of a lane.
const ROOM_FOR_TWO_CHARTS: u16 = 13;
/// And with this many, for a chart of the CPU too.
const ROOM_FOR_THREE_CHARTS: u16 = 27;
const LEAST_CHART: u16 = 4;
/// One row of bars, in a border.
const FLAT_CHART: u16 = 3;
/// From this height on, the counters are drawn over time too.
const TALL: u16 = 58;
const WIDE: u16 = 150;
/// From this height on, a server has its loops and threads below its requests.
const ROOM_FOR_THREADS: u16 = 30;

/// The tables, by the indexes that they keep while others come and go.
const FINDINGS: usize = 0;
const LANES: usize = 1;
const COUNTERS: usize = 2;
const LEFT: usize = 3;
const RIGHT: usize = 4;
const TRAFFIC: usize = 5;
const SLOWEST: usize = 6;

pub struct Overview;

impl Screen for Overview {
    fn title(&self, _: &Model) -> String {
        "Overview".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let model = scene.model;
        let findings = choices.arrange_unfiltered(FINDINGS, findings::table(scene));
        if !is_instrumented(model) && model.is_serving() {
            let tables = server_tables(scene).into_iter();
            let tables = tables.filter_map(|(index, it)| Some(choices.arrange(index, it?)));
            return [findings].into_iter().chain(tables).collect();
        }
        let has_counters = !(model.counters.is_empty() && model.gauges.is_empty());
        let counters = (has_counters && scene.area.height >= TALL)
            .then(|| tracks::counters(scene).with_strips());
        let (left, right) = if is_instrumented(model) {
            let has_room = !has_counters || counters.is_some();
            let durations = || durations::table(&[Kind::Scope, Kind::Interval], scene);
            match (
                has_room,
                has_telling_requests(model).then(|| requests::table(None, scene)).flatten(),
            ) {
                // A request is known by its fields, which need the width.
                (true, Some(requests)) => (requests, (scene.area.width >= WIDE).then(durations)),
                (true, None) if has_counters => (durations(), functions::summary(scene)),
                (true, None) => (
                    durations(),
                    functions::summary(scene)
                        .or_else(|| Some(tracks::counters(scene).without_time())),
                ),
                (false, _) => (durations(), Some(tracks::counters(scene).without_time())),
            }
        } else if model.heap.is_some() {
            (sites::usual(scene), None)
        } else {
            (threads::table(scene).without_time(), functions::summary(scene))
        };
        let has_lanes =
            !model.lanes.is_empty() || is_instrumented(model) && model.series.is_empty();
        let tables = [
            (LANES, has_lanes.then(|| lanes::table(scene))),
            (COUNTERS, counters),
            (LEFT, Some(left)),
            (RIGHT, right),
        ];
        let tables = tables.into_iter().filter_map(|(index, it)| Some(choices.arrange(index, it?)));
        [findings].into_iter().chain(tables).collect()
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let list = |index| lists.iter().find(|list| list.index == index);
        let remarks: Vec<Remark> = scene.findings().iter().map(Remark::in_brief).collect();
        let text =
            Findings::new(&remarks, scene.summary(), &lists[0], scene.model, scene.area.width);
        // Without a probe there are fewer tables, and the findings are most of the answer.
        let room = scene.area.height / if is_instrumented(scene.model) { 5 } else { 3 };
        let heights = [Length(text.full_height().min(room.max(4))), Fill(1)];
        let [top, area] = Layout::vertical(heights).areas(scene.area);
        text.draw(&lists[0], top, buffer);
        if list(TRAFFIC).is_some() {
            return draw_server(list, area, buffer);
        }
        let (Some(left), right, lanes) = (list(LEFT), list(RIGHT), list(LANES)) else { return };
        let lanes_height = lanes.map_or(0, |lanes| lanes.height_within(area.height * 2 / 5));
        let counters_height = list(COUNTERS).map_or(0, |it| it.height_within(area.height / 5));
        let rest = area.height - lanes_height - counters_height;
        let bottom_height = left.full_height().max(right.map_or(0, List::full_height));
        let bottom_height = bottom_height
            .min(if rest > 2 * ROOM_FOR_TWO_CHARTS { rest * 2 / 5 } else { rest * 3 / 5 })
            .min(rest.saturating_sub(LEAST_CHART));
        let [charts, counters, bottom] =
            Layout::vertical([Fill(1), Length(counters_height), Length(bottom_height)]).areas(area);
        if let Some(list) = list(COUNTERS) {
            list.render(counters, buffer);
        }
        draw_over_time(scene, lanes, lanes_height, charts, buffer);
        let widths = [Fill(3), right.map_or(Length(0), |_| Fill(2))];
        let areas: [Rect; 2] = Layout::horizontal(widths).areas(bottom);
        [Some(left), right]
            .into_iter()
            .flatten()
            .zip(areas)
            .for_each(|(list, area)| list.render(area, buffer));
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::WORST, keys::LATE, keys::CURSOR, keys::ZOOM, keys::FIGURES]
    }

    fn flows(&self) -> bool {
        true
    }

    fn prose(&self, scene: &Scene) -> Vec<String> {
        scene.summary().headline.iter().chain(&scene.summary().untimed).cloned().collect()
    }
}

/// Only the requests are drawn over time, so the screen has one axis.
fn server_tables<'a>(scene: &'a Scene) -> [(usize, Option<Table<'a>>); 5] {
    let (model, is_tall) = (scene.model, scene.area.height >= ROOM_FOR_THREADS);
    let left = || {
        if model.heap.is_some() {
            sites::usual(scene)
        } else {
            threads::table(scene).without_time()
        }
    };
    [
        (TRAFFIC, Some(traffic::table(scene))),
        (SLOWEST, requests::table(None, scene)),
        (LANES, (is_tall && !model.lanes.is_empty()).then(|| lanes::table(scene).without_time())),
        (LEFT, is_tall.then(left)),
        (RIGHT, is_tall.then(|| functions::summary(scene)).flatten()),
    ]
}

fn draw_server<'a, 'b: 'a>(
    list: impl Fn(usize) -> Option<&'a List<'b>>,
    area: Rect,
    buffer: &mut Buffer,
) {
    let height = |index, most: u16| list(index).map_or(0, |it| it.height_within(most));
    let lanes = height(LANES, area.height / 6);
    let bottom = height(LEFT, area.height / 4).max(height(RIGHT, area.height / 4));
    let rest = area.height - lanes - bottom;
    let names = height(TRAFFIC, rest - height(SLOWEST, rest / 3));
    let heights = [Length(names), Fill(1), Length(lanes), Length(bottom)];
    let [names, slowest, lanes, bottom] = Layout::vertical(heights).areas(area);
    let [left, right] =
        Layout::horizontal([Fill(3), list(RIGHT).map_or(Length(0), |_| Fill(2))]).areas(bottom);
    for (index, area) in
        [(TRAFFIC, names), (SLOWEST, slowest), (LANES, lanes), (LEFT, left), (RIGHT, right)]
    {
        if let Some(list) = list(index) {
            list.render(area, buffer);
        }
    }
}

/// It is false without a probe, and usually under `profmon run`.
fn is_instrumented(model: &Model) -> bool {
    let is_inferred = |id: &SeriesId| {
        model.lanes.get(id).is_some_and(|it| it.deadlines.inferred.is_some())
            || model.traffic_of(id.name).is_some()
    };
    let has_marked_series = !model.totals.keys().chain(model.lanes.keys()).all(is_inferred);
    let has_metrics = !(model.counters.is_empty() && model.gauges.is_empty());
    let has_only_a_probe = model.heap.is_none() && model.lanes.is_empty();
    model.process.has_probe && (has_marked_series || has_metrics || has_only_a_probe)
}

/// A short interval without fields or children says no more than its histogram does.
fn has_telling_requests(model: &Model) -> bool {
    model.requests.all().any(|it| {
        let has_detail = !it.spans.is_empty() || !it.fields.is_empty();
        has_detail && model.traffic_of(it.root.name).is_none()
            || it.root.duration_ns >= NOTICEABLE_NS
    })
}

/// Memory, the lanes, and as room allows the selected lane and the CPU. All share one time axis.
fn draw_over_time(
    scene: &Scene,
    lanes: Option<&List>,
    lanes_height: u16,
    area: Rect,
    buffer: &mut Buffer,
) {
    let spare = area.height.saturating_sub(lanes_height);
    let lane =
        lanes.and_then(|it| selected_lane(it, scene)).filter(|_| spare >= ROOM_FOR_TWO_CHARTS);
    let has_cpu = spare >= if lane.is_some() { ROOM_FOR_THREE_CHARTS } else { 2 * LEAST_CHART }
        && !scene.model.tracks.entries(Track::Cpu).is_empty();
    let share = |is_shown: bool, weight| if is_shown { Fill(weight) } else { Length(0) };
    let is_flat = (has_cpu || lane.is_some()) && tracks::is_memory_flat(scene);
    let memory = if is_flat { Length(FLAT_CHART) } else { Fill(3) };
    let heights = [memory, share(has_cpu, 2), Length(lanes_height), share(lane.is_some(), 3)];
    let [memory, cpu, strips, chart] = Layout::vertical(heights).areas(area);
    tracks::memory_chart(false, scene).render(memory, buffer);
    if has_cpu {
        tracks::chart(Track::Cpu, scene).render(cpu, buffer);
    }
    if let Some(lanes) = lanes {
        lanes.render(strips, buffer);
    }
    if let Some((id, lane)) = lane {
        lanes::chart(id, lane, scene).render(chart, buffer);
    }
}
