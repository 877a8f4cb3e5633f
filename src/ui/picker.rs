//! Lets the user choose a process, when `attach` is given no target.

use super::header_footer;
use super::keys::{self, Action};
use super::link::Link;
use super::lists::{self, Choices};
use super::prompt::{Prompt, Question, Typing};
use super::tables::processes::{self, Candidate};
use super::terminal::{Event, Terminal};
use super::widgets::list::List;
use super::widgets::panel::{row, write};
use crate::source::{Listing, ProcessReader, all_processes, probed_processes};
use crate::units::{Nanos, Percent, WallTime};
use anyhow::Result;
use crossterm::event::KeyCode;
use ratatui::buffer::Buffer;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

const LIST_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Picker {
    listings: Vec<Listing>,
    candidates: Vec<Candidate>,
    /// For each pid, when it was last listed and its CPU time then.
    cpu: HashMap<u32, (Instant, Nanos)>,
    choices: Choices,
    prompt: Option<Prompt>,
    message: Option<String>,
}

/// Returns `None` if the user quits without choosing.
pub fn pick(terminal: &mut Terminal) -> Result<Option<ProcessReader>> {
    let mut picker = Picker::default();
    loop {
        picker.list_processes();
        let due = Instant::now() + LIST_EVERY;
        while let Some(timeout) = due.checked_duration_since(Instant::now()) {
            terminal.draw(|buffer| picker.draw(buffer))?;
            for event in terminal.events(timeout) {
                match event {
                    Event::Key(key) => {
                        if let ControlFlow::Break(watch) = picker.press(key.code) {
                            return Ok(watch);
                        }
                    }
                    Event::Quit | Event::CtrlC => return Ok(None),
                    _ => {}
                }
            }
        }
    }
}

impl Picker {
    /// Lists the processes that have a probe, and then the others, with the busiest first.
    fn list_processes(&mut self) {
        let probed = probed_processes();
        let mut rest = all_processes();
        rest.retain(|other| probed.iter().all(|it| (it.pid, it.state) != (other.pid, other.state)));
        rest.retain(Listing::is_observable);
        let now = Instant::now();
        let before = std::mem::replace(
            &mut self.cpu,
            rest.iter().map(|it| (it.pid, (now, it.cpu_ns))).collect(),
        );
        let load = |listing: &Listing| {
            let (then, cpu_ns) = *before.get(&listing.pid)?;
            Some((listing.cpu_ns - cpu_ns).share_of((now - then).into()))
        };
        // Whole percents keep the rows of nearly idle processes from jumping about.
        rest.sort_by_cached_key(|it| {
            Reverse((load(it).map(|load| (load * 100.0) as u64), it.cpu_ns))
        });
        self.listings = probed.into_iter().chain(rest).collect();
        let candidate = |listing: &Listing| Candidate {
            pid: listing.pid,
            name: listing.names[0].clone(),
            state: listing.state,
            remark: match (listing.started_wall_ns, load(listing)) {
                (Some(ns), _) => WallTime(ns).format("◆ probe since %b %d %H:%M"),
                (None, Some(load)) if load >= 0.01 => format!("cpu {}", Percent(load)),
                (None, _) => String::new(),
            },
        };
        self.candidates = self.listings.iter().map(candidate).collect();
    }

    fn lists(&self) -> Vec<List<'_>> {
        let mut lists = self.choices.arrange_all([processes::table(&self.candidates)]);
        self.choices.focus_one(&mut lists);
        lists
    }

    fn bindings(&self) -> Vec<&'static keys::Binding> {
        [lists::bindings(&self.lists()).concat(), vec![keys::LEAVE, keys::QUIT]].concat()
    }

    fn draw(&self, buffer: &mut Buffer) {
        let [header, body, footer] = header_footer::split(buffer.area);
        let title = " Choose a process. It needs no probe; / searches.";
        write(&Line::from(vec![header_footer::brand(), title.into()]), row(header, 0), buffer);
        self.lists()[0].render(row(header, 1).union(body), buffer);
        match (&self.prompt, &self.message) {
            (Some(prompt), _) => header_footer::draw_prompt(prompt, footer, buffer),
            (None, Some(message)) => header_footer::draw_message(message, buffer.area, buffer),
            (None, None) => {
                header_footer::draw_keys(&self.bindings(), &self.choices.filter, footer, buffer)
            }
        }
    }

    fn press(&mut self, key: KeyCode) -> ControlFlow<Option<ProcessReader>> {
        self.message = None;
        if let Some(mut prompt) = self.prompt.take() {
            let typing = prompt.press(key);
            self.choices.filter.clone_from(&prompt.text);
            self.prompt = (typing == Typing::GoesOn).then_some(prompt);
            return ControlFlow::Continue(());
        }
        match keys::action(&self.bindings(), key) {
            Some(Action::Leave) if !self.choices.filter.is_empty() => self.choices.filter.clear(),
            Some(Action::Quit | Action::Leave) => return ControlFlow::Break(None),
            Some(Action::Filter) => self.prompt = Some(Prompt::new(Question::Filter)),
            Some(Action::Open) => {
                let link = self.lists()[0].link();
                if let Some(Link::Process(index)) = link {
                    match self.listings[index].open() {
                        Ok(watch) => return ControlFlow::Break(Some(watch)),
                        Err(error) => self.message = Some(format!("{error:#}")),
                    }
                }
            }
            Some(action) => {
                let mut choices = self.choices.clone();
                choices.act(action, &self.lists(), false);
                self.choices = choices;
            }
            None => {}
        }
        ControlFlow::Continue(())
    }
}
