//! Follows processes, and answers for them over HTTP.

mod access;
mod finder;
pub mod http;

pub use finder::Finder;

use crate::export::openmetrics::{Exposition, Histograms};
use crate::follow::{Pace, Sink};
use crate::report::{Report, json};
use anyhow::{Error, Result};
use http::Page;
use profmon_model::Model;
use profmon_update::Update;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Long enough for several scrapes to see that a process has ended, and its last totals.
const ENDED_KEPT_FOR: Duration = Duration::from_secs(300);
/// A crash loop must not fill the memory.
const MOST_ENDED: usize = 32;

/// What the pages are made from.
#[derive(Default)]
pub struct Served {
    /// With `--all` there may be any number of processes, so the report is a list.
    is_list: bool,
    /// Without a probe, inferred ticks are all that there is to serve.
    pub is_observed: bool,
    processes: Vec<Process>,
    /// However many clients ask, a page is made once for each update.
    pages: HashMap<Page, String>,
    /// Why processes are no longer followed, until the command has said so.
    pub failures: Vec<Error>,
}

struct Process {
    stream: usize,
    model: Model,
    histograms: Histograms,
    updated: Instant,
}

impl Served {
    pub fn new(is_list: bool) -> Self {
        Self { is_list, ..Self::default() }
    }

    /// The model replaces one of the same pid, which has ended or called `exec`.
    pub fn add(&mut self, stream: usize, model: Model) {
        self.remove(model.process.pid);
        let histograms = Histograms::default();
        self.processes.push(Process { stream, model, histograms, updated: Instant::now() });
    }

    fn remove(&mut self, pid: u32) {
        self.processes.retain(|process| process.model.process.pid != pid);
        self.pages.clear();
    }

    fn forget_old_ends(&mut self, now: Instant) {
        let ended = self.processes.iter().filter(|process| !process.model.is_running());
        let mut ended: Vec<_> = ended.map(|it| (now - it.updated, it.model.process.pid)).collect();
        ended.sort_unstable();
        let recent = ended.partition_point(|(age, _)| *age < ENDED_KEPT_FOR);
        for (_, pid) in &ended[recent.min(MOST_ENDED)..] {
            self.remove(*pid);
        }
    }

    pub fn page(&mut self, page: Page) -> Result<String> {
        if !self.pages.contains_key(&page) {
            let text = self.render(page)?;
            self.pages.insert(page, text);
        }
        Ok(self.pages[&page].clone())
    }

    fn render(&mut self, page: Page) -> Result<String> {
        if page == Page::Report {
            let reports: Vec<_> = self.processes.iter().map(|it| Report::of(&it.model)).collect();
            return if self.is_list {
                json::compact(&reports)
            } else {
                json::compact(&reports.first())
            };
        }
        let mut exposition = Exposition::default();
        for process in &mut self.processes {
            exposition.add(&process.model, &mut process.histograms);
        }
        Ok(exposition.to_string())
    }
}

impl Sink for Served {
    fn pace(&self) -> Pace {
        Pace::Totals
    }

    fn is_observed(&self) -> bool {
        self.is_observed
    }

    fn apply(&mut self, stream: usize, update: &Update) {
        self.pages.clear();
        if let Some(process) = self.processes.iter_mut().find(|it| it.stream == stream) {
            process.model.apply(update);
            process.updated = Instant::now();
        } else {
            let mut model = Model::default();
            model.apply(update);
            self.add(stream, model);
        }
    }

    fn fail(&mut self, stream: usize, error: Error) {
        self.processes.retain(|process| process.stream != stream);
        self.pages.clear();
        self.failures.push(error);
    }

    fn end_round(&mut self, _running: usize) {
        // A single target's last state is served for good.
        if self.is_list {
            self.forget_old_ends(Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use profmon_update::State;

    #[test]
    fn ended_processes_are_forgotten_when_they_are_many_or_old() {
        let mut served = Served::new(true);
        for pid in 0..100 {
            let mut model = Model::default();
            model.process.pid = pid;
            model.process.state = if pid == 0 { State::Running } else { State::Died };
            served.add(pid as usize, model);
        }
        let mut pids_at = |now| {
            served.forget_old_ends(now);
            served.processes.iter().map(|it| it.model.process.pid).collect::<Vec<_>>()
        };
        let pids = pids_at(Instant::now());
        assert!(pids.len() == 1 + MOST_ENDED && pids.contains(&0) && !pids.contains(&1));
        assert_eq!(pids_at(Instant::now() + ENDED_KEPT_FOR), [0]);
    }
}
