//! One thread: its totals, its load over time, and the stack at which it waits now.

use super::screen::Screen;
use crate::ui::figures::Facts;
use crate::ui::keys::{self, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::{threads, tracks};
use crate::ui::theme;
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::{list::List, source, table::Rows};
use profmon_model::{Model, Place, Step};
use profmon_units::{Bytes, Grouped, Percent};
use profmon_update::OsThread;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::text::Line;
use ratatui::widgets::Widget;

/// It holds the thread's id.
pub struct ThreadScreen(pub u32);

impl ThreadScreen {
    fn place(&self, model: &Model) -> Option<Place> {
        model.doing.get(&self.0)?.stack.map(Place::whole)
    }
    fn thread<'a>(&self, model: &'a Model) -> Option<&'a OsThread> {
        model.os_threads.iter().find(|thread| thread.tid == self.0)
    }
}

fn facts(thread: &OsThread) -> [Facts; 2] {
    let scheduling = Facts::default()
        .with("ran", thread.cpu_ns)
        .maybe("lacked a CPU", thread.runnable_ns)
        .maybe("waits", thread.waits.map(Grouped))
        .maybe("preemptions", thread.preemptions.map(Grouped));
    let traffic = Facts::default()
        .maybe("page faults", thread.minor_faults.map(Grouped))
        .maybe("from disk", thread.major_faults.map(Grouped))
        .maybe("read", thread.read_bytes.map(Bytes))
        .maybe("written", thread.written_bytes.map(Bytes));
    [scheduling, traffic]
}

impl Screen for ThreadScreen {
    fn title(&self, model: &Model) -> String {
        let name = self.thread(model).map_or_else(|| "(ended)".into(), |it| it.name.clone());
        format!("{name} {}", self.0)
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let model = scene.model;
        let place = self.place(model);
        let steps = place.map(|place| place.steps(model)).unwrap_or_default();
        let is_cut = place.is_some_and(|place| place.is_cut(model));
        let title =
            if is_cut { "Stack, without its outer frames" } else { "Stack, innermost first" };
        let style = |step: &Step<'_>| if step.is_system() { theme::FAINT } else { theme::PLAIN };
        let own = steps.iter().position(|step| !step.is_system()).unwrap_or(0);
        let table = Rows::new(title, steps.into_iter().enumerate(), |it| it.0)
            .text("", move |(_, step)| Line::styled(step.function().to_string(), style(step)))
            .text("place", move |(_, step)| {
                Line::styled(step.short_place().to_string(), style(step))
            })
            .in_fixed_order()
            .preselecting(own)
            .or_else("The observer has not seen this thread's stack.");
        choices.arrange_all([table])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let steps =
            self.place(scene.model).map(|place| place.steps(scene.model)).unwrap_or_default();
        let selected = lists[0].selected_row().and_then(|index| steps.get(index));
        let excerpt = selected.and_then(|step| scene.excerpt(&step.place()?, None));
        let stack_height = match excerpt {
            Some(_) => scene.area.height * 3 / 5,
            None => lists[0].full_height().min(scene.area.height / 2),
        };
        let heights = [Length(3), Fill(1), Length(stack_height)];
        let [top, chart, stack] = Layout::vertical(heights).areas(scene.area);
        let now = threads::doing_now(self.0, scene.model).map(|it| format!(" Now {it}"));
        write(&Line::styled(now.unwrap_or_default(), theme::STRONG), row(top, 0), buffer);
        for (index, facts) in self.thread(scene.model).map(facts).into_iter().flatten().enumerate()
        {
            write(&facts.line(top.width), row(top, index + 1), buffer);
        }
        let bars = threads::bars(self.0, scene.chart_columns(), scene);
        let percent = |share| Percent(share).to_string();
        tracks::chart_of("Running".to_owned(), bars, percent, scene).render(chart, buffer);
        lists[0].render(
            source::draw_by(excerpt.as_deref(), lists[0].full_height(), stack, buffer),
            buffer,
        );
    }

    fn prose(&self, scene: &Scene) -> Vec<String> {
        let facts = self.thread(scene.model).map(facts).into_iter().flatten();
        let now = threads::doing_now(self.0, scene.model).map(|it| format!("Now {it}"));
        now.into_iter().chain(facts.map(|facts| facts.line(u16::MAX).to_string())).collect()
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::CURSOR, keys::ZOOM]
    }
}
