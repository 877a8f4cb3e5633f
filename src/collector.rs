//! Keeps models and a recording up to date on a thread of its own, so that a slow terminal or a
//! paused screen loses nothing.

use crate::model::{Detail, Model};
use crate::recording::Recorder;
use crate::source::Watch;
use crate::update::Update;
use anyhow::{Error, Result};
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub const UPDATE_EVERY: Duration = Duration::from_millis(200);
/// Unless they are recorded, updates come less often where many series change, so that a large
/// target costs a bounded share of a core.
const PAUSE_PER_SERIES: Duration = Duration::from_micros(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Between updates, busy rings are emptied at most this often.
const DRAIN_EVERY_WHEN_RECORDING: Duration = Duration::from_millis(3);
const DRAIN_EVERY: Duration = Duration::from_millis(50);
/// A build starts tens of thousands. Of later ones only the totals stay in memory once they end.
const PROCESSES_IN_DETAIL: usize = 1000;

#[derive(Default)]
pub struct Collected {
    /// In the order that their processes were found. An index is also the number of a stream.
    pub models: Vec<Model>,
    pub recorder: Option<Recorder>,
    /// Why the recording, or the reading of a process, has stopped.
    pub failure: Option<Error>,
    /// Whether every process has been read for the last time.
    pub is_over: bool,
}

impl Collected {
    /// As it is after its last `exec`.
    pub fn first_process(&self) -> &Model {
        let first = &self.models[0];
        self.models.iter().rfind(|model| model.process.pid == first.process.pid).unwrap_or(first)
    }

    /// Begins with the history that the models hold.
    pub fn start_recording(&mut self, mut recorder: Recorder) -> Result<()> {
        for (stream, model) in (0..).zip(&self.models) {
            record(&mut recorder, stream, &model.snapshot(Detail::Everything), model)?;
        }
        self.recorder = Some(recorder);
        Ok(())
    }

    /// Returns the recorder, which has closed its file's streams.
    pub fn stop_recording(&mut self) -> Result<Option<Recorder>> {
        let Some(mut recorder) = self.recorder.take() else { return Ok(None) };
        (0..).zip(&self.models).try_for_each(|(stream, model)| recorder.end(stream, model))?;
        Ok(Some(recorder))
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
}

fn record(recorder: &mut Recorder, stream: u32, update: &Update, model: &Model) -> Result<()> {
    recorder.write(stream, update, model)?;
    if model.is_running() { Ok(()) } else { recorder.end(stream, model) }
}

pub struct Collector {
    collected: Arc<Mutex<Collected>>,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Collector {
    /// Has read `watch` once when it returns. Before each later update it asks `more` for other
    /// processes to follow, and after each it calls `notify`.
    pub fn start(
        mut watch: Watch,
        recorder: Option<Recorder>,
        mut more: impl FnMut() -> Vec<Watch> + Send + 'static,
        notify: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        let mut first = Collected { recorder, ..Collected::default() };
        first.apply(0, &watch.read()?);
        first.is_over = watch.has_ended();
        let collected = Arc::new(Mutex::new(first));
        let (stop, stopped) = mpsc::channel();
        let mut reader = Reader {
            watches: vec![(0, watch)],
            streams: 1,
            busy_series: 0,
            collected: collected.clone(),
        };
        reader.watches.retain(|(_, watch)| !watch.has_ended());
        let thread = std::thread::Builder::new().name("collector".into()).spawn(move || {
            let mut goes_on = true;
            while goes_on {
                goes_on = reader.drain_until_next_update(&stopped);
                reader.update(more(), if goes_on { Watch::read } else { Watch::read_last });
                notify();
            }
        })?;
        Ok(Self { collected, stop, thread })
    }

    pub fn lock(&self) -> MutexGuard<'_, Collected> {
        self.collected.lock()
    }

    /// Reads once more. The recording, if there is one, still has to be stopped.
    pub fn finish(self) -> Collected {
        drop(self.stop);
        if let Err(panic) = self.thread.join() {
            std::panic::resume_unwind(panic);
        }
        std::mem::take(&mut self.collected.lock())
    }
}

struct Reader {
    /// The processes that have not ended, each with its stream.
    watches: Vec<(usize, Watch)>,
    streams: usize,
    /// How many have changed in the latest update.
    busy_series: usize,
    collected: Arc<Mutex<Collected>>,
}

impl Reader {
    /// False if it was told to stop.
    fn drain_until_next_update(&mut self, stopped: &mpsc::Receiver<()>) -> bool {
        let is_recording = self.collected.lock().recorder.is_some();
        let (period, shortest) = if is_recording {
            (UPDATE_EVERY, DRAIN_EVERY_WHEN_RECORDING)
        } else {
            let pause = PAUSE_PER_SERIES.saturating_mul(self.busy_series as u32);
            (pause.clamp(UPDATE_EVERY, LONGEST_PAUSE), DRAIN_EVERY)
        };
        let due = Instant::now() + period;
        while let Some(left) = due.checked_duration_since(Instant::now()) {
            let lap = self.watches.iter().map(|(_, watch)| watch.lap()).min();
            let pause = (lap.unwrap_or(Duration::MAX) / 4).max(shortest);
            if stopped.recv_timeout(pause.min(left)) != Err(RecvTimeoutError::Timeout) {
                return false;
            }
            if pause < left {
                self.watches.iter_mut().for_each(|(_, watch)| watch.drain());
            }
        }
        true
    }

    fn update(&mut self, new: Vec<Watch>, read: fn(&mut Watch) -> Result<Update>) {
        for watch in new {
            self.watches.push((self.streams, watch));
            self.streams += 1;
        }
        self.busy_series = 0;
        self.watches.retain_mut(|(stream, watch)| match read(watch) {
            Ok(update) => {
                self.busy_series += update.totals.len();
                self.collected.lock().apply(*stream, &update);
                !watch.has_ended()
            }
            Err(error) => {
                self.collected.lock().failure = Some(error);
                false
            }
        });
        self.collected.lock().is_over = self.watches.is_empty();
    }
}
