//! One counter, gauge or region as a large chart.

use super::screen::Screen;
use crate::ui::figures;
use crate::ui::keys::{self, Binding};
use crate::ui::scene::Scene;
use crate::ui::tables::tracks;
use crate::ui::widgets::list::List;
use profmon_model::Model;
use profmon_update::Track;
use ratatui::buffer::Buffer;
use ratatui::widgets::Widget;

pub struct TrackScreen(pub Track);

impl Screen for TrackScreen {
    fn title(&self, model: &Model) -> String {
        figures::name_of(self.0, model)
    }

    fn draw(&self, scene: &Scene, _: &[List], buffer: &mut Buffer) {
        let mut chart = tracks::chart(self.0, scene);
        let level = scene.model.tracks.level(self.0, &scene.time_of_figures());
        let label = if matches!(self.0, Track::Counter(_)) { "total" } else { "value" };
        chart.facts = chart
            .facts
            .maybe("lowest", level.map(|level| (chart.format)(level.low)))
            .maybe("highest", level.map(|level| (chart.format)(level.high)))
            .maybe(label, tracks::exact(self.0, scene).map(|exact| exact.0));
        chart.render(scene.area, buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::CURSOR, keys::ZOOM, keys::FIGURES]
    }
}
