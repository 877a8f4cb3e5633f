//! What the app asks of every screen.

use crate::ui::keys::{Action, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::widgets::list::List;
use profmon_model::Model;
use profmon_update::{SeriesId, Tick};
use ratatui::buffer::Buffer;

pub trait Screen {
    /// The screen's part of the path in the header.
    fn title(&self, model: &Model) -> String;

    fn lists<'a>(&'a self, _scene: &'a Scene, _choices: &Choices) -> Vec<List<'a>> {
        Vec::new()
    }

    /// Draws the screen into `scene.area`.
    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer);

    /// The screen's keys apart from those of its tables, with the most useful first.
    fn bindings(&self) -> &'static [&'static Binding] {
        &[]
    }

    /// Whether the arrow keys move the selection from one table into the next.
    fn flows(&self) -> bool {
        false
    }

    /// Lets a screen that holds its own copy of something take in the names that have come since.
    fn refresh(&mut self, _model: &Model) {}

    /// Returns whether the screen has used the action.
    fn act(&mut self, _action: Action, _scene: &Scene) -> bool {
        false
    }

    /// What the screen says beside its tables, as plain lines for the clipboard.
    fn prose(&self, _scene: &Scene) -> Vec<String> {
        Vec::new()
    }

    /// Whether it shows all processes, and so needs `Scene::sheet`.
    fn is_timeline(&self) -> bool {
        false
    }

    /// The time of the request that the screen shows.
    fn time(&self) -> Option<std::ops::Range<profmon_units::Time>> {
        None
    }

    /// Why the tick or the poll on the screen was slow.
    fn cause(&self, _model: &Model) -> Option<profmon_model::Cause> {
        None
    }

    /// The scope or span that lost the time, or else the tick or the request itself.
    fn blamed(&self, _model: &Model) -> Option<profmon_update::NameId> {
        None
    }

    /// The tick that the screen shows, with its lane.
    fn tick(&self) -> Option<(SeriesId, &Tick)> {
        None
    }
}
