//! The panels that answer why a tick or a poll was slow: its stack, and who or what is behind that.

use crate::ui::figures::Facts;
use crate::ui::widgets::flame::{Flame, ScopeBar};
use crate::ui::widgets::panel::{self, columns, row, write};
use crate::ui::{scene::Scene, source_file::Excerpt, theme};
use profmon_model::{Cause, CauseKind, Model, Place, Step};
use profmon_units::{Bytes, Nanos};
use profmon_update::{Activity, Observation, Party, Role, Wait};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use std::rc::Rc;

const NARROWEST_PANEL: u16 = 38;
const MOST_ROWS: usize = 12;
const MOST_COMPETITORS: usize = 4;

/// Text at the left, and text at the right.
type Row = (String, Style, String);

enum Content {
    Rows(Vec<Row>),
    /// The slabs and their total time. The outermost function is at the top.
    Flame(Vec<ScopeBar>, Nanos),
}

/// It is put together anew for each frame, since the names of functions may arrive later.
pub struct Answer(Vec<(String, Content)>);

impl Answer {
    pub fn new(
        cause: &Cause,
        observation: Option<&Observation>,
        unfolds: bool,
        model: &Model,
    ) -> Self {
        let stack_rows = |wait, place, model| stack_rows(wait, place, unfolds, model);
        let mut panels = Vec::new();
        if let Some(portion) = &cause.wait {
            let rows = stack_rows(portion.wait.as_ref(), cause.place, model);
            panels.push((format!("Waited here, {}", portion.duration_ns), Content::Rows(rows)));
            for party in portion.chain.iter().chain(&portion.suspects) {
                let mut rows =
                    stack_rows(party.wait.as_ref(), party.stack.map(Place::whole), model);
                if party.activity != Activity::Blocked {
                    rows.insert(
                        0,
                        (party.activity.words().to_owned(), theme::STRONG, String::new()),
                    );
                }
                panels.push((title(party, model), Content::Rows(rows)));
            }
            let users = portion.disk_users.iter().map(|it| {
                (format!("{} (pid {})", it.name, it.pid), theme::PLAIN, Bytes(it.bytes).to_string())
            });
            panels.push(("Who kept the disk busy".to_owned(), Content::Rows(users.collect())));
        } else if !cause.competitors.is_empty() {
            let own = observation.and_then(|it| it.portions.iter().find_map(|it| it.stack));
            let rows = stack_rows(None, own.map(Place::whole), model);
            panels.push(("It was here".to_owned(), Content::Rows(rows)));
            let rows = cause.competitors.iter().take(MOST_COMPETITORS).map(|it| {
                (format!("{} (pid {})", it.name, it.pid), theme::PLAIN, it.cpu_ns.to_string())
            });
            panels.push(("Who had the CPU".to_owned(), Content::Rows(rows.collect())));
        } else if cause.kind == CauseKind::Unknown {
            let rows = stack_rows(None, cause.place, model);
            panels.push(("Meanwhile the process ran here".to_owned(), Content::Rows(rows)));
        } else if let Some(observation) =
            observation.filter(|_| matches!(cause.kind, CauseKind::Work | CauseKind::Faults))
        {
            panels
                .push(("Ran here".to_owned(), Content::Rows(stack_rows(None, cause.place, model))));
            let (scope_bars, total_ns) = flame_graph(observation, unfolds, model);
            panels.push((
                format!("Samples of this tick, {total_ns}"),
                Content::Flame(scope_bars, total_ns),
            ));
        }
        panels.retain(|(_, content)| content.height() > 0);
        Self(panels)
    }

    /// Each panel's title, and then its rows.
    pub fn as_text(&self) -> Vec<String> {
        let panel = |(title, content): &(String, Content)| match content {
            Content::Rows(rows) => {
                let rows = rows.iter().map(|(left, _, right)| format!("  {left}  {right}"));
                [String::new(), title.clone()].into_iter().chain(rows).collect()
            }
            Content::Flame(..) => Vec::new(),
        };
        self.0.iter().flat_map(panel).collect()
    }

    pub fn full_height(&self) -> u16 {
        self.0
            .iter()
            .map(|(_, content)| content.height().min(MOST_ROWS) as u16 + 2)
            .max()
            .unwrap_or(0)
    }

    pub fn draw(self, area: Rect, buffer: &mut Buffer) {
        let count = self.0.len().min(usize::from(area.width / NARROWEST_PANEL).max(1));
        let areas = Layout::horizontal(vec![Constraint::Fill(1); count]).split(area);
        for ((title, content), area) in
            self.0.into_iter().zip(areas.iter().filter(|area| area.height > 2))
        {
            let inside = panel::titled(&title, Facts::default(), *area, buffer);
            match content {
                Content::Rows(rows) => {
                    draw_rows(&rows, columns(inside, 1, inside.width.saturating_sub(2)), buffer)
                }
                Content::Flame(mut scope_bars, total_ns) => {
                    // The outer frames that all samples share say least, so they give way first.
                    let depth =
                        scope_bars.iter().map(|scope_bar| scope_bar.row + 1).max().unwrap_or(0);
                    let shared = scope_bars
                        .iter()
                        .filter(|scope_bar| scope_bar.ns.end - scope_bar.ns.start == total_ns)
                        .count();
                    let hidden =
                        depth.saturating_sub(inside.height.into()).min(shared.saturating_sub(1));
                    scope_bars.retain(|scope_bar| scope_bar.row >= hidden);
                    for scope_bar in &mut scope_bars {
                        scope_bar.row -= hidden;
                    }
                    Flame { ns: Nanos::ZERO..total_ns }.draw(scope_bars, inside, buffer);
                }
            }
        }
    }
}

impl Content {
    fn height(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.len(),
            Self::Flame(scope_bars, _) => {
                scope_bars.iter().map(|scope_bar| scope_bar.row + 1).max().unwrap_or(0)
            }
        }
    }
}

/// The source of the innermost function of the program's own, in the stack that the cause names.
pub fn source_of(cause: &Cause, scene: &Scene) -> Option<Rc<Excerpt>> {
    source_at(cause.place?, scene)
}

/// The same, followed by that of each thread that it waited for.
pub fn sources_of(cause: &Cause, scene: &Scene) -> Vec<Rc<Excerpt>> {
    let parties = cause.wait.iter().flat_map(|it| it.chain.iter().chain(&it.suspects));
    let places =
        cause.place.into_iter().chain(parties.filter_map(|party| party.stack.map(Place::whole)));
    places.filter_map(|place| source_at(place, scene)).collect()
}

fn source_at(place: Place, scene: &Scene) -> Option<Rc<Excerpt>> {
    let steps = place.own_step(scene.model).into_iter().chain(place.telling_steps(scene.model));
    steps
        .filter(|step| !step.is_system())
        .take(4)
        .find_map(|step| scene.excerpt(&step.place()?, None))
}

fn title(party: &Party, model: &Model) -> String {
    let who = party.title(model.process.pid);
    if let Some(request) = &party.request {
        return format!("{request}, in {who}");
    }
    match party.role {
        _ if party.convoy.is_some() => format!("Held in turn, as by {who}"),
        Role::Holder => format!("Held by {who}"),
        Role::Waker => format!("Woken by {who}"),
        Role::Awaited => format!("Waited for {who}"),
        Role::Suspect => format!("Meanwhile, {who}"),
    }
}

fn shown_steps(place: Place, unfolds: bool, model: &Model) -> Vec<Step<'_>> {
    if unfolds { place.steps(model) } else { place.brief_steps(model) }
}

fn stack_rows(wait: Option<&Wait>, place: Option<Place>, unfolds: bool, model: &Model) -> Vec<Row> {
    let call = wait.and_then(|wait| {
        let text =
            format!("{}  {}", wait.call.as_ref()?, model.subject_of(wait).unwrap_or_default());
        Some((text, theme::STRONG, String::new()))
    });
    let steps = place.iter().flat_map(|place| shown_steps(*place, unfolds, model)).map(|step| {
        let style = if step.is_system() { theme::FAINT } else { theme::PLAIN };
        let place = step.short_place().to_string();
        (step.brief_function(), style, place.rsplit('/').next().unwrap_or_default().to_owned())
    });
    let cut = place
        .filter(|place| place.is_cut(model))
        .map(|_| ("(the stack is cut here)".to_owned(), theme::FAINT, String::new()));
    call.into_iter().chain(steps).chain(cut).collect()
}

fn draw_rows(rows: &[Row], area: Rect, buffer: &mut Buffer) {
    for (index, (left, style, right)) in rows.iter().enumerate() {
        let (line, right) =
            (row(area, index), Line::styled(right.as_str(), theme::FAINT).right_aligned());
        let right_width = (right.width() as u16).min(area.width / 2);
        let left_width = area.width - right_width;
        write(
            &Line::styled(left.as_str(), *style),
            columns(line, 0, left_width.saturating_sub(right_width.min(1))),
            buffer,
        );
        write(&right, columns(line, left_width, right_width), buffer);
    }
}

fn flame_graph(observation: &Observation, unfolds: bool, model: &Model) -> (Vec<ScopeBar>, Nanos) {
    let running = observation.portions.iter().filter(|it| it.activity == Activity::Running);
    let paths = running.filter_map(|portion| {
        let steps = shown_steps(Place::whole(portion.stack?), unfolds, model);
        let names = steps.iter().rev().map(Step::brief_function);
        let path: Vec<String> =
            names.chain(portion.is_in_kernel.then(|| "(kernel)".to_owned())).collect();
        Some((path, portion.duration_ns))
    });
    let mut paths: Vec<_> = paths.collect();
    paths.sort();
    // For each row, the index of the slab that the path before has there.
    let (mut scope_bars, mut open, mut now) =
        (Vec::<ScopeBar>::new(), Vec::<usize>::new(), Nanos::ZERO);
    for (path, duration_ns) in paths {
        open.truncate(
            open.iter()
                .zip(&path)
                .take_while(|(index, name)| scope_bars[**index].label == **name)
                .count(),
        );
        for (row, label) in path.into_iter().enumerate().skip(open.len()) {
            let style = theme::hue(label.bytes().map(u32::from).fold(0, u32::wrapping_add));
            open.push(scope_bars.len());
            scope_bars.push(ScopeBar { ns: now..now, row, label, style, is_selected: false });
        }
        now += duration_ns;
        for index in &open {
            scope_bars[*index].ns.end = now;
        }
    }
    (scope_bars, now)
}
