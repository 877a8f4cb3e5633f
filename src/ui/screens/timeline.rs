//! Every thread on one time axis, below the process's use of what it can run out of.

use super::screen::Screen;
use crate::model::Model;
use crate::report::sentences::in_words;
use crate::ui::figures::Facts;
use crate::ui::keys::{self, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::threads;
use crate::ui::theme;
use crate::ui::widgets::list::List;
use crate::ui::widgets::panel::write;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

pub struct TimelineView;

impl Screen for TimelineView {
    fn title(&self, _: &Model) -> String {
        "Timeline".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        choices.arrange_all([threads::table(scene)])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let [top, table, legend] =
            Layout::vertical([Length(1), Fill(1), Length(1)]).areas(scene.area);
        let threads = Facts::default().with("threads", scene.model.os_threads.len());
        let facts = scene.model.limits.iter().fold(threads, |facts, (resource, limit)| {
            let (name, use_of_it) = in_words(*resource, *limit);
            facts.with(name, use_of_it)
        });
        write(&facts.line(top.width), top, buffer);
        lists[0].render(table, buffer);
        let signs = [
            Span::styled(" ▂▄▇", theme::RATE),
            " running, up to a core   ".into(),
            Span::styled("▒", theme::WARNING),
            " waiting for a CPU   blank: blocked".into(),
        ];
        write(&Line::from_iter(signs), legend, buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::CURSOR, keys::ZOOM]
    }
}
