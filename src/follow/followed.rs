//! The models of the processes that are followed, and their recording.

use super::sink::{Pace, Sink};
use crate::recording::Recorder;
use crate::source::CensusWish;
use anyhow::{Error, Result};
use profmon_model::{Detail, Model, Standing, findings, is_far_larger};
use profmon_observer::TickOptions;
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::Update;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A build starts tens of thousands of processes. Of those after this many, only the totals stay
/// in memory once they end.
const PROCESSES_IN_DETAIL: usize = 1000;

/// A process that is older than this and has more heap than a shell stays the main one.
const MAIN_AFTER_NS: Nanos = SECOND.times(5);
const MOST_HEAP_OF_A_SHELL: u64 = 1 << 20;

#[derive(Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a property of its own")]
pub struct Followed {
    /// A model's index is the number of its stream.
    pub models: Vec<Model>,
    pub recorder: Option<Recorder>,
    /// Why the recording, or the reading of a process, has stopped.
    pub failure: Option<Error>,
    /// Whether every process has been read for the last time.
    pub is_over: bool,
    /// Once this is set, only an `exec` changes the main process.
    pub is_main_settled: bool,
    main: usize,
    /// The models cover only the time since their first update.
    pub forgets_the_past: bool,
    /// By stream, for the processes of a server, each with the time at which it was worked out.
    standings: BTreeMap<usize, (Time, Standing)>,
    /// Whether `standings` has changed since the models were given it.
    has_unshared_standings: bool,
    pub is_observed: bool,
    pub tick_options: TickOptions,
    /// By stream. The follower takes them before its next round.
    pub census_wishes: Vec<(usize, CensusWish)>,
    /// Whether it has taken some for a round that has not ended.
    is_obeying: bool,
}

impl Followed {
    pub fn new(recorder: Option<Recorder>) -> Self {
        Self { recorder, ..Self::default() }
    }

    /// The process that a screen shows until the user chooses. It is the first, unless that only
    /// starts others with far more heap, as a shell does, or is a server whose workers have the loops and the stalls.
    pub fn main_process(&self) -> &Model {
        &self.models[self.main]
    }

    /// Whether the models show the effect of all wishes.
    pub fn has_obeyed_wishes(&self) -> bool {
        self.census_wishes.is_empty() && !self.is_obeying
    }

    pub fn main_index(&self) -> usize {
        self.main
    }

    fn reconsider_main(&mut self, stream: usize) {
        let (main, other) = (self.main_process(), &self.models[stream]);
        let is_established = main.now_ns.age() > MAIN_AFTER_NS
            && main.peak_heap_bytes() > Some(MOST_HEAP_OF_A_SHELL);
        let is_larger = is_far_larger(other.peak_heap_bytes(), main.peak_heap_bytes());
        let is_next_program = stream > self.main && other.process.pid == main.process.pid;
        let interest = |model: &Model| {
            (model.longest_stall_ns(), model.traffic().next().is_some(), !model.lanes.is_empty())
        };
        let is_worse_worker = !self.models[0].process.has_probe && interest(other) > interest(main);
        let is_better = is_larger && !is_established || is_worse_worker;
        if is_next_program || is_better && !self.is_main_settled {
            self.main = stream;
        }
    }

    /// A verdict on one process of a server covers all the others.
    fn reconsider_standing(&mut self, stream: usize, is_due: bool) {
        let model = &self.models[stream];
        let is_fresh = self.standings.get(&stream).is_some_and(|it| model.now_ns - it.0 < SECOND);
        if self.models.len() > 1
            && model.process.is_worker_of(&self.models[0].process)
            && (is_due || !is_fresh)
        {
            self.standings.insert(stream, (model.now_ns, Standing::of(model, &findings(model))));
            self.has_unshared_standings = true;
        }
    }

    fn share_standings(&mut self) {
        if std::mem::take(&mut self.has_unshared_standings) {
            let all: Arc<[Standing]> = self.standings.values().map(|it| it.1.clone()).collect();
            for stream in self.standings.keys() {
                self.models[*stream].workers = all.clone();
            }
        }
    }

    /// A process with a problem goes before any other. After that, a worker with requests goes before an idle one.
    pub fn into_main_process(mut self) -> Model {
        for stream in 0..self.models.len().min(PROCESSES_IN_DETAIL) {
            self.reconsider_standing(stream, true);
        }
        self.share_standings();
        let problem = |stream: usize| self.standings.get(&stream).and_then(|it| it.1.problem);
        let served = |stream: usize| self.models[stream].requests_served();
        let first = self.standings.keys().copied().max_by_key(|it| (problem(*it), served(*it)));
        let rank = |stream: usize| (problem(stream), served(stream) > 0);
        let is_before =
            |it: &usize| !self.models[0].process.has_probe && rank(*it) > rank(self.main);
        self.main = first.filter(is_before).unwrap_or(self.main);
        self.models.swap_remove(self.main)
    }

    /// The recording begins with the history that the models hold.
    pub fn start_recording(&mut self, mut recorder: Recorder) -> Result<()> {
        for (stream, model) in (0..).zip(&self.models) {
            record(&mut recorder, stream, &model.snapshot(Detail::Everything), model)?;
        }
        self.recorder = Some(recorder);
        Ok(())
    }

    /// Ends the recording's streams. The caller then waits in `Recorder::flush`, without the lock.
    pub fn stop_recording(&mut self) -> Result<Option<Recorder>> {
        let Some(mut recorder) = self.recorder.take() else { return Ok(None) };
        (0..).zip(&self.models).try_for_each(|(stream, model)| recorder.end(stream, model))?;
        Ok(Some(recorder))
    }
}

impl Sink for Followed {
    fn is_observed(&self) -> bool {
        self.is_observed
    }

    fn tick_options(&self) -> TickOptions {
        self.tick_options.clone()
    }

    fn take_census_wishes(&mut self) -> Vec<(usize, CensusWish)> {
        self.is_obeying = !self.census_wishes.is_empty();
        std::mem::take(&mut self.census_wishes)
    }

    fn pace(&self) -> Pace {
        if self.recorder.is_some() { Pace::EveryTick } else { Pace::RecentTicks }
    }

    fn apply(&mut self, stream: usize, update: &Update) {
        self.models.resize_with(self.models.len().max(stream + 1), Model::default);
        let model = &mut self.models[stream];
        model.apply(update);
        if self.forgets_the_past && model.part.is_none() && model.is_running() {
            model.forget_the_past();
        }
        if let Some(Err(error)) =
            self.recorder.as_mut().map(|it| record(it, stream as u32, update, model))
        {
            (self.recorder, self.failure) = (None, Some(error));
        }
        if stream >= PROCESSES_IN_DETAIL && !model.is_running() {
            model.forget_detail();
        } else {
            self.reconsider_main(stream);
            self.reconsider_standing(stream, !self.models[stream].is_running());
        }
    }

    fn fail(&mut self, _stream: usize, error: Error) {
        self.failure = Some(error);
    }

    fn end_round(&mut self, running: usize) {
        (self.is_over, self.is_obeying) = (running == 0, false);
        self.share_standings();
    }
}

fn record(recorder: &mut Recorder, stream: u32, update: &Update, model: &Model) -> Result<()> {
    recorder.write(stream, update, model)?;
    if model.is_running() { Ok(()) } else { recorder.end(stream, model) }
}
