//! The help screen, which lists every key.

use super::screen::Screen;
use crate::model::Model;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::widgets::{list::List, table::Rows};
use crate::ui::{keys, theme};
use ratatui::buffer::Buffer;
use ratatui::text::Line;
use ratatui::widgets::Widget;

pub struct HelpScreen;

impl Screen for HelpScreen {
    fn title(&self, _: &Model) -> String {
        "Help".to_owned()
    }

    fn lists<'a>(&'a self, _: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let symbols = [
            ("▂▃▄", "A column is the highest value of its time; a full lane, the budget"),
            ("!", "A late tick: over its budget, or started late"),
            ("▒", "A tick that still runs past its budget, or one that does not come"),
            ("◆", "A mark"),
        ];
        let keys = keys::ALL.iter().map(|binding| (binding.label, binding.help));
        let table = Rows::new("Keys", keys.chain(symbols), |(_, help)| *help)
            .text("", |(label, _)| Line::styled(*label, theme::KEY))
            .text("", |(_, help)| *help)
            .in_fixed_order()
            .or_else("");
        choices.arrange_all([table])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        lists[0].render(scene.area, buffer);
    }
}
