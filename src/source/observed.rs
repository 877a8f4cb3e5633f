//! Starts the observer once a process is worth it, and has it add to each update.

use super::pending_update::PendingUpdate;
use super::segment::Segment;
use profmon_observer::{Observer, ReadPulses, Settings, TickOptions};
use profmon_units::{MILLISECOND, Nanos, SECOND, Time};
use profmon_update::{Loss, Update};

/// Most children of a build or a script end sooner, so under `run` they cost no observer.
const YOUNGEST_UNDER_RUN: Nanos = MILLISECOND.times(200);
/// Under `run`, a process without ticks is sampled only from this age on, so that builds stay cheap.
const YOUNGEST_PROFILED_UNDER_RUN: Nanos = SECOND.times(2);

pub struct Observed {
    /// None once the observer has been started.
    options: Option<TickOptions>,
    observer: Option<Observer>,
    known_segments: usize,
}

impl Observed {
    pub fn new(options: TickOptions) -> Self {
        Self { options: Some(options), observer: None, known_segments: 0 }
    }

    pub fn take(&mut self, segments: &[Segment], out: &mut PendingUpdate) -> Update {
        let is_brief = out.is_wanted_from_start && out.now_ns.age() < YOUNGEST_UNDER_RUN;
        let is_worth_it = out.is_running() && !(is_brief && out.update.deadlines.is_empty());
        if let Some(options) = self.options.take_if(|_| is_worth_it) {
            let (pid, origin) = (out.process.pid, out.boot_time(Time::ZERO));
            let profiles_from =
                origin + YOUNGEST_PROFILED_UNDER_RUN * u64::from(out.is_wanted_from_start);
            match Observer::start(
                Settings { pid, origin, profiles_from, options, is_single_look: out.is_last() },
                self.new_pulses(segments),
            ) {
                Ok(observer) => self.observer = Some(observer),
                Err(error) => out.note(&format!("The observer could not start: {error}.")),
            }
        }
        let new = self.observer.is_some().then(|| self.new_pulses(segments));
        let Some((observer, new)) = self.observer.as_mut().zip(new) else { return out.take() };
        for pulses in new {
            observer.add_segment(pulses);
        }
        // An update that counts any kind of loss counts them all.
        out.count_lost(Loss::ObserverSamples, 0);
        let mut update = out.take();
        observer.add_to(&mut update, out.is_last());
        update
    }

    fn new_pulses(&mut self, segments: &[Segment]) -> Vec<ReadPulses> {
        let new = segments.iter().skip(std::mem::replace(&mut self.known_segments, segments.len()));
        let read = |segment: &Segment| -> ReadPulses {
            let mut pulses = segment.pulses();
            Box::new(move |visit| pulses.each(visit))
        };
        new.map(read).collect()
    }
}
