//! Takes the updates of all watched processes, and decides what is written when.

use super::announcer::Announcer;
use super::blind_spots::{BlindSpots, NO_PROCESS_EVENTS};
use super::describe::describe;
use super::detail::RecentDetail;
use super::detector::Detector;
use super::episodes::{Episode, Episodes};
use super::event::{Event, What};
use super::history::{FILE_NS, FINEST_STEP_NS};
use super::keeper::{Job, Keeper};
use super::pages::Pages;
use super::rules::RuleWindow;
use super::store::Store;
use super::storms::{Closed, Storms};
use super::triggers::Triggers;
use super::watched::{Live, Watched};
use crate::follow::{Pace, Sink};
use crate::recording::{Sealed, Trigger, total_size};
use crate::serve::http::Page;
use crate::source::ChildPids;
use anyhow::{Error, Result};
use profmon_observer::TickOptions;
use profmon_units::{BootTime, Bytes, Nanos, SECOND, Time, WallTime};
use profmon_update::Update;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const MOST_DETAIL_BYTES: u64 = 64 << 20;
/// An event is seen up to this long after it began, and still gets all of `--before`.
const NOTICE_NS: Nanos = SECOND.times(6);
const SHORTEST_RUN_NS: Nanos = SECOND.times(2);
/// A file of history is closed at this size, so that it can be made coarser in little memory.
const LARGEST_HISTORY_FILE: u64 = 16 << 20;
const MOST_WARNINGS: usize = 256;
const LACKS_NAMES: &str = "Names were still being read, so the true function may be further in.";

pub struct Settings {
    pub folder: PathBuf,
    pub keep_bytes: u64,
    pub before_ns: Nanos,
    pub after_ns: Nanos,
    pub triggers: Triggers,
    /// None without the observer.
    pub observing: Option<TickOptions>,
    pub children: ChildPids,
    /// Whether the kernel tells of every start and exit.
    pub hears_of_exits: bool,
    /// The tests and the benchmark let a week pass in minutes.
    pub clock: fn() -> (BootTime, WallTime),
}

pub struct Watch {
    settings: Settings,
    began: BootTime,
    processes: BTreeMap<usize, Watched>,
    episodes: Episodes,
    /// By stream, the time of the oldest update whose stacks still wait for names.
    unnamed: BTreeMap<usize, Time>,
    storms: Storms,
    keeper: Keeper,
    announcer: Announcer,
    pages: Pages,
    /// The history that has not been handed to the keeper yet.
    history: Vec<Sealed>,
    next_step: BootTime,
    /// When the open file of history was begun, and its size so far.
    history_file: Option<(BootTime, u64)>,
    warned: BTreeSet<String>,
    blind_spots: BlindSpots,
    /// The rules that some process could be held against.
    judged_rules: BTreeSet<usize>,
}

impl Watch {
    pub fn start(settings: Settings, announcer: Announcer) -> Result<Self> {
        let store = Store::open(&settings.folder, settings.keep_bytes)?;
        if !settings.hears_of_exits {
            announcer.warn(NO_PROCESS_EVENTS.into());
        }
        Ok(Self {
            began: (settings.clock)().0,
            pages: Pages::new(settings.hears_of_exits),
            settings,
            processes: BTreeMap::new(),
            episodes: Episodes::default(),
            unnamed: BTreeMap::new(),
            storms: Storms::after(store.incidents().map(|(_, incident)| incident)),
            keeper: Keeper::start(store, announcer.clone())?,
            announcer,
            history: Vec::new(),
            next_step: BootTime::ZERO,
            history_file: None,
            warned: BTreeSet::new(),
            blind_spots: BlindSpots::default(),
            judged_rules: BTreeSet::new(),
        })
    }

    pub fn trigger_by_hand(&mut self) {
        let mut running = self
            .processes
            .iter_mut()
            .filter_map(|(stream, it)| Some((*stream, it.running()?.model.now_ns)));
        match running.next() {
            Some((stream, now_ns)) => {
                self.add_event(stream, Event::new(Trigger::Manual, now_ns..now_ns, What::Signal))
            }
            None => self
                .announcer
                .warn("no watched process runs, so SIGUSR1 has nothing to save".into()),
        }
    }

    pub fn page(&mut self, page: Page) -> Result<String> {
        self.pages.render(page, self.processes.values_mut().filter_map(Watched::running))
    }

    /// The processes that are followed now, each as `rover 4711`.
    pub fn running(&mut self) -> Vec<String> {
        let running = self.processes.values_mut().filter_map(Watched::running);
        running
            .map(|live| format!("{} {}", live.model.process.name, live.model.process.pid))
            .collect()
    }

    /// Whether all that was handed over has been written.
    pub fn is_idle(&self) -> bool {
        self.keeper.is_idle()
    }

    /// Closes the open incidents early, and waits until all is on the disk.
    pub fn finish(mut self) -> Result<()> {
        let (now, wall_time) = (self.settings.clock)();
        self.close_due(BootTime::MAX, wall_time)?;
        let held = self.storms.take_all(wall_time);
        self.write(held);
        self.step_history(now, wall_time)?;
        let ends = self.processes.values_mut().filter_map(Watched::running).map(|live| live.end());
        self.keeper.send(Job::AppendHistory(ends.collect::<Result<_>>()?));
        self.keeper.finish()
    }

    /// Each text is shown once.
    pub fn warn(&mut self, message: String) {
        if self.warned.len() < MOST_WARNINGS && self.warned.insert(message.clone()) {
            self.announcer.warn(message);
        }
    }

    fn begin(&mut self, stream: usize, first: &Update, now: BootTime) -> Result<()> {
        let origin = now - first.at_ns.age();
        let is_child = first
            .process
            .as_ref()
            .is_some_and(|it| self.settings.children.lock().contains(&it.pid));
        let detector = Detector::new(Time::ZERO + (self.began - origin), is_child);
        let rules = Some(self.settings.triggers.rules.len()).filter(|&rules| rules > 0);
        let rules = rules.map(|rules| RuleWindow::new(first, rules, origin > self.began));
        let live = Box::new(Live::new(stream as u32, first, detector, rules));
        let detail = RecentDetail::new(stream as u32, first, &live.model, now)?;
        // The file that this process begins in must not start it a second time.
        if self.history_file.is_none() {
            self.step_history(now, (self.settings.clock)().1)?;
            self.next_step = now;
        }
        self.history.push(live.start_of_history()?);
        self.processes.insert(stream, Watched { origin, detail, live: Some(live), end: None });
        Ok(())
    }

    fn take(&mut self, stream: usize, update: &Update) -> Result<()> {
        let now = (self.settings.clock)().0;
        match self.processes.get_mut(&stream) {
            Some(Watched { origin, detail, live: Some(live), .. }) => {
                *origin = (*origin).min(now - update.at_ns.age());
                let episodes = self.episodes.0.iter().filter(|it| it.stream == stream);
                live.model.needed_threads = episodes.filter_map(|it| it.event.thread()).collect();
                live.apply(update);
                detail.add(update, &live.model, now)?;
            }
            _ => self.begin(stream, update, now)?,
        }
        let Some(live) = self.processes.get_mut(&stream).and_then(Watched::running) else {
            return Ok(());
        };
        for message in self.blind_spots.news(update, &live.model.process) {
            self.announcer.warn(message);
        }
        let (mut events, is_running) =
            (live.detector.events(update, &live.model), live.model.is_running());
        let verdicts = live.rules.as_mut().map(|it| it.judge(&self.settings.triggers.rules));
        let name = live.model.process.name.clone();
        for (rule, verdict) in verdicts.into_iter().flatten().enumerate() {
            match verdict {
                Ok(event) => {
                    self.judged_rules.insert(rule);
                    events.extend(event);
                }
                Err(_) if self.judged_rules.contains(&rule) => {}
                Err(reason) => self.warn(format!("for {name} so far, {reason}")),
            }
        }
        for event in events {
            self.add_event(stream, event);
        }
        if is_running { Ok(()) } else { self.end(stream, now) }
    }

    fn end(&mut self, stream: usize, now: BootTime) -> Result<()> {
        let Some(process) = self.processes.get_mut(&stream) else { return Ok(()) };
        let Some(live) = process.running() else { return Ok(()) };
        let end = live.end()?;
        self.history.extend(live.more_history()?.into_iter().chain([end.clone()]));
        process.end = Some((now, end));
        Ok(())
    }

    fn add_event(&mut self, stream: usize, event: Event) {
        if let Some(Watched { origin, live: Some(live), .. }) = self.processes.get(&stream)
            && self.settings.triggers.include(event.trigger)
        {
            self.episodes.add(event, stream, &live.model, *origin, self.settings.after_ns);
        }
    }

    fn close_due(&mut self, now: BootTime, wall_time: WallTime) -> Result<()> {
        for episode in self.episodes.take_due(now, &self.unnamed) {
            let lacks_names = episode.lacks_names(&self.unnamed);
            let Episode { event, stream, began, count, .. } = episode;
            let Some(live) = self.processes.get(&stream).and_then(|it| it.live.as_ref()) else {
                continue;
            };
            let mut incident = describe(&event, stream as u32, &live.model);
            incident.count = count;
            if lacks_names {
                incident.sentence =
                    format!("{} {LACKS_NAMES}", incident.sentence.raw()).as_str().into();
            }
            self.pages.count(&incident);
            let mut blocks = Vec::new();
            for process in self.processes.values_mut() {
                blocks.append(&mut process.blocks_since(began - self.settings.before_ns)?);
            }
            let due = self.storms.add(Closed { incident, blocks }, wall_time);
            self.write(due);
        }
        Ok(())
    }

    fn write(&mut self, incidents: Vec<Closed>) {
        for closed in incidents {
            self.keeper.send(Job::AddIncident(Box::new(closed)));
        }
    }

    fn step_history(&mut self, now: BootTime, wall_time: WallTime) -> Result<()> {
        self.next_step = now + FINEST_STEP_NS;
        for live in self.processes.values_mut().filter_map(Watched::running) {
            self.history.extend(live.more_history()?);
        }
        let blocks = std::mem::take(&mut self.history);
        if let Some((_, bytes)) = self.history_file.as_mut().filter(|_| !blocks.is_empty()) {
            *bytes += total_size(&blocks);
            self.keeper.send(Job::AppendHistory(blocks));
        }
        let largest = LARGEST_HISTORY_FILE.min(self.settings.keep_bytes / 16);
        let is_full = self
            .history_file
            .is_none_or(|(began, bytes)| now - began >= FILE_NS || bytes >= largest);
        if self.keeper.take_history_failure() || is_full {
            let running = self.processes.values_mut().filter_map(Watched::running);
            let starts = running.map(|live| live.start_of_history()).collect::<Result<_>>()?;
            self.keeper.send(Job::BeginHistory(wall_time, starts));
            self.history_file = Some((now, 0));
        }
        Ok(())
    }

    fn forget_old_detail(&mut self, now: BootTime) -> Result<()> {
        let open = &self.episodes.0;
        let needed = open.iter().map(|it| it.began).fold(now - NOTICE_NS, BootTime::min)
            - self.settings.before_ns;
        let run_ns = (self.settings.before_ns / 3).max(SHORTEST_RUN_NS);
        self.processes
            .retain(|_, process| process.end.as_ref().is_none_or(|(ended, _)| *ended >= needed));
        self.unnamed.retain(|stream, _| self.processes.contains_key(stream));
        for (stream, Watched { detail, live, end, .. }) in &mut self.processes {
            live.take_if(|_| end.is_some() && open.iter().all(|it| it.stream != *stream));
            if let Some(live) =
                live.as_ref().filter(|_| end.is_none() && now - detail.latest_run_began() >= run_ns)
            {
                detail.begin_run(&live.model, now)?;
            }
            detail.forget_before(needed);
        }
        self.bound_detail(now)
    }

    /// Ended processes give way first, the oldest first, and then the process with the most detail.
    fn bound_detail(&mut self, now: BootTime) -> Result<()> {
        let most = MOST_DETAIL_BYTES.min(self.settings.keep_bytes / 8);
        for _ in 0..self.processes.len() * 2 {
            if self.processes.values().map(|it| it.detail.bytes()).sum::<u64>() <= most {
                break;
            }
            self.warn(format!(
                "the detail in memory is held to {}, so incidents may begin later than --before asks",
                Bytes(most)
            ));
            if let Some(stream) =
                self.processes.iter().find(|(_, it)| it.live.is_none()).map(|it| *it.0)
            {
                self.processes.remove(&stream);
            } else if let Some(Watched { detail, live: Some(live), .. }) =
                self.processes.values_mut().max_by_key(|it| it.detail.bytes())
                && !detail.forget_oldest()
                && now - detail.latest_run_began() >= SHORTEST_RUN_NS
            {
                detail.begin_run(&live.model, now)?;
            }
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        let (now, wall_time) = (self.settings.clock)();
        self.close_due(now, wall_time)?;
        let due = self.storms.take_due(wall_time);
        self.write(due);
        if now >= self.next_step && (self.history_file.is_some() || !self.processes.is_empty()) {
            self.step_history(now, wall_time)?;
        }
        self.forget_old_detail(now)
    }
}

impl Sink for Watch {
    fn pace(&self) -> Pace {
        Pace::EveryTickSeldom
    }

    fn is_observed(&self) -> bool {
        self.settings.observing.is_some()
    }

    fn tick_options(&self) -> TickOptions {
        TickOptions { is_frugal: true, ..self.settings.observing.clone().unwrap_or_default() }
    }

    fn apply(&mut self, stream: usize, update: &Update) {
        if let Err(error) = self.take(stream, update) {
            self.warn(format!("{error:#}"));
        }
    }

    fn note_unnamed(&mut self, stream: usize, since_ns: Option<Time>) {
        match since_ns {
            Some(since_ns) => self.unnamed.insert(stream, since_ns),
            None => self.unnamed.remove(&stream),
        };
    }

    fn fail(&mut self, stream: usize, error: Error) {
        let errors = [Some(error), self.end(stream, (self.settings.clock)().0).err()];
        errors.into_iter().flatten().for_each(|error| self.warn(format!("{error:#}")));
    }

    fn end_round(&mut self, _running: usize) {
        if let Err(error) = self.advance() {
            self.warn(format!("{error:#}"));
        }
    }
}
