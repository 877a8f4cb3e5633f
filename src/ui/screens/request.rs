//! One request: why it was slow, and its spans as a waterfall.

use super::answer::{self, Answer};
use super::screen::Screen;
use crate::report::sentences::{Remark, request_in_words};
use crate::ui::keys::{self, Action, Binding};
use crate::ui::link::Link;
use crate::ui::lists::Choices;
use crate::ui::scene::Scene;
use crate::ui::tables::requests;
use crate::ui::widgets::panel::{dot, row, write};
use crate::ui::widgets::table::{Rows, Table};
use crate::ui::widgets::{axis::Axis, findings, list::List, source};
use crate::ui::{figures, theme};
use profmon_model::{LongPoll, Model, RequestCause, Severity};
use profmon_units::{Nanos, Time, counted};
use profmon_update::{ALL_THREADS, Kind, NameId, Request, SeriesId, Span};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;
use std::ops::Range;

const LEGEND: &str =
    " █ its longest run (poll)   ░ waiting, and short runs   ━ not known when it ran";

/// With this many rows beside those of the spans, the name's other slow requests are listed too.
const ROOM_FOR_OTHERS: u16 = 26;

/// It holds a copy, because the model may drop the request for a slower one.
pub struct RequestScreen(pub Request);

impl RequestScreen {
    /// Spans that were spawned as tasks can outlast the root.
    fn length_ns(&self) -> Nanos {
        let end_ns = self.0.all_spans().map(Span::end_ns).max().unwrap_or_default();
        (end_ns - self.0.root.start_ns).max(Nanos(1))
    }

    fn paint(&self, span: &Span, area: Rect, buffer: &mut Buffer) {
        let place = |at_ns: Time| {
            (at_ns - self.0.root.start_ns).share_of(self.length_ns()) * f64::from(area.width)
        };
        let mut fill = |time: Range<Time>, symbol| {
            let first = (place(time.start) as u16).min(area.width.saturating_sub(1));
            for x in first..(place(time.end).round() as u16).max(first + 1) {
                dot(symbol, theme::hue(span.name), (x, 0), area, buffer);
            }
        };
        fill(span.start_ns..span.end_ns(), if span.polls.is_some() { '░' } else { '━' });
        // A child without polls of its own ran and waited when its request did.
        let polls = span.polls.or(self.0.root.polls);
        if let Some(wait) =
            polls.map(|it| span.part_in(it.longest_wait)).filter(|it| !it.is_empty())
        {
            fill(wait, '░');
        }
        let longest = polls.map(|it| span.part_in(it.longest)).filter(|it| !it.is_empty());
        // A poll that is much thinner than a cell would look long.
        let is_visible =
            |ns: Nanos| ns > span.duration_ns / 2 || ns * area.width.into() > self.length_ns() / 2;
        if let Some(poll) = longest.filter(|poll| is_visible(poll.end - poll.start)) {
            fill(poll, '█');
        }
    }

    fn waterfall<'a>(&'a self, scene: &'a Scene) -> Table<'a> {
        let model = scene.model;
        let running = |span: &Span| span.polls.map(|polls| polls.running_ns);
        let axis = |_| Axis(vec![(0.0, "0".to_owned()), (1.0, self.length_ns().to_string())]);
        let histogram = |span: &Span| {
            let ids = [Kind::Interval, Kind::Scope].map(|kind| SeriesId {
                kind,
                name: span.name,
                thread: ALL_THREADS,
            });
            ids.into_iter().find(|id| model.series.contains_key(id)).map(Link::Histogram)
        };
        Rows::new("Spans", self.0.all_spans().enumerate(), |(index, _)| *index)
            .text("", |(_, span)| {
                format!("{}{}", "  ".repeat(span.depth.into()), model.name(span.name))
            })
            .picture(axis, |(_, span), area, buffer| self.paint(span, area, buffer))
            .duration("took", |(_, span)| span.duration_ns)
            .figure("usual", figures::time, |(_, span)| {
                model.usual_span_ns(span.name).map(Nanos::as_f64)
            })
            .figure("running", figures::time, move |(_, span)| running(span).map(Nanos::as_f64))
            .figure("waiting", figures::time, move |(_, span)| {
                running(span).map(|ns| (span.duration_ns - ns).as_f64())
            })
            .figure("longest poll", figures::time, |(_, span)| {
                span.longest_poll_ns().map(Nanos::as_f64)
            })
            .if_as_wide_as(100)
            .in_fixed_order()
            .preselecting(RequestCause::of(&self.0, scene.long_polls(), model).span)
            .opens(move |(_, span)| histogram(span))
            .or_else("")
    }

    fn long_poll<'a>(&self, scene: &'a Scene) -> Option<&'a LongPoll> {
        scene.long_polls().iter().find(|it| it.request == self.0)
    }

    /// Where its long poll spent the time, if a monitor saw that.
    fn stacks(&self, scene: &Scene) -> Option<Answer> {
        let (poll, model) = (self.long_poll(scene)?, scene.model);
        Some(Answer::new(
            &poll.cause(model)?,
            model.requests.observation(poll.poll),
            scene.unfolds,
            model,
        ))
    }

    fn answer(&self, scene: &Scene) -> Vec<Remark> {
        let (model, request) = (scene.model, &self.0);
        let cause = RequestCause::of(request, scene.long_polls(), model).sentence;
        let time = scene.time_of_day(request.root.start_ns);
        let main = format!("{} at {time}: {cause}.", request_in_words(request, model));
        let poll = self.long_poll(scene).map(|it| {
            let reason = it.cause(model).map_or_else(
                || ". No monitor saw its stack".to_owned(),
                |cause| format!(": {}", cause.reason),
            );
            let thread = model.thread_name(it.poll.thread);
            format!(
                "`{}` held thread {thread} for {}{reason}.",
                model.name(it.name),
                it.poll.duration_ns
            )
        });
        let left_out = (request.spans_left_out > 0).then(|| {
            format!("Not kept: {}.", counted(request.spans_left_out.into(), "shorter span"))
        });
        let warnings =
            [Some(main), poll].into_iter().flatten().map(|it| Remark::new(Severity::Warning, it));
        warnings.chain(left_out.map(|it| Remark::new(Severity::Note, it))).collect()
    }
}

impl Screen for RequestScreen {
    fn title(&self, model: &Model) -> String {
        format!("{} of {}", model.name(self.0.root.name), self.0.root.duration_ns)
    }

    fn lists<'a>(&'a self, scene: &'a Scene, choices: &Choices) -> Vec<List<'a>> {
        let model = scene.model;
        let delayed =
            self.long_poll(scene).map(|poll| poll.delayed(model)).filter(|it| !it.is_empty());
        let delayed = delayed.map(|requests| requests::delayed(requests, model));
        let has_room = scene.area.height >= self.0.spans.len() as u16 + ROOM_FOR_OTHERS;
        let others = || requests::table(Some(self.0.root.name), scene).filter(|_| has_room);
        choices.arrange_all([self.waterfall(scene)].into_iter().chain(delayed.or_else(others)))
    }

    fn draw(&self, scene: &Scene, lists: &[List], buffer: &mut Buffer) {
        let text = findings::lines(&self.answer(scene), scene.area.width);
        let text_height = (text.len() as u16).min(scene.area.height / 3);
        let spans_height = lists[0]
            .full_height()
            .min(scene.area.height * 2 / 3 - u16::from(lists.len() > 1) * scene.area.height / 5);
        let heights = [Length(text_height), Length(spans_height), Length(1), Fill(1)];
        let [top, spans, legend, rest] = Layout::vertical(heights).areas(scene.area);
        text.iter().enumerate().for_each(|(index, line)| write(line, row(top, index), buffer));
        lists[0].render(spans, buffer);
        write(&Line::styled(LEGEND, theme::FAINT), legend, buffer);
        let cause = self.long_poll(scene).and_then(|poll| poll.cause(scene.model));
        let answer = self.stacks(scene);
        let list_height = lists.get(1).map_or(0, List::full_height).min(rest.height / 2);
        let answer_height = answer.as_ref().map_or(0, Answer::full_height);
        let heights =
            [Length(answer_height.min(rest.height - list_height)), Length(list_height), Fill(1)];
        let [panels, related, bottom] = Layout::vertical(heights).areas(rest);
        if let Some(answer) = answer {
            answer.draw(panels, buffer);
        }
        if let Some(list) = lists.get(1) {
            list.render(related, buffer);
        }
        let excerpt = cause.and_then(|cause| answer::source_of(&cause, scene)).or_else(|| {
            let span = self.0.all_spans().nth(lists[0].selected_row()?)?;
            scene.excerpt_of_name(span.name)
        });
        if let Some(excerpt) = excerpt.filter(|_| bottom.height >= source::LEAST_HEIGHT) {
            source::draw(&excerpt, bottom, buffer);
        }
    }

    fn prose(&self, scene: &Scene) -> Vec<String> {
        let sentences = self.answer(scene).into_iter().map(|remark| remark.sentence);
        sentences.chain(self.stacks(scene).map(|it| it.as_text()).unwrap_or_default()).collect()
    }

    fn bindings(&self) -> &'static [&'static Binding] {
        &[keys::SLOWER, keys::COPY, keys::SOURCE, keys::UNFOLD]
    }

    fn cause(&self, model: &Model) -> Option<profmon_model::Cause> {
        model.long_polls().iter().find(|it| it.request == self.0)?.cause(model)
    }

    fn blamed(&self, model: &Model) -> Option<NameId> {
        let culprit = RequestCause::of(&self.0, &[], model).span;
        Some(self.0.all_spans().nth(culprit)?.name)
    }

    fn flows(&self) -> bool {
        true
    }

    fn act(&mut self, action: Action, scene: &Scene) -> bool {
        requests::step(&mut self.0, action, scene.model)
    }

    fn time(&self) -> Option<Range<Time>> {
        Some(self.0.root.start_ns..self.0.root.end_ns())
    }
}
