//! The thread that reads processes.

use super::followed::Followed;
use super::sink::{Pace, Sink};
use crate::source::ProcessReader;
use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};
use profmon_proc::Priority;
use profmon_update::Update;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub const UPDATE_EVERY: Duration = Duration::from_millis(200);
/// A probe's ring buffer holds about one second of a loop that begins to tick at 1 kHz.
const SELDOM: Duration = Duration::from_millis(500);
const SELDOM_WITHOUT_PROBE: Duration = Duration::from_millis(900);
/// Where only totals matter, updates come less often where many series change, so that a large
/// target costs a bounded share of a core.
const PAUSE_PER_SERIES: Duration = Duration::from_micros(150);
/// A model takes a much longer pause for a gap in which nobody was reading.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Read = fn(&mut ProcessReader) -> Result<Update>;

pub struct Follower<S = Followed> {
    sink: Arc<Mutex<S>>,
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl<S: Sink + Default> Follower<S> {
    /// It has read each of `first` once when it returns, and fails if that does.
    ///
    /// Before each later round it asks `more` for other processes to follow, and passes it the
    /// pids that it follows already. After each round it calls `notify`.
    pub fn start<More: IntoIterator<Item = ProcessReader>>(
        sink: S,
        first: impl IntoIterator<Item = ProcessReader>,
        mut more: impl FnMut(&[u32]) -> More + Send + 'static,
        notify: impl Fn() + Send + 'static,
    ) -> Result<Self> {
        let sink = Arc::new(Mutex::new(sink));
        let mut rounds =
            Rounds { readers: Vec::new(), streams: 0, busy_series: 0, sink: sink.clone() };
        let mut priority = Priority::of_monitor();
        priority.follow_load();
        first.into_iter().try_for_each(|reader| rounds.begin_with(reader))?;
        if rounds.streams == 0 {
            rounds.read(more(&[]), ProcessReader::read, &|| {});
        }
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().name("follower".into()).spawn(move || {
            let mut goes_on = true;
            while goes_on {
                priority.follow_load();
                goes_on = rounds.wait_for_next(&stopped);
                let read = if goes_on { ProcessReader::read } else { ProcessReader::read_last };
                rounds.read(more(&rounds.pids()), read, &notify);
                notify();
            }
        })?;
        Ok(Self { sink, stop, thread })
    }

    pub fn lock(&self) -> MutexGuard<'_, S> {
        self.sink.lock()
    }

    /// For another thread that looks at the sink.
    pub fn share(&self) -> Arc<Mutex<S>> {
        self.sink.clone()
    }

    /// Reads once more. A recording, if there is one, still has to be stopped.
    pub fn finish(self) -> S {
        drop(self.stop);
        if let Err(panic) = self.thread.join() {
            std::panic::resume_unwind(panic);
        }
        std::mem::take(&mut self.sink.lock())
    }
}

struct Rounds<S> {
    /// The processes that have not ended, each with its stream.
    readers: Vec<(usize, ProcessReader)>,
    streams: usize,
    /// How many series changed in the latest round.
    busy_series: usize,
    sink: Arc<Mutex<S>>,
}

impl<S: Sink> Rounds<S> {
    /// Every process that is followed comes through here.
    fn add(&mut self, mut reader: ProcessReader) {
        if self.sink.lock().is_observed() {
            reader.observe(self.sink.lock().tick_options());
        }
        reader.set_fidelity(self.sink.lock().pace().fidelity());
        self.readers.push((self.streams, reader));
        self.streams += 1;
    }

    fn begin_with(&mut self, first: ProcessReader) -> Result<()> {
        self.add(first);
        let last = self.readers.len() - 1;
        let update = self.readers[last].1.read()?;
        let unnamed_since = self.readers[last].1.unnamed_since();
        self.readers.retain(|(_, reader)| !reader.has_ended());
        let mut sink = self.sink.lock();
        sink.apply(self.streams - 1, &update);
        sink.note_unnamed(self.streams - 1, unnamed_since);
        sink.end_round(self.readers.len());
        Ok(())
    }

    fn pids(&self) -> Vec<u32> {
        self.readers.iter().map(|(_, reader)| reader.pid()).collect()
    }

    /// Waits for the next round. Returns false if it was told to stop.
    fn wait_for_next(&mut self, stopped: &mpsc::Receiver<()>) -> bool {
        let slowed = PAUSE_PER_SERIES.saturating_mul(self.busy_series as u32);
        let slowed = slowed.clamp(UPDATE_EVERY, LONGEST_PAUSE);
        let pace = self.sink.lock().pace();
        let period = match pace {
            Pace::EveryTick | Pace::RecentTicks => UPDATE_EVERY,
            Pace::EveryTickSeldom if self.readers.iter().any(|(_, it)| it.has_probe()) => SELDOM,
            Pace::EveryTickSeldom => SELDOM_WITHOUT_PROBE,
            Pace::Totals => slowed,
        };
        self.readers.iter_mut().for_each(|(_, reader)| reader.set_fidelity(pace.fidelity()));
        stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout)
    }

    /// New processes are taken one at a time, so that thousands of ended ones need no more
    /// descriptors than one. While that goes on, the living ones keep their pace.
    fn read(
        &mut self,
        new: impl IntoIterator<Item = ProcessReader>,
        read: Read,
        notify: &dyn Fn(),
    ) {
        self.busy_series = 0;
        let wishes = self.sink.lock().take_census_wishes();
        for (stream, wish) in wishes {
            let readers = self.readers.iter_mut().filter(|it| it.0 == stream);
            readers.for_each(|(_, reader)| reader.wish_for_census(wish));
        }
        self.read_from(0, read);
        let mut read_at = Instant::now();
        for reader in new {
            self.add(reader);
            self.read_from(self.readers.len() - 1, read);
            if read_at.elapsed() > UPDATE_EVERY {
                self.read_from(0, read);
                notify();
                read_at = Instant::now();
            }
        }
        self.sink.lock().end_round(self.readers.len());
    }

    /// Reads the processes from this index on, and forgets those that have ended.
    fn read_from(&mut self, first: usize, read: Read) {
        let mut chosen = self.readers.split_off(first);
        chosen.retain_mut(|(stream, reader)| match read(reader) {
            Ok(update) => {
                self.busy_series += update.totals.len();
                let mut sink = self.sink.lock();
                sink.apply(*stream, &update);
                sink.note_unnamed(*stream, reader.unnamed_since());
                !reader.has_ended()
            }
            Err(error) => {
                let error = error.context(format!("cannot follow process {}", reader.pid()));
                self.sink.lock().fail(*stream, error);
                false
            }
        });
        self.readers.append(&mut chosen);
    }
}
