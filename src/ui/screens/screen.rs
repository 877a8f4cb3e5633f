//! What the app asks of every screen.

use crate::model::Model;
use crate::ui::keys::{Action, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::widgets::list::List;
use crate::update::{SeriesId, Tick};
use ratatui::buffer::Buffer;

pub trait Screen {
    /// Its part of the path in the header.
    fn title(&self, model: &Model) -> String;

    fn lists<'a>(&'a self, _scene: &'a Scene, _choices: &Choices) -> Vec<List<'a>> {
        Vec::new()
    }

    /// Into `scene.area`.
    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer);

    /// Beyond those of its tables, the most useful first.
    fn bindings(&self) -> &'static [&'static Binding] {
        &[]
    }

    /// Whether the arrows lead from one table into the next.
    fn flows(&self) -> bool {
        false
    }

    /// False for an action that is not its own.
    fn act(&mut self, _action: Action, _scene: &Scene) -> bool {
        false
    }

    /// The tick that it shows.
    fn tick(&self) -> Option<(SeriesId, &Tick)> {
        None
    }
}
