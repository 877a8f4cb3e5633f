//! Every scope, interval and lane, on one logarithmic axis.

use super::screen::Screen;
use crate::model::Model;
use crate::ui::keys::{self, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::durations;
use crate::ui::widgets::list::List;
use crate::update::Kind;
use ratatui::buffer::Buffer;
use ratatui::widgets::Widget;

pub struct DurationsView;

impl Screen for DurationsView {
    fn title(&self, _: &Model) -> String {
        "Durations".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        choices.arrange_all([durations::table(&[Kind::Scope, Kind::Interval, Kind::Tick], scene)])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        lists[0].render(scene.area, buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::FILTER, keys::SORT, keys::FIGURES, keys::ZOOM]
    }
}
