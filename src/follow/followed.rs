//! The models of the processes that are followed, and their recording.

use super::sink::{Pace, Sink};
use crate::model::{Detail, Model};
use crate::recording::Recorder;
use crate::update::Update;
use anyhow::{Error, Result};

/// A build starts tens of thousands of processes. Of those after this many, only the totals stay
/// in memory once they end.
const PROCESSES_IN_DETAIL: usize = 1000;

#[derive(Default)]
pub struct Followed {
    /// A model's index is the number of its stream.
    pub models: Vec<Model>,
    pub recorder: Option<Recorder>,
    /// Why the recording, or the reading of a process, has stopped.
    pub failure: Option<Error>,
    /// Whether every process has been read for the last time.
    pub is_over: bool,
}

impl Followed {
    pub fn new(recorder: Option<Recorder>) -> Self {
        Self { recorder, ..Self::default() }
    }

    /// The first process, as it is after its last `exec`.
    pub fn first_process(&self) -> &Model {
        let first = &self.models[0];
        self.models.iter().rfind(|model| model.process.pid == first.process.pid).unwrap_or(first)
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
    fn pace(&self) -> Pace {
        if self.recorder.is_some() { Pace::EveryTick } else { Pace::RecentTicks }
    }

    fn apply(&mut self, stream: usize, update: &Update) {
        self.models.resize_with(self.models.len().max(stream + 1), Model::default);
        let model = &mut self.models[stream];
        model.apply(update);
        if let Some(Err(error)) =
            self.recorder.as_mut().map(|it| record(it, stream as u32, update, model))
        {
            (self.recorder, self.failure) = (None, Some(error));
        }
        if stream >= PROCESSES_IN_DETAIL && !model.is_running() {
            model.forget_detail();
        }
    }

    fn fail(&mut self, _stream: usize, error: Error) {
        self.failure = Some(error);
    }

    fn end_round(&mut self, running: usize) {
        self.is_over = running == 0;
    }
}

fn record(recorder: &mut Recorder, stream: u32, update: &Update, model: &Model) -> Result<()> {
    recorder.write(stream, update, model)?;
    if model.is_running() { Ok(()) } else { recorder.end(stream, model) }
}
