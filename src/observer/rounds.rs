//! The observer's own thread, which passes events and wishes between the providers and the diagnosis.

use super::capture::{Capture, Step};
use super::diagnosis::{Diagnosis, Occasion, Settings};
use super::events::{Event, Wishes};
use super::providers::{self, Outlet, Provider, ReadPulses};
use parking_lot::Mutex;
use profmon_units::{BootTime, MILLISECOND, Nanos, read_clock};
use rustix::time::ClockId::ThreadCPUTime;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};

/// The observer sleeps at least this many times as long as it works, on average.
const REST_PER_WORK: u64 = 9;
/// How much work it may do in a burst before it has to rest.
const BURST: Nanos = MILLISECOND.times(200);
/// Ring buffers must not overflow during a rest.
const LONGEST_REST: Nanos = MILLISECOND.times(10);
/// A round follows a chain of holders for this many steps, and the next round goes on from there.
const MOST_STEPS: usize = 4;
/// A hung thread is watched for this long before a single report is made, so that it has a stack.
const SHORTEST_WATCH: Nanos = MILLISECOND.times(40);

/// The diagnosis never waits for anything, so nobody holds the lock on it for long.
pub struct Shared {
    pub diagnosis: Diagnosis,
    pub capture: Option<Capture>,
}

impl Shared {
    fn record(&mut self, step: impl FnOnce() -> Step) {
        if let Some(Err(error)) = self.capture.as_mut().map(|capture| capture.write(&step())) {
            self.fail(&error);
        }
    }

    /// Ends the capture, and tells the user why.
    pub fn fail(&mut self, error: &anyhow::Error) {
        self.capture = None;
        self.diagnosis
            .absorb(vec![Event::Failure(format!("{error:#}.").as_str().into())], BootTime::now());
    }
}

/// Asks for a round now. Dropping the sender says that the round is over.
pub type Request = (Occasion, Sender<()>);

struct Rounds<'a> {
    providers: Vec<Box<dyn Provider>>,
    out: Outlet,
    shared: &'a Mutex<Shared>,
}

/// Returns when the sender of requests is gone.
pub fn run(
    settings: &Settings,
    segments: Receiver<ReadPulses>,
    requests: &Receiver<Request>,
    shared: &Mutex<Shared>,
) {
    profmon_proc::ask_for_short_slices();
    let mut out = Outlet::new(settings.pid);
    let mut rounds =
        Rounds { providers: providers::all(settings, segments, &mut out), out, shared };
    let (started, mut pause) = (BootTime::now(), Nanos::ZERO);
    // The moment by which the work so far will have been made up for with rest.
    let (mut rested_at, mut worked) = (started, read_clock(ThreadCPUTime));
    loop {
        let (occasion, _done) = match requests.recv_timeout(pause.into()) {
            Ok((occasion, done)) => (occasion, Some(done)),
            Err(RecvTimeoutError::Timeout) => (Occasion::Routine, None),
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let is_single_look =
            occasion == Occasion::LastUpdate && BootTime::now() - started < SHORTEST_WATCH;
        let mut wishes = rounds.round(occasion);
        if is_single_look && wishes.threads.values().any(|it| it.is_urgent) {
            let end = BootTime::now() + SHORTEST_WATCH;
            while BootTime::now() < end {
                std::thread::sleep(MILLISECOND.into());
                wishes = rounds.round(Occasion::Update);
            }
        }
        let (now, cpu_time) = (BootTime::now(), read_clock(ThreadCPUTime));
        let work = cpu_time - std::mem::replace(&mut worked, cpu_time);
        rested_at = (rested_at.max(now) + work * (REST_PER_WORK + 1))
            .min(now + (BURST * REST_PER_WORK + LONGEST_REST));
        pause =
            wishes.pause.max((rested_at - now - BURST * REST_PER_WORK).min(work * REST_PER_WORK));
    }
}

impl Rounds<'_> {
    fn round(&mut self, mut occasion: Occasion) -> Wishes {
        let now = BootTime::now();
        self.providers.iter_mut().for_each(|provider| provider.collect(&mut self.out));
        self.out.events.extend(self.out.meter.read(now).map(Event::Cost));
        self.hand_over(now);
        let mut wishes = Wishes::default();
        for _ in 0..MOST_STEPS {
            wishes = {
                let mut shared = self.shared.lock();
                shared.record(|| Step::Wishes(now, occasion));
                shared.diagnosis.wishes(now, occasion)
            };
            self.providers
                .iter_mut()
                .for_each(|provider| provider.obey(&mut wishes, &mut self.out));
            self.out.end_round(&wishes);
            if !self.hand_over(now) {
                break;
            }
            occasion = if occasion == Occasion::Update { Occasion::Routine } else { occasion };
        }
        wishes
    }

    /// Returns whether the events call for new wishes at once.
    fn hand_over(&mut self, now: BootTime) -> bool {
        let (events, mut shared) = (std::mem::take(&mut self.out.events), self.shared.lock());
        shared.record(|| Step::Events(now, events.clone()));
        shared.diagnosis.absorb(events, now)
    }
}
