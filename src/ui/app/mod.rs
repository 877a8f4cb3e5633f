//! The state of the monitor's screen, and its picture.

mod actions;
mod copy;
mod drag;
mod moments;
mod mouse;

use super::feed::{Feed, Status};
use super::header_footer;
use super::keys::{self, Binding};
use super::lists::{self, Choices};
use super::prompt::Prompt;
use super::scene::{Cache, Scene};
use super::screens::{self, Screen};
use super::sheet::Sheet;
use super::terminal::{Event, Terminal};
use super::widgets::list::List;
use super::widgets::panel::row;
use super::window::Zoom;
use crate::follow::UPDATE_EVERY;
use anyhow::Result;
use profmon_model::Model;
use profmon_units::Time;
use profmon_update::Track;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

pub struct App {
    feed: Feed,
    /// For each view, its own page and then the pages that were opened from it.
    stacks: Vec<Vec<Page>>,
    view: usize,
    settings: ViewSettings,
    prompt: Option<Prompt>,
    /// A message for the footer, which stays until the next key is pressed.
    message: Option<String>,
    /// How often the timeline has stepped on to the next finding.
    findings_visited: usize,
    /// Set if it was opened from a list, to which Esc leads back. It says whether that has happened.
    has_gone_back: Option<bool>,
    drag: Option<drag::Drag>,
    wants_mouse: bool,
    copied: Option<String>,
}

struct Page {
    screen: Box<dyn Screen>,
    choices: Choices,
}

/// The user's choices that apply to every page, and the cache that the pages share.
struct ViewSettings {
    zoom: Zoom,
    /// The timeline has an axis of its own. It is None until the timeline is first shown.
    timeline: Option<Zoom>,
    timeline_end_ns: Time,
    whole_run: bool,
    unfolds: bool,
    cache: RefCell<Rc<Cache>>,
}

impl Page {
    fn new(screen: Box<dyn Screen>) -> Self {
        Self { screen, choices: Choices::default() }
    }

    fn lists<'a>(&'a self, scene: &'a Scene) -> Vec<List<'a>> {
        let mut lists = self.screen.lists(scene, &self.choices);
        self.choices.focus_one(&mut lists);
        lists
    }
}

impl ViewSettings {
    fn on(feed: &Feed) -> Self {
        // A run that has ended is shown whole at first.
        let is_over = feed.as_replay().is_some() || !feed.with_model(Model::is_running);
        let zoom = if is_over {
            Zoom::showing(feed.with_model(|it| it.now_ns.age()))
        } else {
            // Only a probe has a history from before the attach.
            Zoom::since(feed.with_model(|model| {
                let first = model.tracks.entries(Track::Resident).first();
                first.filter(|_| !model.process.has_probe).map_or(Time::ZERO, |it| it.start_ns)
            }))
        };
        Self {
            zoom,
            timeline: None,
            timeline_end_ns: Time::ZERO,
            whole_run: true,
            unfolds: false,
            cache: RefCell::default(),
        }
    }

    fn scene<'a>(
        &self,
        model: &'a Model,
        sheet: Option<Sheet<'a>>,
        status: &Status,
        screen: Rect,
    ) -> Scene<'a> {
        let window = self.zoom.window(model.now_ns);
        let cache = self.cache.borrow().renewed(model, status.is_moving);
        self.cache.replace(cache.clone());
        let is_held = sheet.as_ref().map_or(window, |sheet| sheet.window).is_held;
        Scene {
            model,
            window,
            sheet,
            ends_now: status.is_moving && model.is_running() && !is_held,
            whole_run: self.whole_run,
            unfolds: self.unfolds,
            area: header_footer::split(screen)[1],
            trouble: cache.trouble(model),
            cache,
            percentiles: RefCell::default(),
        }
    }
}

fn fresh_stacks() -> Vec<Vec<Page>> {
    screens::views().into_iter().map(|view| vec![Page::new(view)]).collect()
}

impl App {
    pub fn new(feed: Feed) -> Self {
        Self {
            settings: ViewSettings::on(&feed),
            feed,
            stacks: fresh_stacks(),
            view: 0,
            prompt: None,
            message: None,
            findings_visited: 0,
            has_gone_back: None,
            drag: None,
            wants_mouse: true,
            copied: None,
        }
    }

    /// Shows `message` until the first key.
    pub fn saying(self, message: &str) -> Self {
        Self { message: Some(message.to_owned()), ..self }
    }

    pub fn inside_a_list(self) -> Self {
        Self { has_gone_back: Some(false), ..self }
    }

    pub fn has_gone_back(&self) -> bool {
        self.has_gone_back == Some(true)
    }

    /// Shows the app until the user leaves, a signal asks to, or the terminal is gone.
    pub fn show(&mut self, terminal: &mut Terminal) -> Result<()> {
        self.wants_mouse = terminal.has_mouse();
        loop {
            terminal.draw(|buffer| self.draw(buffer))?;
            for event in terminal.events(self.timeout()) {
                match event {
                    Event::Key(key) if self.press(key, terminal.area()).is_break() => return Ok(()),
                    Event::Mouse(mouse) if self.point(mouse, terminal.area()).is_break() => {
                        return Ok(());
                    }
                    Event::Quit | Event::CtrlC => return Ok(()),
                    _ => {}
                }
            }
            terminal.use_mouse(self.wants_mouse);
            self.take_copied().as_deref().map(Terminal::copy);
            self.advance();
        }
    }

    pub fn into_feed(self) -> Feed {
        self.feed
    }

    /// How long to wait for an event before the screen has to be drawn again anyway.
    fn timeout(&self) -> Duration {
        let is_playing = self.feed.as_replay().is_some() && self.feed.status().is_moving;
        if is_playing { UPDATE_EVERY / 2 } else { Duration::MAX }
    }

    fn advance(&mut self) {
        if let Some(page) = self.stacks[self.view].last_mut() {
            self.feed.with_model(|model| page.screen.refresh(model));
        }
        let played =
            if let Feed::Replay(replay) = &mut self.feed { replay.advance() } else { Ok(()) };
        if let Err(error) = played.and_then(|()| self.prepare_timeline()) {
            self.message = Some(format!("{error:#}"));
        }
    }

    fn with_scene<T>(&self, status: &Status, screen: Rect, visit: impl FnOnce(&Scene) -> T) -> T {
        let zoom = self.settings.timeline.filter(|_| self.page().screen.is_timeline());
        let window = zoom.map(|zoom| zoom.window(self.settings.timeline_end_ns));
        self.feed.with_sheet(window, |model, sheet| {
            visit(&self.settings.scene(model, sheet, status, screen))
        })
    }

    /// That of the timeline if the page is the timeline.
    fn zoom(&self) -> Zoom {
        self.settings
            .timeline
            .filter(|_| self.page().screen.is_timeline())
            .unwrap_or(self.settings.zoom)
    }

    fn change_zoom(&mut self, change: impl FnOnce(&mut Zoom, Time)) {
        let is_timeline = self.page().screen.is_timeline();
        match self.settings.timeline.as_mut().filter(|_| is_timeline) {
            Some(zoom) => change(zoom, self.settings.timeline_end_ns),
            None => change(&mut self.settings.zoom, self.feed.with_model(|model| model.now_ns)),
        }
    }

    fn stack(&self) -> &[Page] {
        &self.stacks[self.view]
    }

    fn page(&self) -> &Page {
        &self.stack()[self.stack().len() - 1]
    }

    /// The keys that work here, the most useful first.
    fn bindings(&self, lists: &[List], status: &Status) -> Vec<&'static Binding> {
        let [main, rest] = lists::bindings(lists);
        let is_deep = self.stack().len() > 1;
        let can_leave = is_deep
            || self.has_gone_back.is_some()
            || self.zoom().is_held()
            || !self.page().choices.filter.is_empty();
        let (own, feed) = (self.page().screen.bindings(), &status.bindings[..]);
        let (own, feed) = (own.split_at(own.len().min(2)), feed.split_at(feed.len().min(1)));
        let mut all: Vec<&Binding> = can_leave.then_some(keys::LEAVE).into_iter().collect();
        let common = [
            keys::WORST,
            keys::COPY,
            keys::MOUSE,
            keys::AROUND,
            keys::GO_TO,
            keys::DETAILS,
            keys::VIEW,
            keys::HELP,
            keys::QUIT,
        ];
        let first = if self.feed.as_replay().is_some() && !is_deep { feed.0 } else { &[] };
        for binding in [first, &main, own.0, feed.0, own.1, &rest, feed.1, &common].concat() {
            if all.iter().all(|known| known.help != binding.help) {
                all.push(binding);
            }
        }
        all
    }

    /// The keys for the footer. Those about ticks still answer where there are none, but are not offered.
    fn hinted(&self, lists: &[List], status: &Status, model: &Model) -> Vec<&'static Binding> {
        let mut all = self.bindings(lists, status);
        let is_about_ticks = |it: &Binding| [keys::WORST.help, keys::LATE.help].contains(&it.help);
        all.retain(|binding| !model.lanes.is_empty() || !is_about_ticks(binding));
        all
    }

    /// The views' tabs, or the path to the open page.
    fn place(&self, model: &Model, width: u16) -> ratatui::text::Line<'static> {
        let title = |page: &Page| page.screen.title(model);
        match self.stack() {
            [_] => header_footer::tabs(
                self.stacks.iter().map(|stack| title(&stack[0])),
                self.view,
                width,
            ),
            pages => header_footer::path(pages.iter().map(title)),
        }
    }

    pub fn draw(&self, buffer: &mut Buffer) {
        let (status, screen) = (self.feed.status(), buffer.area);
        let [header, _, footer] = header_footer::split(screen);
        self.with_scene(&status, screen, |scene| {
            let model = scene.model;
            let page = self.page();
            let lists = page.lists(scene);
            page.screen.draw(scene, &lists, buffer);
            self.drag.iter().for_each(|drag| drag.draw(buffer));

            header_footer::draw_target(model, &status, row(header, 0), buffer);
            let place = self.place(model, header.width);
            let has_window =
                page.screen.bindings().iter().any(|it| it.label == keys::FIGURES.label);
            header_footer::draw_place(&place, has_window.then_some(scene), row(header, 1), buffer);
            match (&self.prompt, self.message.as_ref().or(status.failure.as_ref())) {
                (Some(prompt), _) => header_footer::draw_prompt(prompt, footer, buffer),
                (None, Some(message)) => header_footer::draw_message(message, screen, buffer),
                _ => header_footer::draw_keys(
                    &self.hinted(&lists, &status, model),
                    &page.choices.filter,
                    footer,
                    buffer,
                ),
            }
        });
    }
}
