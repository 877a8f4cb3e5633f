//! One request on a socket: why it was slow, and each hop of its chain on one time axis.
//!
//! ```text
//!  GET /search            █░░░░░░░░░░░░░░░░░░░░█
//!  → GET to 127.0.0.1:6379 ━━━━━━━━━━━━━━━━━━━━
//!  └ redis-server GET      ░░░░░░░░░░░░░░░░░░░█
//!   └ behind KEYS          ███████████████████
//! ```

use super::answer::{self, Answer};
use super::screen::Screen;
use crate::report::sentences::{Remark, request_in_words};
use crate::ui::keys::{self, Action, Binding};
use crate::ui::link::Link;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::requests;
use crate::ui::theme;
use crate::ui::widgets::panel::{dot, row, write};
use crate::ui::widgets::states::{look, main_activity};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{axis::Axis, findings, hop, list::List, source};
use profmon_model::{Cause, Model, RequestCause, Severity};
use profmon_units::{Nanos, Time, counted};
use profmon_update::{ALL_THREADS, Activity, Kind, Party, Request, SeriesId, Span, WaitKind};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use std::ops::Range;

const QUEUED: (char, Style) = ('┄', theme::WARNING);
const MOST_HOPS: usize = 8;
const LONGEST_NAME: usize = 36;
/// With this many rows, the name's other slow requests are listed too.
const ROOM_FOR_OTHERS: u16 = 36;

/// It holds a copy, because the model may drop the request for a slower one.
pub struct ServedScreen(pub Request);

enum Step<'a> {
    Own,
    Sent(&'a Span),
    /// With its index in the chain, and whether the one before it was queued behind it.
    Hop(usize, Party, bool),
}

impl ServedScreen {
    fn steps(&self, model: &Model) -> Vec<Step<'_>> {
        let portion = model.why_slow(&self.0).and_then(|cause| cause.wait).unwrap_or_default();
        let waits =
            [&portion.wait].into_iter().chain(portion.chain.iter().map(|party| &party.wait));
        let hops = portion.chain.iter().zip(waits).take(MOST_HOPS).enumerate().map(
            |(index, (party, wait))| {
                Step::Hop(
                    index,
                    party.clone(),
                    wait.as_ref().is_some_and(|it| it.kind == WaitKind::Queue),
                )
            },
        );
        // The hops follow the sent request that they explain.
        let spans = self.0.spans.iter().enumerate();
        let longest =
            spans.max_by_key(|(_, span)| span.duration_ns).map_or(0, |(index, _)| index + 1);
        let (before, after) = self.0.spans.split_at(longest);
        let first = [Step::Own].into_iter().chain(before.iter().map(Step::Sent));
        first.chain(hops).chain(after.iter().map(Step::Sent)).collect()
    }

    fn title_of(&self, step: &Step<'_>, model: &Model) -> String {
        let mut title = match step {
            Step::Own => model.name(self.0.root.name).to_string(),
            Step::Sent(span) => format!("→ {}", model.name(span.name)),
            Step::Hop(index, Party { request: Some(request), .. }, true) => {
                format!("{:index$}└ behind {request}", "")
            }
            Step::Hop(index, party, _) => {
                let request = party.request.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
                hop::title(party, *index, model) + &request
            }
        };
        if let Some((end, _)) = title.char_indices().nth(LONGEST_NAME) {
            title.replace_range(end.., "…");
        }
        title
    }

    fn paint(&self, step: &Step<'_>, model: &Model, area: Rect, buffer: &mut Buffer) {
        let (request, root) = (&self.0, &self.0.root);
        let edge = |x: u16| root.start_ns + root.duration_ns * x.into() / area.width.max(1).into();
        let times = (0..area.width).map(|x| edge(x)..edge(x + 1));
        let read_ns = root.start_ns + request.queued_ns.unwrap_or_default();
        let look_of = |time: Range<Time>| match step {
            Step::Sent(span) => (span.start_ns < time.end && time.start < span.end_ns())
                .then(|| ('━', theme::hue(span.name))),
            _ if time.start.midpoint(time.end) < read_ns => Some(QUEUED),
            _ => {
                let phases = request.observed.iter().flat_map(|seen| seen.timed_phases());
                Some(look(main_activity(phases, &time).unwrap_or_default()))
            }
        };
        if let Step::Hop(_, party, _) = step {
            return hop::draw(party, times.map(Some), model, area, buffer);
        }
        for (x, (symbol, style)) in
            (0..).zip(times).filter_map(|(x, time)| Some((x, look_of(time)?)))
        {
            dot(symbol, style, (x, 0), area, buffer);
        }
    }

    fn chain<'a>(&'a self, scene: &'a Scene) -> Table<'a> {
        let (model, root) = (scene.model, &self.0.root);
        let axis = |_| Axis(vec![(0.0, "0".to_owned()), (1.0, root.duration_ns.to_string())]);
        let histogram = |name| {
            let id = SeriesId { kind: Kind::Interval, name, thread: ALL_THREADS };
            model.series.contains_key(&id).then_some(Link::Histogram(id))
        };
        let steps = self.steps(model);
        let last_hop = steps.iter().rposition(|step| matches!(step, Step::Hop(..)));
        Rows::new("Where the time went", steps.into_iter().enumerate(), |(index, _)| *index)
            .text("", |(_, step)| self.title_of(step, model))
            .picture(axis, |(_, step), area, buffer| self.paint(step, model, area, buffer))
            .duration("took", |(_, step)| match step {
                Step::Own => root.duration_ns,
                Step::Sent(span) => span.duration_ns,
                Step::Hop(_, party, _) => party.phases.iter().map(|(_, ns)| *ns).sum(),
            })
            .in_fixed_order()
            .preselecting(last_hop.unwrap_or(0))
            .opens(move |(_, step)| match step {
                Step::Own => histogram(root.name),
                Step::Sent(span) => histogram(span.name),
                Step::Hop(..) => None,
            })
            .or_else("")
    }

    /// Each symbol with its total time. The time before the first read is apart from the other waits.
    fn legend(&self) -> Line<'static> {
        let queued_ns = self.0.queued_ns.unwrap_or_default();
        let all = [
            Activity::Running,
            Activity::Blocked,
            Activity::Runnable,
            Activity::Stopped,
            Activity::Unknown,
        ];
        let read_ns = self.0.root.start_ns + queued_ns;
        let time_in = |wanted: Activity| -> Nanos {
            let phases = self.0.observed.iter().flat_map(|seen| seen.timed_phases());
            phases
                .filter(|it| it.0 == wanted)
                .map(|(_, time)| time.end - time.start.max(read_ns))
                .sum()
        };
        let parts = all.into_iter().map(|it| (look(it), it.words(), time_in(it)));
        let parts = [(QUEUED, "queued", queued_ns)]
            .into_iter()
            .chain(parts)
            .filter(|it| it.2 > Nanos::ZERO);
        let spans = parts.flat_map(|((symbol, style), words, ns)| {
            [
                ratatui::text::Span::styled(format!(" {symbol}"), style),
                format!(" {words} {ns} ").into(),
            ]
        });
        spans.collect()
    }

    fn answer(&self, scene: &Scene) -> Vec<Remark> {
        let (model, request) = (scene.model, &self.0);
        let cause = RequestCause::of(request, &[], model).sentence;
        let (name, time) =
            (request_in_words(request, model), scene.time_of_day(request.root.start_ns));
        let state = if request.is_open { ", no reply yet" } else { "" };
        let is_long = profmon_model::Stalls::is_long_enough(request.root.duration_ns);
        let main = Remark::new(
            if is_long { Severity::Warning } else { Severity::Note },
            format!("{name} at {time}{state}: {cause}."),
        );
        let left_out = (request.spans_left_out > 0).then(|| {
            format!(
                "Not kept: {} that it sent.",
                counted(request.spans_left_out.into(), "shorter request")
            )
        });
        [main].into_iter().chain(left_out.map(|it| Remark::new(Severity::Note, it))).collect()
    }

    /// The cause, with its chain from the selected hop on.
    fn selected_cause(&self, chain: &List, model: &Model) -> Option<Cause> {
        let mut cause = model.why_slow(&self.0)?;
        if let Some(Step::Hop(index, ..)) = self.steps(model).get(chain.selected_row()?) {
            cause.wait.iter_mut().for_each(|portion| _ = portion.chain.drain(..*index));
        }
        Some(cause)
    }
}

impl Screen for ServedScreen {
    fn title(&self, model: &Model) -> String {
        format!("{} of {}", model.name(self.0.root.name), self.0.root.duration_ns)
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let model = scene.model;
        let delayed = Some(model.delayed_by(&self.0)).filter(|it| !it.is_empty());
        let others = || {
            requests::table(Some(self.0.root.name), scene)
                .filter(|_| scene.area.height >= ROOM_FOR_OTHERS)
        };
        let related = delayed.map(|it| requests::delayed(it, model)).or_else(others);
        choices.arrange_all([self.chain(scene)].into_iter().chain(related))
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let (model, area) = (scene.model, scene.area);
        let text = findings::lines(&self.answer(scene), area.width);
        let text_height = (text.len() as u16).min(area.height / 3);
        let heights = [
            Length(text_height),
            Length(lists[0].height_within(area.height * 2 / 5)),
            Length(1),
            Fill(1),
        ];
        let [top, chain, legend, rest] = Layout::vertical(heights).areas(area);
        text.iter().enumerate().for_each(|(index, line)| write(line, row(top, index), buffer));
        lists[0].render(chain, buffer);
        write(&self.legend(), legend, buffer);

        let cause = self.selected_cause(&lists[0], model);
        let answer = cause
            .as_ref()
            .map(|it| Answer::new(it, self.0.observed.as_deref(), scene.unfolds, model));
        let answer_height = answer.as_ref().map_or(0, Answer::full_height);
        let list_height = lists
            .get(1)
            .map_or(0, |it| it.height_within(rest.height / if answer_height > 0 { 3 } else { 1 }));
        let heights =
            [Length(answer_height.min(rest.height - list_height)), Length(list_height), Fill(1)];
        let [panels, related, bottom] = Layout::vertical(heights).areas(rest);
        if let Some(answer) = answer {
            answer.draw(panels, buffer);
        }
        lists.iter().skip(1).for_each(|list| list.render(related, buffer));
        let excerpt = cause.and_then(|cause| answer::sources_of(&cause, scene).into_iter().next());
        if let Some(excerpt) = excerpt.filter(|_| bottom.height >= source::LEAST_HEIGHT) {
            source::draw(&excerpt, bottom, buffer);
        }
    }

    fn prose(&self, scene: &Scene) -> Vec<String> {
        let sentences = self.answer(scene).into_iter().map(|remark| remark.sentence);
        let answer = scene
            .model
            .why_slow(&self.0)
            .map(|it| Answer::new(&it, None, scene.unfolds, scene.model).as_text());
        sentences.chain(answer.unwrap_or_default()).collect()
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::SLOWER, keys::COPY, keys::SOURCE, keys::UNFOLD]
    }

    fn cause(&self, model: &Model) -> Option<Cause> {
        model.why_slow(&self.0)
    }

    fn flows(&self) -> bool {
        true
    }

    /// An open request grows, and then ends.
    fn refresh(&mut self, model: &Model) {
        let newer = model.request(self.0.root.name, self.0.root.start_ns);
        if let Some(newer) = newer.filter(|_| self.0.is_open) {
            self.0 = newer.clone();
        }
    }

    fn act(&mut self, action: Action, scene: &Scene) -> bool {
        requests::step(&mut self.0, action, scene.model)
    }

    fn time(&self) -> Option<Range<Time>> {
        Some(self.0.root.start_ns..self.0.root.end_ns())
    }
}
