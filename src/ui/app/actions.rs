//! What each key does to the state of the screen.

use super::{App, Page};
use crate::recording::Direction;
use crate::report::sentences::Pointer;
use crate::target::Moment;
use crate::ui::feed::Feed;
use crate::ui::keys::{self, Action, Binding};
use crate::ui::link::Link;
use crate::ui::lists;
use crate::ui::prompt::{Prompt, Question, Typing};
use crate::ui::screens::{
    DetailsScreen, HEAP_VIEW, HelpScreen, HistogramScreen, OwnerScreen, ProcessesScreen,
    RequestScreen, Screen, ServedScreen, SiteScreen, SourcesScreen, TICKS_VIEW, TIMELINE_VIEW,
    ThreadScreen, TickScreen, TrackScreen,
};
use crate::ui::search::{self, Wanted};
use crate::ui::widgets::list::List;
use crate::ui::window::Zoom;
use anyhow::{Context, Result};
use crossterm::event::{KeyCode, KeyEvent};
use profmon_model::Subject;
use profmon_units::Time;
use profmon_update::{NameId, SeriesId, Tick};
use ratatui::layout::Rect;
use std::ops::{ControlFlow, Range};

/// A key's action, and what the screen showed when the key was pressed.
pub(super) struct KeyContext {
    action: Option<Action>,
    link: Option<Link>,
    lane: Option<SeriesId>,
    under_cursor: Option<Range<Time>>,
    window: Range<Time>,
    columns: u16,
    now_ns: Time,
}

impl App {
    /// Handles a key, and returns `Break` if the user quits. `screen` is the area that was last
    /// drawn.
    pub fn press(&mut self, key: KeyEvent, screen: Rect) -> ControlFlow<()> {
        self.message = None;
        let result = match self.prompt.take() {
            Some(prompt) => self.type_into(prompt, key.code, screen),
            None => match self.offer(|bindings| keys::action(bindings, key.code), screen) {
                KeyContext { action: Some(Action::Quit), .. } => return ControlFlow::Break(()),
                context => self.act(context, screen),
            },
        };
        if let Err(error) = result.and_then(|()| self.prepare_timeline()) {
            self.message = Some(format!("{error:#}"));
        }
        if self.has_gone_back() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub(super) fn page_mut(&mut self) -> &mut Page {
        let stack = &mut self.stacks[self.view];
        let last = stack.len() - 1;
        &mut stack[last]
    }

    /// Offers an action to the page's tables and to its screen. `choose` picks it, and gets the keys that
    /// work here. The result has the action unless the screen has used it.
    pub(super) fn offer(
        &mut self,
        choose: impl FnOnce(&[&Binding]) -> Option<Action>,
        screen: Rect,
    ) -> KeyContext {
        let status = self.feed.status();
        let mut choices = self.page().choices.clone();
        let context = self.with_scene(&status, screen, |scene| {
            let (model, page) = (scene.model, self.page());
            let lists = page.lists(scene);
            let action = choose(&self.bindings(&lists, &status));
            action.inspect(|&action| choices.act(action, &lists, page.screen.flows()));
            let lane_of = |list: &List| match list.link()? {
                Link::Lane(id) => Some(id),
                Link::Finding(Pointer { subject: Subject::Tick(id, _), .. }) if list.is_focused => {
                    Some(id)
                }
                _ => None,
            };
            let selected = || lists.iter().find_map(lane_of);
            let lane = self.stack().iter().rev().find_map(|page| Some(page.screen.tick()?.0));
            KeyContext {
                action,
                link: lists::focused(&lists).and_then(List::link),
                lane: lane.or_else(selected).or_else(|| search::worst_lane(model)),
                under_cursor: scene.under_cursor(),
                window: scene.window.range(),
                columns: scene.chart_columns(),
                now_ns: model.now_ns,
            }
        });
        let Some(page) = self.stacks[self.view].last_mut() else { return context };
        page.choices = choices;
        let is_taken = |&action: &Action| {
            self.feed.with_model(|model| {
                page.screen.act(action, &self.settings.scene(model, None, &status, screen))
            })
        };
        let is_taken = context.action.as_ref().is_some_and(is_taken);
        KeyContext { action: context.action.filter(|_| !is_taken), ..context }
    }

    fn act(&mut self, mut context: KeyContext, screen: Rect) -> Result<()> {
        let Some(action) = context.action else { return Ok(()) };
        let views = self.stacks.len();
        match action {
            Action::Open => {
                return context.link.take().map_or(Ok(()), |link| self.follow(link, context));
            }
            Action::Leave => self.leave(),
            Action::View(view) => {
                let tick = self.time_of_open_tick().filter(|_| view == TIMELINE_VIEW);
                self.show_view(view);
                return tick.map_or(Ok(()), |time| self.centre_timeline(&time));
            }
            Action::Around => return self.look_around(context.link, context.under_cursor),
            Action::NextView(Direction::Forward) => self.show_view((self.view + 1) % views),
            Action::NextView(Direction::Back) => self.show_view((self.view + views - 1) % views),
            Action::Filter => {
                self.page_mut().choices.filter.clear();
                self.prompt = Some(Prompt::new(Question::Filter));
            }
            Action::GoTo => self.prompt = Some(Prompt::new(Question::GoTo)),
            Action::Cursor(steps) => {
                self.change_zoom(|zoom, now_ns| zoom.move_cursor(steps, context.columns, now_ns))
            }
            Action::ZoomIn => self.change_zoom(Zoom::closer),
            Action::ZoomOut if self.shows_all_processes_whole()? => {}
            Action::ZoomOut => self.change_zoom(Zoom::wider),
            Action::Figures => self.settings.whole_run ^= true,
            Action::Unfold => self.settings.unfolds ^= true,
            Action::SlowestRequest => return self.open_slowest_request(context.link.as_ref()),
            Action::Worst => return self.open_worst(context),
            Action::Copy => self.copy(screen),
            Action::Source => {
                let screen = &self.page().screen;
                let (cause, blamed) =
                    self.feed.with_model(|it| (screen.cause(it), screen.blamed(it)));
                self.push(Box::new(SourcesScreen { cause, blamed }));
            }
            Action::Mouse => {
                self.wants_mouse ^= true;
                let owner = if self.wants_mouse {
                    "profmon has the mouse again."
                } else {
                    "The terminal has the mouse, so you can select text. M takes it back."
                };
                self.message = Some(owner.to_owned());
            }
            Action::NextLate(direction) => return self.next_tick(direction, true, &context),
            Action::NextTick(direction) => return self.next_tick(direction, false, &context),
            Action::Help => self.toggle(HelpScreen),
            Action::Details => self.toggle(DetailsScreen),
            Action::Processes => self.toggle(ProcessesScreen(self.feed.candidates()?)),
            _ => self.message = self.feed.act(action)?,
        }
        Ok(())
    }

    /// A server's requests say more than the passes of its loop, so they come first when one is selected.
    fn open_worst(&mut self, context: KeyContext) -> Result<()> {
        let has_ticks = |lane| {
            self.feed.with_model(|it| it.lanes.get(&lane).is_some_and(|it| it.worst().is_some()))
        };
        let has_requests = self.feed.with_model(|it| it.requests.all().next().is_some());
        match context.link {
            Some(Link::Finding(pointer @ Pointer { subject: Subject::Request(..), .. })) => {
                self.open_finding(pointer)
            }
            link if has_requests && !context.lane.is_some_and(has_ticks) => {
                self.open_slowest_request(link.as_ref())
            }
            _ => self.seek_tick(context.lane, Wanted::Worst),
        }
    }

    fn shows_all_processes_whole(&mut self) -> Result<bool> {
        if !self.page().screen.is_timeline() {
            return Ok(false);
        }
        let span = self.feed.span()?;
        Ok(self.zoom().window(span.end).range().start <= span.start
            && self.zoom().window(span.end).end_ns >= span.end)
    }

    pub(super) fn show_view(&mut self, view: usize) {
        self.view = view;
        self.stacks[view].truncate(1);
        if let (HEAP_VIEW, Feed::Live(live)) = (view, &self.feed) {
            live.freshen_census();
        }
    }

    fn leave(&mut self) {
        if !self.page().choices.filter.is_empty() {
            self.page_mut().choices.filter.clear();
        } else if self.stack().len() > 1 {
            self.stacks[self.view].pop();
        } else if self.zoom().is_held() {
            self.settings.whole_run |= self.zoom().is_of_a_range();
            self.change_zoom(|zoom, _| zoom.release());
        } else if let Some(has_gone_back) = &mut self.has_gone_back {
            *has_gone_back = true;
        }
    }

    pub(super) fn push(&mut self, screen: Box<dyn Screen>) {
        profmon_stacks::hurry();
        self.stacks[self.view].push(Page::new(screen));
    }

    fn toggle(&mut self, screen: impl Screen + 'static) {
        if self.feed.with_model(|model| self.page().screen.title(model) == screen.title(model)) {
            self.leave();
        } else {
            self.push(Box::new(screen));
        }
    }

    fn follow(&mut self, link: Link, context: KeyContext) -> Result<()> {
        self.feed.settle();
        match link {
            Link::Histogram(id) => self.push(Box::new(HistogramScreen::new(id))),
            Link::Request(name, start_ns) => self.open_request(name, start_ns)?,
            Link::Site(id) => self.push(Box::new(SiteScreen(id))),
            Link::Owner(key) => self.push(Box::new(OwnerScreen(key))),
            Link::Thread(tid) => self.push(Box::new(ThreadScreen(tid))),
            Link::Track(track) => self.push(Box::new(TrackScreen(track))),
            Link::Tick(lane, tick) => self.open_tick(lane, tick)?,
            Link::Moment(at_ns) => {
                self.stacks[self.view].truncate(1);
                self.show_view(TICKS_VIEW);
                self.go_to_moment(at_ns)?;
            }
            Link::Process(index) => {
                self.switch_process(index, false)?;
                if self.view == TIMELINE_VIEW {
                    self.view = 0;
                }
            }
            Link::InProcess(index, link) => {
                if index != self.feed.shown_index() {
                    self.switch_process(index, true)?;
                }
                self.follow(*link, context)?;
            }
            Link::Finding(pointer) => self.open_finding(pointer)?,
            Link::Lane(lane) => {
                self.open_lane(lane, context.under_cursor.unwrap_or(context.window))?
            }
        }
        Ok(())
    }

    pub(super) fn open_request(&mut self, name: NameId, start_ns: Time) -> Result<()> {
        let found = self.feed.with_whole_run(|model| {
            Some((model.request(name, start_ns)?.clone(), model.traffic_of(name).is_some()))
        });
        match found.context("That request has made room for slower ones.")? {
            (request, true) => self.push(Box::new(ServedScreen(request))),
            (request, false) => self.push(Box::new(RequestScreen(request))),
        }
        Ok(())
    }

    /// It is the slowest of the selected interval, if that has any, and else the slowest of all.
    fn open_slowest_request(&mut self, selected: Option<&Link>) -> Result<()> {
        let name = match selected {
            Some(Link::Histogram(id)) => Some(id.name),
            Some(Link::Request(name, _)) => Some(*name),
            _ => None,
        };
        let root = self.feed.with_model(|model| {
            let slowest = || model.requests.whole().max_by_key(|it| it.root.duration_ns);
            name.and_then(|name| model.requests.of(name).first()).or_else(slowest).map(|it| it.root)
        });
        let root = root.context(
            "No request is kept yet. A request is an interval, or an async span of tracing.",
        )?;
        self.open_request(root.name, root.start_ns)
    }

    /// Opens the tick that the lane is stuck in, or else its worst tick in `time`.
    pub(super) fn open_lane(&mut self, lane: SeriesId, time: Range<Time>) -> Result<()> {
        let unfinished = self.feed.with_model(|model| {
            let is_stuck = model.hung_for(lane).is_some() || !model.is_running();
            let is_visible = model.open_tick(lane)?[0].start_ns < time.end;
            (is_stuck && is_visible).then(|| TickScreen::unfinished(lane, model))?
        });
        match unfinished {
            Some(screen) => self.show_tick(screen),
            None => self.seek_tick(Some(lane), Wanted::WorstIn(time))?,
        }
        Ok(())
    }

    fn next_tick(
        &mut self,
        direction: Direction,
        late_only: bool,
        context: &KeyContext,
    ) -> Result<()> {
        let shown = self.page().screen.tick().map(|(_, tick)| (tick.start_ns, tick.number));
        let cursor_ns = context.under_cursor.as_ref().map(|time| time.start);
        let wanted = match shown.map(|(start_ns, _)| start_ns).or(cursor_ns) {
            Some(from_ns) => Wanted::Next { from_ns, direction, late_only },
            None if direction == Direction::Forward => Wanted::SomeLate { from_ns: context.now_ns },
            None => Wanted::Next { from_ns: context.now_ns, direction, late_only },
        };
        self.seek_tick(context.lane, wanted)?;
        if let (Some((_, before)), Some((_, now)), false) =
            (shown, self.page().screen.tick(), late_only)
            && let skipped @ 1.. = now.number.abs_diff(before).saturating_sub(1)
        {
            let skipped = profmon_units::counted(skipped, "tick");
            self.message =
                Some(format!("Skipped {skipped}, not kept. A recording keeps every tick."));
        }
        Ok(())
    }

    pub(super) fn seek_tick(&mut self, lane: Option<SeriesId>, wanted: Wanted) -> Result<()> {
        let lane =
            lane.with_context(|| self.feed.with_model(|model| crate::ui::hints::TICKS.of(model)))?;
        self.open_tick(lane, search::find(lane, wanted, &self.feed)?)
    }

    fn open_tick(&mut self, lane: SeriesId, tick: Tick) -> Result<()> {
        if let Feed::Replay(replay) = &mut self.feed {
            replay.visit(lane, &tick)?;
        }
        self.show_tick(self.feed.with_model(|model| TickScreen::new(lane, tick, model)));
        Ok(())
    }

    /// If a tick is open already, the new tick replaces it, and the selected row stays selected.
    fn show_tick(&mut self, screen: TickScreen) {
        let stack = &mut self.stacks[self.view];
        match stack.iter().position(|page| page.screen.tick().is_some()) {
            Some(index) => {
                stack.truncate(index + 1);
                stack[index].screen = Box::new(screen);
            }
            None => self.push(Box::new(screen)),
        }
    }

    fn go_to_moment(&mut self, at_ns: Time) -> Result<()> {
        if let Feed::Replay(replay) = &mut self.feed {
            replay.go_to(at_ns + profmon_units::SECOND)?;
        }
        self.settings.zoom.centre_on(at_ns, self.feed.with_model(|model| model.now_ns));
        Ok(())
    }

    fn type_into(&mut self, mut prompt: Prompt, key: KeyCode, screen: Rect) -> Result<()> {
        let typing = prompt.press(key);
        if prompt.question == Question::Filter {
            self.page_mut().choices.filter.clone_from(&prompt.text);
        }
        match (typing, prompt.question, prompt.text.trim()) {
            (Typing::GoesOn, ..) => self.prompt = Some(prompt),
            (_, Question::GoTo, text) if !text.is_empty() => return self.go_to(text, screen),
            _ => {}
        }
        Ok(())
    }

    fn go_to(&mut self, text: &str, screen: Rect) -> Result<()> {
        let lane = self.offer(|_| None, screen).lane;
        if let Ok(number) = text.trim_start_matches('#').replace(',', "").parse() {
            return self.seek_tick(lane, Wanted::Number(number));
        }
        let moment: Moment =
            text.parse().with_context(|| format!("`{text}` is no tick and no time"))?;
        let (clock, now_ns) = self.feed.with_model(|model| (model.clock, model.now_ns));
        let times =
            self.feed.as_replay().map_or(Time::ZERO..=now_ns, |replay| replay.player.times());
        let at_ns = moment.resolve(&times, clock)?;
        if self.page().screen.is_timeline() {
            return self.centre_timeline(&(at_ns..at_ns));
        }
        self.stacks[self.view].truncate(1);
        self.go_to_moment(at_ns)
    }
}
