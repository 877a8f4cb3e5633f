//! The source lines behind an answer, with the whole screen to themselves.

use super::screen::Screen;
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::list::List;
use crate::ui::widgets::{panel, source};
use profmon_model::{Cause, Model};
use profmon_update::NameId;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Direction, Layout};
use ratatui::text::Line;

const NO_LINE: &str = " No line is known: the program has no line tables. Build it with -g.";

/// It shows the line that lost the time, and then that of each thread that it waited for.
pub struct SourcesScreen {
    pub cause: Option<Cause>,
    /// Without a stack, the line that names this scope is shown.
    pub blamed: Option<NameId>,
}

impl SourcesScreen {
    fn why_none(&self, model: &Model) -> String {
        let steps =
            self.cause.iter().filter_map(|it| it.place).flat_map(|it| it.telling_steps(model));
        let of_stack = steps.filter(|step| !step.is_system()).find_map(|step| step.place());
        let of_name = || model.names.get(&self.blamed?)?.place.clone();
        of_stack.or_else(of_name).map_or_else(
            || NO_LINE.to_owned(),
            |place| format!(" The line is {place}, but that file is not here."),
        )
    }
}

impl Screen for SourcesScreen {
    fn title(&self, _: &Model) -> String {
        "Source".to_owned()
    }

    fn draw(&self, scene: &Scene, _: &[List], buffer: &mut Buffer) {
        let mut excerpts: Vec<_> = self
            .cause
            .iter()
            .flat_map(|cause| super::answer::sources_of(cause, scene))
            .take(3)
            .collect();
        if excerpts.is_empty() {
            excerpts.extend(self.blamed.and_then(|name| scene.excerpt_of_name(name)));
        }
        if excerpts.is_empty() {
            return panel::write(
                &Line::styled(self.why_none(scene.model), theme::FAINT),
                scene.area,
                buffer,
            );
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
