//! All findings, how time is measured, and the marks.

use super::screen::Screen;
use crate::model::{Model, Severity};
use crate::report::sentences::Remark;
use crate::ui::link::Link;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::marks;
use crate::ui::widgets::{findings, list::List, table::Rows};
use crate::units::Amount;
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
        let width = scene.area.width.saturating_sub(4);
        let of_finding = |remark: &Remark| {
            let lines = findings::lines(std::slice::from_ref(remark), width);
            lines.into_iter().map(|line| (line, remark.pointer)).collect::<Vec<_>>()
        };
        let mut rest = findings::asides(scene.findings(), scene.model, width);
        rest.extend(findings::lines(clock_note(scene.model).as_slice(), width));
        let lines = scene
            .findings()
            .iter()
            .flat_map(of_finding)
            .chain(rest.into_iter().map(|line| (line, None)));
        let findings = Rows::new("Findings", lines.enumerate(), |(index, _)| *index)
            .text("", |(_, (line, _))| line.clone())
            .opens(|(_, (_, pointer))| pointer.map(Link::Finding))
            .in_fixed_order()
            .or_else("");
        choices.arrange_all([findings, marks::table(scene)])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let height = lists[0].full_height().min(scene.area.height * 2 / 3);
        let [top, bottom] = Layout::vertical([Length(height), Fill(1)]).areas(scene.area);
        lists[0].render(top, buffer);
        lists[1].render(bottom, buffer);
    }

    fn flows(&self) -> bool {
        true
    }
}
