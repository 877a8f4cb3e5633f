//! The processes of a `run` or of a recording.

use super::screen::Screen;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::processes::{self, Candidate};
use crate::ui::widgets::list::List;
use profmon_model::Model;
use ratatui::buffer::Buffer;
use ratatui::widgets::Widget;

pub struct ProcessesScreen(pub Vec<Candidate>);

impl Screen for ProcessesScreen {
    fn title(&self, _: &Model) -> String {
        "Processes".to_owned()
    }

    fn lists<'a>(&'a self, _: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        choices.arrange_all([processes::table(&self.0)])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        lists[0].render(scene.area, buffer);
    }
}
