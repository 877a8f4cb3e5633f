//! The requests that are kept whole.

use crate::report::sentences::request_in_words;
use crate::ui::figures;
use crate::ui::keys::Action;
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::widgets::table::{Rows, Table};
use profmon_model::{Model, RequestCause};
use profmon_units::Nanos;
use profmon_update::{NameId, Request};

/// Those of one interval, or of all that are no part of another kept request.
pub fn table<'a>(name: Option<NameId>, scene: &'a Scene) -> Option<Table<'a>> {
    let model = scene.model;
    let requests: Vec<&Request> = match name {
        Some(name) => model.requests.of(name).iter().chain(model.open_request(name)).collect(),
        None => scene
            .whole_requests()
            .iter()
            .filter_map(|&(name, at_ns)| model.requests.find(name, at_ns))
            .filter(|it| model.traffic_of(it.root.name).is_none_or(|it| !it.is_blocking))
            .collect(),
    };
    if requests.is_empty() {
        return None;
    }
    let has_polls = model.process.has_probe;
    let rows =
        Rows::new("Slow requests, whole run", requests, |it| (it.root.name, it.root.start_ns))
            .text("", |it| request_in_words(it, model))
            .text("why", |it| {
                let sentence = RequestCause::of(it, scene.long_polls(), model).sentence;
                sentence.split_once(": ").map_or(&*sentence, |(_, reason)| reason).to_owned()
            })
            .if_as_wide_as(90)
            .written(
                "at",
                8,
                |it| {
                    (
                        scene.time_of_day(it.root.start_ns).format("%H:%M:%S"),
                        crate::ui::theme::PLAIN,
                    )
                },
                |it| Some(it.root.start_ns.0 as f64),
            )
            .if_as_wide_as(64)
            .duration("took", |it| it.root.duration_ns)
            .sorted()
            .figure("longest poll", figures::time, |it| {
                it.root.longest_poll_ns().map(Nanos::as_f64)
            })
            .if_as_wide_as(if has_polls { 120 } else { u16::MAX });
    Some(rows.opens(|it| Some(Link::Request(it.root.name, it.root.start_ns))).or_else(""))
}

pub fn delayed<'a>(requests: Vec<&'a Request>, model: &'a Model) -> Table<'a> {
    Rows::new("Requests that it delayed", requests, |it| (it.root.name, it.root.start_ns))
        .text("", |it| request_in_words(it, model))
        .duration("took", |it| it.root.duration_ns)
        .sorted()
        .opens(|it| Some(Link::Request(it.root.name, it.root.start_ns)))
        .or_else("")
}

/// Moves `shown` to a slower or a faster request of its name. Returns whether the action was for that.
pub fn step(shown: &mut Request, action: Action, model: &Model) -> bool {
    let Action::Cursor(steps) = action else { return false };
    let kept = model.requests.of(shown.root.name);
    let place = kept.iter().position(|it| it.root.start_ns == shown.root.start_ns);
    if let Some(next) = kept.get(place.map_or(0, |it| it.saturating_add_signed(steps as isize))) {
        *shown = next.clone();
    }
    true
}
