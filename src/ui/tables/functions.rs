//! Time by function, and memory growth by stack.

use crate::ui::figures;
use profmon_model::{Function, Functions, Growth};

use crate::ui::scene::Scene;
use crate::ui::theme;

use crate::ui::widgets::table::{Rows, Table};
use profmon_units::{Nanos, Percent};
use ratatui::text::Line;

const WIDE: u16 = 100;
pub const NO_SAMPLES: &str = "No samples in this time. They are taken while profmon observes.";

fn percent(share: f64) -> String {
    Percent(share).to_string()
}

fn share(part: Nanos, whole: Nanos) -> Option<f64> {
    (part > Nanos::ZERO).then(|| part.share_of(whole))
}

fn waiting(function: &Function) -> Option<f64> {
    (function.wait_ns > Nanos::ZERO).then(|| function.wait_ns.as_f64())
}

/// The rows are in the order of `functions.all`. Shares are of the running time.
pub fn table<'a>(title: String, functions: &Functions, by_waiting: bool) -> Table<'a> {
    let running = functions.running_ns;
    let rows = Rows::new(title, functions.all.clone(), |it| it.name.clone())
        .text("", |it| it.name.to_string())
        .text("", |it| {
            let file = it.place.as_ref().map(ToString::to_string).unwrap_or_default();
            Line::styled(file.rsplit('/').next().unwrap_or_default().to_owned(), theme::FAINT)
        })
        .if_as_wide_as(WIDE)
        .duration("self time", |it| it.self_ns)
        .if_as_wide_as(WIDE)
        .figure("self", percent, move |it| share(it.self_ns, running))
        .sorted()
        .figure("total", percent, move |it| share(it.total_ns, running))
        .figure("waiting", figures::time, waiting)
        .if_as_wide_as(64);
    if by_waiting { rows.sorted() } else { rows }.or_else(NO_SAMPLES)
}

/// The busiest functions, for the overview. None if no thread was seen running.
pub fn summary<'a>(scene: &Scene) -> Option<Table<'a>> {
    let functions = scene.functions(None, None);
    let running = functions.running_ns;
    let busy = functions.all.iter().filter(|it| it.self_ns > Nanos::ZERO).cloned();
    let rows = Rows::new("Functions", busy, |it| it.name.clone())
        .text("", |it| it.name.to_string())
        .figure("self", percent, move |it| share(it.self_ns, running))
        .sorted()
        .figure("total", percent, move |it| share(it.total_ns, running));
    (running > Nanos::ZERO).then(|| rows.or_else(NO_SAMPLES))
}

/// The callers or the callees of one function.
pub fn calls<'a>(title: &str, calls: Vec<Function>, running: Nanos, by_waiting: bool) -> Table<'a> {
    let rows = Rows::new(title, calls, |it| it.name.clone())
        .text("", |it| it.name.to_string())
        .figure("total", percent, move |it| share(it.total_ns, running))
        .sorted()
        .figure("waiting", figures::time, waiting);
    if by_waiting { rows.sorted() } else { rows }.or_else("None.")
}

pub fn growth<'a>(scene: &'a Scene) -> Table<'a> {
    let all = Growth::all(scene.model, &scene.model.profiles.within(&scene.time_of_figures()));
    let (total, depth) =
        (Growth::total_bytes(&all).max(1), usize::from(scene.area.width / 28).max(2));
    Rows::new("Growth, by first touch (not the live heap)", all, |it| it.own.clone())
        .text("", move |it| it.headline(depth))
        .number("≈grew by", figures::size, |it| it.bytes)
        .sorted()
        .figure("share", percent, move |it| Some(it.bytes as f64 / total as f64))
        .or_else("The process has not grown in this time.")
}
