//! One tick: why it was slow, its flame chart, what the other lanes did, and its tree.

mod split;
mod timeline;

use super::answer::{self, Answer};
use super::screen::Screen;
use crate::report::sentences::Remark;
use crate::ui::figures::{self, Facts};
use crate::ui::keys::{self, Action, Binding};
use crate::ui::link::Link;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::source_file::Excerpt;
use crate::ui::tables::{lanes, tracks};
use crate::ui::theme;
use crate::ui::widgets::panel::{row, write};
use crate::ui::widgets::source;
use crate::ui::widgets::table::Rows;
use crate::ui::widgets::{axis::Axis, bars, findings, list::List};
use profmon_model::{Branch, Cause, Model, Severity, Usual};
use profmon_units::{Bytes, Nanos, counted};
use profmon_update::{NameId, SeriesId, Tick};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use std::rc::Rc;
use std::sync::Arc;
use timeline::Timeline;

const MARKS_SHOWN: usize = 3;
const LEAST_TABLE_HEIGHT: u16 = 4;
const SOURCE_HEIGHT: u16 = 11;
const LEAST_CHART_HEIGHT: u16 = 6;
/// The charts below a tick show at least this much time around it.
const AROUND_NS: Nanos = profmon_units::SECOND.times(4);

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
    /// They follow the remarks.
    notes: Vec<Remark>,
    has_ended: bool,
    timeline: Timeline,
}

fn sentences(lane: SeriesId, tick: &Tick, cause: &Cause, model: &Model) -> Vec<Remark> {
    let severity = match model.shortest_stall(lane) {
        _ if tick.is_late() => Severity::Trouble,
        Some(stall_ns) if model.clock.ns(tick.cycles) >= stall_ns => Severity::Warning,
        _ => Severity::Note,
    };
    let start = Cause::of_start(tick, model).filter(|it| it.sentence != cause.sentence);
    let all = [cause.sentence.clone()]
        .into_iter()
        .chain(start.map(|it| format!("It also {}", it.sentence)));
    all.map(|sentence| Remark::new(severity, sentence)).collect()
}

impl TickScreen {
    pub fn new(lane: SeriesId, tick: Tick, model: &Model) -> Self {
        let usual = model.lanes.get(&lane).map(|it| Usual::of(it, model.clock)).unwrap_or_default();
        let cause = Cause::of(&tick, &usual, model);
        let remarks = sentences(lane, &tick, &cause, model);
        Self {
            has_ended: true,
            ..Self::explained(lane, tick, usual, cause.path.clone(), Some(cause), remarks, model)
        }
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
        remarks: Vec<Remark>,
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
        let notes =
            notes.into_iter().map(|sentence| Remark::new(Severity::Note, sentence)).collect();
        let timeline = Timeline::new(lane, &tick, model);
        Self {
            lane,
            tick,
            usual,
            branches,
            culprit,
            cause,
            remarks,
            notes,
            has_ended: false,
            timeline,
        }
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

    fn answer(&self, scene: &Scene) -> Option<Answer> {
        self.cause
            .as_ref()
            .map(|it| Answer::new(it, self.tick.observed.as_deref(), scene.unfolds, scene.model))
    }

    fn name_id(&self, branch: &Branch) -> NameId {
        branch.path.last().copied().unwrap_or(self.lane.name)
    }

    /// For the scope to blame it is the line that lost the time, where that is known.
    fn source(&self, selected: &Branch, scene: &Scene) -> Option<Rc<Excerpt>> {
        let cause = self.cause.as_ref().filter(|_| selected.path == self.culprit);
        cause
            .and_then(|cause| answer::source_of(cause, scene))
            .or_else(|| scene.excerpt_of_name(self.name_id(selected)))
    }

    /// The scopes, then as room allows the source, and the lane and the memory around this tick.
    fn draw_details(&self, scene: &Scene, scopes: Option<&List>, area: Rect, buffer: &mut Buffer) {
        let table_height = scopes.map_or(0, List::full_height);
        let selected = scopes.map_or(Some(0), List::selected_row);
        let excerpt = selected.and_then(|row| self.source(&self.branches[row], scene));
        let excerpt = excerpt.filter(|_| area.height >= table_height.min(6) + source::LEAST_HEIGHT);
        let wanted = match excerpt {
            Some(_) if area.width >= source::WIDE => {
                table_height.max(SOURCE_HEIGHT).max(area.height * 2 / 5)
            }
            Some(_) => table_height + SOURCE_HEIGHT,
            None => table_height,
        };
        let lane = scene.model.lanes.get(&self.lane);
        let charts = (area.height.saturating_sub(wanted) / LEAST_CHART_HEIGHT).min(2)
            * u16::from(lane.is_some());
        let share = |is_shown: bool| if is_shown { Fill(1) } else { Length(0) };
        let heights = [
            if charts > 0 { Length(wanted) } else { Fill(1) },
            share(charts > 0),
            match charts {
                2.. if tracks::is_memory_flat(scene) => Length(3),
                _ => share(charts > 1),
            },
        ];
        let [top, ticks, memory] = Layout::vertical(heights).areas(area);
        if let Some(scopes) = scopes {
            scopes.render(source::draw_by(excerpt.as_deref(), table_height, top, buffer), buffer);
        } else if let Some(excerpt) = &excerpt {
            source::draw(excerpt, top, buffer);
        }
        if let Some(lane) = lane.filter(|_| charts > 0) {
            let around =
                scene.around(self.tick.start_ns, AROUND_NS.max(self.branches[0].total_ns * 8));
            lanes::chart(self.lane, lane, &around).render(ticks, buffer);
            tracks::memory_chart(false, &around).render(memory, buffer);
        }
    }

    fn usual_ns(&self, branch: &Branch) -> Option<Nanos> {
        if branch.path.is_empty() {
            return Some(self.usual.duration_ns);
        }
        self.usual.branch(&branch.path).map(|usual| usual.total_ns)
    }

    fn name(&self, branch: &Branch, model: &Model) -> Line<'static> {
        let name = self.name_id(branch);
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
        if model.lanes.get(&self.lane).is_some_and(|it| it.deadlines.inferred.is_some()) {
            return Vec::new();
        }
        let total = |branch: &&Branch| {
            let is_to_blame = !self.culprit.is_empty() && branch.path == self.culprit;
            (branch.total_ns.to_string(), if is_to_blame { theme::LATE } else { theme::PLAIN })
        };
        let table = Rows::new("Scopes", &self.branches, |branch| branch.path.clone())
            .text("", |branch| self.name(branch, model))
            .text("", |branch| {
                let place =
                    model.names.get(&self.name_id(branch)).and_then(|name| name.place.as_ref());
                let place = place.map(ToString::to_string).unwrap_or_default();
                Line::styled(place.rsplit('/').next().unwrap_or_default().to_owned(), theme::FAINT)
            })
            .picture(
                |_| Axis::default(),
                |branch, area, buffer| {
                    let share =
                        branch.total_ns.as_f64() / self.branches[0].total_ns.max(Nanos(1)).as_f64();
                    let hue = branch.path.last().map_or(theme::FAINT, |&name| theme::hue(name));
                    bars::lying(share, hue, area, buffer);
                },
            )
            .if_as_wide_as(130)
            .number("calls", figures::amount, |branch| branch.calls)
            .written("total", 8, total, |_| None)
            .duration("self", |branch| branch.own_ns)
            .figure("usual", figures::time, |branch| self.usual_ns(branch).map(Nanos::as_f64))
            .figure("allocs", figures::amount, |it| {
                model.has_heap_in_scopes().then_some(it.allocations as f64)
            })
            .if_as_wide_as(104)
            .figure("allocated", figures::size, |it| {
                model.has_heap_in_scopes().then_some(it.allocated_bytes as f64)
            })
            .if_as_wide_as(90)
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
        let lines = findings::lines(&[&self.remarks[..], &self.notes].concat(), area.width);
        let text_height = (lines.len() as u16).min(area.height / 4);
        let room = area.height.saturating_sub(1 + text_height);
        let (answer, scopes) = (self.answer(scene), lists.first());
        let scopes_height = scopes.map_or(0, List::full_height);
        // The answer comes before the other lanes, and before most of the table.
        let spare =
            room.saturating_sub(self.timeline.own_height() + scopes_height.min(LEAST_TABLE_HEIGHT));
        let answer_height = answer.as_ref().map_or(0, Answer::full_height).min(spare.max(room / 3));
        let room = room - answer_height;
        let table_height =
            if answer_height > 0 { LEAST_TABLE_HEIGHT.max(room / 3) } else { room / 2 };
        let timeline_height =
            self.timeline.full_height().min(room - scopes_height.min(table_height).min(room / 2));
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
        let selected =
            scopes.and_then(List::selected_row).map_or(&[][..], |row| &self.branches[row].path);
        self.timeline.draw(selected, scene.model, timeline, buffer);
        self.draw_details(scene, scopes, tree, buffer);
    }

    fn prose(&self, scene: &Scene) -> Vec<String> {
        let facts = self.facts(scene.model).line(u16::MAX).to_string().trim().to_owned();
        let sentences =
            self.remarks.iter().chain(&self.notes).map(|remark| remark.sentence.clone());
        let panels = self.answer(scene).map(|it| it.as_text()).unwrap_or_default();
        [facts].into_iter().chain(sentences).chain(panels).collect()
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[
            keys::SOURCE,
            keys::COPY,
            keys::AROUND,
            keys::NEIGHBOUR,
            keys::LATE,
            keys::ZOOM,
            keys::WORST,
            keys::GO_TO,
            keys::UNFOLD,
        ]
    }

    fn cause(&self, _: &Model) -> Option<Cause> {
        self.cause.clone()
    }

    fn blamed(&self, _: &Model) -> Option<NameId> {
        Some(self.culprit.last().copied().unwrap_or(self.lane.name))
    }

    fn refresh(&mut self, model: &Model) {
        if self.has_ended {
            let cause = Cause::of(&self.tick, &self.usual, model);
            (self.remarks, self.cause) =
                (sentences(self.lane, &self.tick, &cause, model), Some(cause));
        }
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
