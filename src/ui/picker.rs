//! Lets the user choose a process, when `attach` is given no target.

use super::chooser::Chooser;
use super::header_footer;
use super::keys::Action;
use super::tables::processes::{self, Candidate};
use super::terminal::{Event, Terminal};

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
    chooser: Chooser,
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
                let key = match event {
                    Event::Key(key) => Some(key.code),
                    Event::Mouse(mouse) => {
                        let list = picker.chooser.list(processes::table(&picker.candidates));
                        picker.chooser.point(mouse, list, Chooser::table_area(terminal.area(), 0))
                    }
                    Event::Quit | Event::CtrlC => return Ok(None),
                    _ => None,
                };
                if let Some(ControlFlow::Break(reader)) = key.map(|key| picker.press(key)) {
                    return Ok(reader);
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

    fn draw(&self, buffer: &mut Buffer) {
        let list = self.chooser.list(processes::table(&self.candidates));
        let [header, ..] = header_footer::split(buffer.area);
        let title = " Choose a process. It needs no probe; / searches.";
        write(&Line::from(vec![header_footer::brand(), title.into()]), row(header, 0), buffer);
        list.render(Chooser::table_area(buffer.area, 0), buffer);
        self.chooser.draw_footer(&list, buffer);
    }

    fn press(&mut self, key: KeyCode) -> ControlFlow<Option<ProcessReader>> {
        let list = self.chooser.list(processes::table(&self.candidates));
        match (self.chooser.press(key, &list), list.selected_row()) {
            (Some(Action::Quit | Action::Leave), _) => return ControlFlow::Break(None),
            (Some(Action::Open), Some(row)) => match self.listings[row].open() {
                Ok(reader) => return ControlFlow::Break(Some(reader)),
                Err(error) => self.chooser.message = Some(format!("{error:#}")),
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
