//! Running time and waiting time by function: a table with callers and callees, or a flame graph.

use super::screen::Screen;
use crate::ui::figures::{self, Facts};
use crate::ui::keys::{self, Action, Binding};
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::functions;
use crate::ui::theme;
use crate::ui::widgets::graph::{Graph, Node};
use crate::ui::widgets::{list::List, panel, source};
use profmon_model::{Functions, Model};
use profmon_units::Nanos;
use profmon_update::label::Label;
use profmon_update::{NameId, Spent};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::Layout;
use ratatui::text::Line;
use ratatui::widgets::Widget;

#[derive(Default)]
pub struct FunctionsView {
    /// None for all threads.
    thread: Option<Label>,
    /// None for inside and outside of all scopes.
    scope: Option<NameId>,
    is_waiting: bool,
    shows_graph: bool,
    graph: Graph,
}

impl FunctionsView {
    fn heading(&self, model: &Model) -> String {
        let threads =
            self.thread.as_ref().map_or("all threads".into(), |it| format!("thread {it}"));
        let scope = self.scope.map(|id| format!(" in {}", model.name(id))).unwrap_or_default();
        // Samples begin with the attach, and the process may be far older.
        let sampled =
            model.profiles.since().map(|since| format!(", sampled for {}", model.now_ns - since));
        let scope = scope + &sampled.unwrap_or_default();
        format!("{} time of {threads}{scope}", if self.is_waiting { "Waiting" } else { "Running" })
    }

    fn root(functions: &Functions, is_waiting: bool) -> Node<'_> {
        let paths = functions.paths.iter().filter(|it| it.is_waiting == is_waiting);
        Node::root(
            functions.all.iter().map(|it| &it.name),
            paths.map(|it| (&it.functions[..], it.ns.0)),
        )
    }

    fn next_scope(&self, model: &Model) -> Option<NameId> {
        let scopes = model.profiles.whole.0.keys().flat_map(|key| &key.scopes).copied();
        scopes.filter(|&scope| Some(scope) > self.scope).min()
    }

    fn next_thread(&self, model: &Model) -> Option<Label> {
        let keys = model.profiles.whole.0.keys().filter(|key| key.spent != Spent::Growth);
        thread_after(self.thread.as_ref(), keys.map(|key| &key.thread)).cloned()
    }
}

/// The threads follow each other by name. A sum such as `(other threads)` comes after the real ones.
fn thread_after<'a>(
    present: Option<&'a Label>,
    names: impl Iterator<Item = &'a Label>,
) -> Option<&'a Label> {
    let rank = |name: &'a Label| (name.raw().starts_with('('), name);
    names.map(rank).filter(|it| Some(*it) > present.map(rank)).min().map(|(_, name)| name)
}

impl Screen for FunctionsView {
    fn title(&self, _: &Model) -> String {
        "Functions".to_owned()
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        if self.shows_graph {
            return Vec::new();
        }
        let all = scene.functions(self.thread.as_ref(), self.scope);
        let main =
            choices.arrange(0, functions::table(self.heading(scene.model), &all, self.is_waiting));
        let [callers, callees] =
            main.selected_row().map(|it| all.neighbours(it)).unwrap_or_default();
        let list = |index, title, calls| {
            choices.arrange_unfiltered(
                index,
                functions::calls(title, calls, all.running_ns, self.is_waiting),
            )
        };
        vec![main, list(1, "Called by", callers), list(2, "Calls", callees)]
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        if let [main, callers, callees] = lists {
            let [top, bottom] = Layout::vertical([Fill(2), Fill(1)]).areas(scene.area);
            let [left, right] = Layout::horizontal([Fill(1), Fill(1)]).areas(bottom);
            let all = scene.functions(self.thread.as_ref(), self.scope);
            let place = main.selected_row().and_then(|row| all.all.get(row)?.place.as_ref());
            let excerpt =
                place.filter(|_| top.width >= source::WIDE).and_then(|it| scene.excerpt(it, None));
            main.render(source::draw_by(excerpt.as_deref(), top.height, top, buffer), buffer);
            callers.render(left, buffer);
            return callees.render(right, buffer);
        }
        let all = scene.functions(self.thread.as_ref(), self.scope);
        let facts =
            Facts::default().with("running", all.running_ns).with("waiting", all.waiting_ns);
        let inside = panel::titled(&self.heading(scene.model), facts, scene.area, buffer);
        if Nanos::ZERO == if self.is_waiting { all.waiting_ns } else { all.running_ns } {
            return panel::write(
                &Line::styled(functions::NO_SAMPLES, theme::FAINT),
                inside,
                buffer,
            );
        }
        self.graph.draw(&Self::root(&all, self.is_waiting), figures::time, inside, buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        use keys::{FIGURES, GRAPH, SCOPE, THREAD, UNFOLD, WAITING, WALK, ZOOM};
        if self.shows_graph {
            &[WALK, GRAPH, WAITING, THREAD, SCOPE, FIGURES, ZOOM, UNFOLD]
        } else {
            &[GRAPH, WAITING, THREAD, SCOPE, FIGURES, ZOOM, UNFOLD]
        }
    }

    fn act(&mut self, action: Action, scene: &Scene) -> bool {
        match action {
            Action::Graph => self.shows_graph ^= true,
            Action::NextMode => self.is_waiting ^= true,
            Action::NextThread => self.thread = self.next_thread(scene.model),
            Action::NextScope => self.scope = self.next_scope(scene.model),
            _ if self.shows_graph => {
                let all = scene.functions(self.thread.as_ref(), self.scope);
                return self.graph.act(action, &Self::root(&all, self.is_waiting));
            }
            _ => return false,
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sum_of_the_other_threads_comes_after_the_real_threads() {
        let names = ["(other threads)", "sleeper", "main", "main"].map(Label::from);
        let next = |present| thread_after(present, names.iter());
        let order = std::iter::successors(next(None), |name| next(Some(name)));
        assert!(order.map(Label::raw).eq(["main", "sleeper", "(other threads)"]));
    }
}
