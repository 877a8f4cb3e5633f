//! All findings, how time is measured, and the marks.

use super::screen::Screen;
use crate::report::sentences::Remark;
use profmon_model::{Model, Severity};

use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{findings::table, marks};
use crate::ui::widgets::findings::{self, Findings};
use crate::ui::widgets::list::List;
use crate::ui::widgets::panel::{columns, row, write};
use profmon_units::Amount;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::widgets::Widget;

pub struct DetailsScreen;

fn clock_note(model: &Model) -> Option<Remark> {
    let clock = model.clock;
    let sentence = format!(
        "Durations are counted in {}, {} a second. An empty scope measures {}: the probe's own share.",
        clock.unit(),
        Amount(1e9 / clock.ns_per_cycle),
        clock.ns(clock.scope_overhead)
    );
    model.process.has_probe.then_some(Remark::new(Severity::Note, sentence))
}

impl Screen for DetailsScreen {
    fn title(&self, _: &Model) -> String {
        "Findings".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        choices.arrange_all([table(scene), marks::table(scene)])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let (remarks, summary) = (scene.findings(), scene.summary());
        let text = Findings::new(remarks, summary, &lists[0], scene.model, scene.area.width);
        let note =
            findings::lines(clock_note(scene.model).as_slice(), scene.area.width.saturating_sub(1));
        let heights = [
            Length(text.full_height().min(scene.area.height * 3 / 4)),
            Length(note.len() as u16),
            Fill(1),
        ];
        let [top, middle, bottom] = Layout::vertical(heights).areas(scene.area);
        text.draw(&lists[0], top, buffer);
        for (index, line) in note.iter().enumerate() {
            write(line, columns(row(middle, index), 1, middle.width), buffer);
        }
        lists[1].render(bottom, buffer);
    }

    fn flows(&self) -> bool {
        true
    }
}
