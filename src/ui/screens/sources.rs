//! The source lines behind an answer, with the whole screen to themselves.

use super::screen::Screen;
use crate::model::{Cause, Model};
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::list::List;
use crate::ui::widgets::{panel, source};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Direction, Layout};
use ratatui::text::Line;

const NO_SOURCE: &str =
    " No source file is here, or the program has no line tables. Build it with -g.";

/// It shows the line that lost the time, and then that of each thread that it waited for.
pub struct SourcesScreen(pub Option<Cause>);

impl Screen for SourcesScreen {
    fn title(&self, _: &Model) -> String {
        "Source".to_owned()
    }

    fn draw(&self, scene: &Scene, _: &[List], buffer: &mut Buffer) {
        let excerpts: Vec<_> = self
            .0
            .iter()
            .flat_map(|cause| super::answer::sources_of(cause, scene))
            .take(3)
            .collect();
        if excerpts.is_empty() {
            return panel::write(&Line::styled(NO_SOURCE, theme::FAINT), scene.area, buffer);
        }
        let direction = if scene.area.width >= source::WIDE {
            Direction::Horizontal
        } else {
            Direction::Vertical
        };
        let areas =
            Layout::new(direction, vec![Constraint::Fill(1); excerpts.len()]).split(scene.area);
        excerpts
            .iter()
            .zip(&*areas)
            .for_each(|(excerpt, area)| source::draw(excerpt, *area, buffer));
    }
}
