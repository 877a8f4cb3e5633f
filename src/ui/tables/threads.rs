//! The process's threads: their load over time, and what each is doing now.

use super::tracks::time_axis;
use crate::ui::figures;
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::bars::{Bar, Bars};
use crate::ui::widgets::table::{Rows, Table};
use profmon_model::{Model, activity_and_place, describe_activity};
use profmon_units::{Percent, Time};
use profmon_update::{OsThread, ThreadLoad};
use ratatui::widgets::Widget;
use std::ops::Range;

/// A thread that lacked a CPU for this share of a second is drawn as starved.
const STARVED: f32 = 0.25;

/// As `waiting for a socket (read on 10.0.0.7:5432) in query (db.c:88)`.
pub fn doing_now(tid: u32, model: &Model) -> Option<String> {
    let seen = model.doing.get(&tid).filter(|_| model.is_running())?;
    describe_activity(seen.activity, seen.wait.as_ref(), seen.stack, model)
}

/// Threads differ most in where they wait, so a narrow column must not cut that off.
fn place_first(tid: u32, model: &Model) -> Option<String> {
    let seen = model.doing.get(&tid).filter(|_| model.is_running())?;
    let (what, place) = activity_and_place(seen.activity, seen.wait.as_ref(), seen.stack, model)?;
    Some(place.map_or(what.clone(), |place| format!("{place}: {what}")))
}

pub fn load_bar(tid: u32, time: &Range<Time>, model: &Model) -> Bar {
    match model.thread_loads.highest(tid, time) {
        Some(load) if load.runnable >= STARVED => Bar::Starved,
        Some(load) => Bar::Plain(load.running.into()),
        None if model.gaps.overlap(time) => Bar::Gap,
        None => Bar::None,
    }
}

/// A full bar is a whole core.
pub fn bars(tid: u32, count: u16, scene: &Scene) -> Bars {
    let bar = |time| load_bar(tid, &time, scene.model);
    let bars = scene.window.columns(count).map(|time| time.map_or(Bar::None, bar));
    let mut bars = Bars::new(bars.collect(), theme::RATE, scene.window.cursor_column(count));
    bars.scale.high = 1.0;
    bars
}

/// The shares of running and of waiting for a CPU, under the cursor or else in the last second.
fn shares(thread: &OsThread, scene: &Scene) -> [Option<f64>; 2] {
    let Some(time) = scene.under_cursor() else {
        return [thread.load, thread.runnable_share].map(|share| share.map(f64::from));
    };
    let load = scene.model.thread_loads.highest(thread.tid, &time);
    [load.map(|it| it.running), load.map(|ThreadLoad { runnable, .. }| runnable)]
        .map(|it| it.map(f64::from))
}

pub fn table<'a>(scene: &'a Scene) -> Table<'a> {
    let percent = |share| Percent(share).to_string();
    let count =
        |count: fn(&OsThread) -> Option<u64>| move |it: &&OsThread| count(it).map(|it| it as f64);
    Rows::new("Threads", &scene.model.os_threads, |thread| thread.tid)
        .text("", |thread| thread.name.to_string())
        .written("tid", 7, |it| (it.tid.to_string(), theme::FAINT), |it| Some(it.tid.into()))
        .if_as_wide_as(100)
        .picture(
            |width| time_axis(scene, width),
            |thread, area, buffer| bars(thread.tid, area.width, scene).render(area, buffer),
        )
        .over_time()
        .figure("running", percent, |thread| shares(thread, scene)[0])
        .figure("no CPU", percent, |thread| shares(thread, scene)[1])
        .duration("CPU time", |thread| thread.cpu_ns)
        .sorted()
        .figure(
            "switches",
            figures::amount,
            count(|it| Some(it.waits?.saturating_add(it.preemptions?))),
        )
        .if_as_wide_as(150)
        .figure(
            "faults",
            figures::amount,
            count(|it| Some(it.minor_faults?.saturating_add(it.major_faults?))),
        )
        .if_as_wide_as(150)
        .figure("read", figures::size, count(|it| it.read_bytes))
        .if_as_wide_as(180)
        .figure("written", figures::size, count(|it| it.written_bytes))
        .if_as_wide_as(180)
        .text("now", |thread| place_first(thread.tid, scene.model).unwrap_or_default())
        .if_as_wide_as(76)
        .opens(|thread| Some(Link::Thread(thread.tid)))
        .or_else("Threads are read from /proc, while the process lives.")
}
