//! One tick: why it was slow, its flame chart, what the other lanes did, and its tree.

mod answer;
mod split;
mod timeline;

use super::screen::Screen;
use crate::model::{Branch, Cause, Model, Severity, Usual};
use crate::report::sentences::Remark;
use crate::ui::figures::{self, Facts};
use crate::ui::keys::{self, Action, Binding};
use crate::ui::link::Link;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::theme;
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::table::Rows;
use crate::ui::widgets::{axis::Axis, bars, findings, list::List};
use crate::units::{Bytes, Nanos, counted};
use crate::update::{NameId, SeriesId, Tick};
use answer::Answer;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use std::sync::Arc;
use timeline::Timeline;

const MARKS_SHOWN: usize = 3;
const LEAST_TABLE_HEIGHT: u16 = 4;

/// Holds all that it shows, since the model moves on.
pub struct TickScreen {
    lane: SeriesId,
    tick: Tick,
    usual: Usual,
    /// The tick itself, with an empty path, and then its scopes.
    branches: Vec<Branch>,
    culprit: Vec<NameId>,
    cause: Option<Cause>,
    remarks: Vec<Remark>,
    timeline: Timeline,
}

impl TickScreen {
    pub fn new(lane: SeriesId, tick: Tick, model: &Model) -> Self {
        let usual = model.lanes.get(&lane).map(|it| Usual::of(it, model.clock)).unwrap_or_default();
        let cause = Cause::of(&tick, &usual, model);
        let severity = if tick.is_late() { Severity::Trouble } else { Severity::Note };
        let mut remarks = vec![Remark::new(severity, cause.sentence.clone())];
        let start = Cause::of_start(&tick, model).filter(|it| it.sentence != cause.sentence);
        remarks.extend(start.map(|it| Remark::new(severity, format!("It also {}", it.sentence))));
        Self::explained(lane, tick, usual, cause.path.clone(), Some(cause), remarks, model)
    }

    /// The lane's tick that has not ended, if there is one.
    pub fn unfinished(lane: SeriesId, model: &Model) -> Option<Self> {
        let observed = model.overdue(lane).cloned().map(Arc::new);
        let tick = Tick { observed, ..model.unfinished_tick(lane)? };
        let usual = Usual::of(model.lanes.get(&lane)?, model.clock);
        let path: Vec<NameId> =
            model.open_tick(lane)?[1..].iter().map(|scope| scope.name).collect();
        let place =
            if path.is_empty() { "no scope".to_owned() } else { model.path(path.iter().copied()) };
        let state =
            if model.is_running() { "is still running" } else { "never ended, and was last" };
        let cause = Cause::of_overdue(lane, model);
        let ending = cause.as_ref().map_or(". Only its open scopes are known".to_owned(), |it| {
            format!(": {}", it.sentence)
        });
        let sentence = format!("This tick {state} in {place}{ending}.");
        let remarks = vec![Remark::new(Severity::Trouble, sentence)];
        Some(Self::explained(lane, tick, usual, path, cause, remarks, model))
    }

    fn explained(
        lane: SeriesId,
        tick: Tick,
        usual: Usual,
        culprit: Vec<NameId>,
        cause: Option<Cause>,
        mut remarks: Vec<Remark>,
        model: &Model,
    ) -> Self {
        let mut branches = Branch::all_of(&tick, model.clock);
        let total_ns = model.clock.ns(tick.cycles);
        let outermost = branches.iter().filter(|branch| branch.depth() == 0);
        let own_ns = outermost.fold(total_ns, |rest, branch| rest - branch.total_ns);
        let Tick { allocations, allocated_bytes, .. } = tick;
        let whole =
            Branch { path: Vec::new(), calls: 1, total_ns, own_ns, allocations, allocated_bytes };
        branches.insert(0, whole);

        let marks = tick.tree.marks();
        let mut notes: Vec<String> = marks
            .iter()
            .take(MARKS_SHOWN)
            .map(|(ns, text)| format!("Mark at {}: {text}", *ns))
            .collect();
        if let more @ 1.. = marks.len().saturating_sub(MARKS_SHOWN) {
            notes.push(format!("{}, which i lists.", counted(more as u64, "more mark")));
        }
        if let left_out @ 1.. = tick.scopes_left_out {
            notes.push(format!(
                "The tree was full, and lacks {}.",
                counted(left_out.into(), "short scope")
            ));
        }
        let notes = notes.into_iter().map(|sentence| Remark::new(Severity::Note, sentence));
        remarks.extend(notes);
        let timeline = Timeline::new(lane, &tick, model);
        Self { lane, tick, usual, branches, culprit, cause, remarks, timeline }
    }

    fn facts(&self, model: &Model) -> Facts {
        let (tick, usage) = (&self.tick, self.tick.measured_usage());
        let style = if tick.over_budget { theme::LATE } else { theme::STRONG };
        let budget = model.lanes.get(&self.lane).and_then(|lane| lane.deadlines.budget_ns);
        Facts::default()
            .with("at", tick.time_of_day())
            .styled("took", Some(self.branches[0].total_ns), style)
            .maybe("budget", budget)
            .styled("", tick.started_late.then(|| started_late(tick, model)), theme::LATE)
            .maybe("on the CPU", usage.map(|usage| usage.cpu_ns))
            .maybe("allocated", model.has_heap_in_scopes().then_some(Bytes(tick.allocated_bytes)))
            .maybe("waits", usage.map(|usage| usage.waits))
            .maybe("preemptions", usage.map(|usage| usage.preemptions))
            .maybe("faults", usage.map(|it| it.minor_faults.saturating_add(it.major_faults)))
    }

    fn usual_ns(&self, branch: &Branch) -> Option<Nanos> {
        if branch.path.is_empty() {
            return Some(self.usual.duration_ns);
        }
        self.usual.branch(&branch.path).map(|usual| usual.total_ns)
    }

    fn name(&self, branch: &Branch, model: &Model) -> Line<'static> {
        let name = branch.path.last().copied().unwrap_or(self.lane.name);
        let hue = if branch.path.is_empty() { theme::FAINT } else { theme::hue(name) };
        let chip = Span::styled("  ".repeat(branch.path.len()) + "■ ", hue);
        Line::from(vec![chip, model.name(name).to_string().into()])
    }
}

fn started_late(tick: &Tick, model: &Model) -> String {
    tick.late_by_ns(model.clock)
        .map_or("started late".to_owned(), |ns| format!("started {ns} late"))
}

impl Screen for TickScreen {
    fn title(&self, model: &Model) -> String {
        format!("{} › #{}", model.name(self.lane.name), self.tick.number)
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let model = scene.model;
        let total = |branch: &&Branch| {
            let is_to_blame = !self.culprit.is_empty() && branch.path == self.culprit;
            (branch.total_ns.to_string(), if is_to_blame { theme::LATE } else { theme::PLAIN })
        };
        let table = Rows::new("Scopes", &self.branches, |branch| branch.path.clone())
            .text("", |branch| self.name(branch, model))
            .picture(
                |_| Axis::default(),
                |branch, area, buffer| {
                    let share =
                        branch.total_ns.as_f64() / self.branches[0].total_ns.max(Nanos(1)).as_f64();
                    let hue = branch.path.last().map_or(theme::FAINT, |&name| theme::hue(name));
                    bars::lying(share, hue, area, buffer);
                },
            )
            .if_as_wide_as(110)
            .number("calls", figures::amount, |branch| branch.calls)
            .written("total", 8, total, |_| None)
            .duration("self", |branch| branch.own_ns)
            .figure("usual", figures::time, |branch| self.usual_ns(branch).map(Nanos::as_f64))
            .figure("allocs", figures::amount, |it| {
                model.has_heap_in_scopes().then_some(it.allocations as f64)
            })
            .if_as_wide_as(96)
            .figure("allocated", figures::size, |it| {
                model.has_heap_in_scopes().then_some(it.allocated_bytes as f64)
            })
            .if_as_wide_as(70)
            .in_fixed_order()
            .preselecting(&self.culprit)
            .opens(|branch| {
                let of_scope = branch.path.last().map(|&name| Link::to_scope(name));
                Some(of_scope.unwrap_or(Link::Histogram(self.lane)))
            })
            .or_else("");
        choices.arrange_all([table])
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let area = scene.area;
        let lines = findings::lines(&self.remarks, area.width);
        let text_height = (lines.len() as u16).min(area.height / 4);
        let room = area.height.saturating_sub(1 + text_height);
        let answer = self
            .cause
            .as_ref()
            .map(|it| Answer::new(it, self.tick.observed.as_deref(), scene.model));
        // The answer comes before the other lanes, and before most of the table.
        let spare = room.saturating_sub(
            self.timeline.own_height() + lists[0].full_height().min(LEAST_TABLE_HEIGHT),
        );
        let answer_height = answer.as_ref().map_or(0, Answer::full_height).min(spare.max(room / 3));
        let room = room - answer_height;
        let table_height =
            if answer_height > 0 { LEAST_TABLE_HEIGHT.max(room / 3) } else { room / 2 };
        let timeline_height = self
            .timeline
            .full_height()
            .min(room - lists[0].full_height().min(table_height).min(room / 2));
        let heights = [
            Length(1),
            Length(text_height),
            Length(timeline_height),
            Length(answer_height),
            Fill(1),
        ];
        let [top, text, timeline, panels, tree] = Layout::vertical(heights).areas(area);
        if let Some(answer) = answer {
            answer.draw(panels, buffer);
        }
        write(&self.facts(scene.model).line(top.width), top, buffer);
        lines.iter().enumerate().for_each(|(index, line)| write(line, row(text, index), buffer));
        let selected = lists[0].selected_row().map_or(&[][..], |row| &self.branches[row].path);
        self.timeline.draw(selected, scene.model, timeline, buffer);
        lists[0].render(tree, buffer);
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::NEIGHBOUR, keys::AROUND, keys::LATE, keys::ZOOM, keys::WORST, keys::GO_TO]
    }

    fn act(&mut self, action: Action, _: &Scene) -> bool {
        match action {
            Action::ZoomIn => self.timeline.zoom(1),
            Action::ZoomOut => self.timeline.zoom(-1),
            _ => return false,
        }
        true
    }

    fn tick(&self) -> Option<(SeriesId, &Tick)> {
        Some((self.lane, &self.tick))
    }
}
