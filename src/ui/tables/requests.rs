//! The requests that the probe has kept.

use crate::model::RequestCause;
use crate::report::sentences::request_in_words;
use crate::ui::figures;
use crate::ui::link::Link;
use crate::ui::scene::Scene;
use crate::ui::widgets::table::{Rows, Table};
use crate::units::Nanos;
use crate::update::{NameId, Request};

/// Those of one interval, or of all that are no part of another kept request.
pub fn table<'a>(name: Option<NameId>, scene: &'a Scene) -> Option<Table<'a>> {
    let model = scene.model;
    let requests: Vec<&Request> = match name {
        Some(name) => model.requests.of(name).iter().collect(),
        None => scene
            .whole_requests()
            .iter()
            .filter_map(|&(name, at_ns)| model.requests.find(name, at_ns))
            .collect(),
    };
    if requests.is_empty() {
        return None;
    }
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
            .if_as_wide_as(120);
    Some(rows.opens(|it| Some(Link::Request(it.root.name, it.root.start_ns))).or_else(""))
}
