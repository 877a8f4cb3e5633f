//! Counters and gauges, then the CPU's load: of the process, and of each thread.

use super::screen::Screen;
use crate::ui::keys::{self, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{threads, tracks};
use crate::ui::widgets::list::List;
use profmon_model::Model;
use profmon_update::Track;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::widgets::Widget;

pub struct CountersView;

impl Screen for CountersView {
    fn title(&self, _: &Model) -> String {
        "Counters".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        choices.arrange_all([
            tracks::counters(scene).with_strips(),
            threads::table(scene).with_strips(),
        ])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let for_lists = scene.area.height * 4 / 5;
        let threads = lists[1].height_within(for_lists / 2);
        let counters = lists[0].height_within(for_lists - threads);
        let threads = lists[1].height_within(for_lists - counters);
        let heights = [Length(counters), Fill(1), Length(threads)];
        let [top, middle, bottom] = Layout::vertical(heights).areas(scene.area);
        lists[0].render(top, buffer);
        let mut cpu = tracks::chart(Track::Cpu, scene);
        let model = scene.model;
        cpu.facts = cpu.facts.maybe("CPU time", model.system.cpu_ns);
        cpu.facts = cpu.facts.with("wall time", model.now_ns.age());
        cpu.render(middle, buffer);
        lists[1].render(bottom, buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::CURSOR, keys::ZOOM, keys::FIGURES]
    }

    fn flows(&self) -> bool {
        true
    }
}
