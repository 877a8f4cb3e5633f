//! The recent events of one thread.

use crate::events::{Blocked, Reading, Sample, SampleKind, Stat, State, Sums, Switch, ThreadEvent};
use profmon_units::{BootTime, Nanos};
use profmon_update::TaskId;
use profmon_update::label::Label;
use std::collections::VecDeque;
use std::ops::{Deref, Range};

const MOST_WAITS: usize = 1 << 11;
const MOST_READINGS: usize = 1 << 12;
const MOST_SAMPLES: usize = 1 << 13;

/// Values in the order of their times. Past `MOST`, the oldest give way.
pub struct Series<T, const MOST: usize>(VecDeque<(BootTime, T)>);

impl<T, const MOST: usize> Default for Series<T, MOST> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T, const MOST: usize> Deref for Series<T, MOST> {
    type Target = VecDeque<(BootTime, T)>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T, const MOST: usize> Series<T, MOST> {
    pub fn push(&mut self, at: BootTime, value: T) {
        self.0.drain(..usize::from(self.0.len() == MOST));
        self.0.insert(self.count_until(at), (at, value));
    }

    /// How many values are from `time` or earlier.
    pub fn count_until(&self, time: BootTime) -> usize {
        // Most questions are about the present, and a search would go through memory that has grown cold.
        match self.0.back() {
            Some((last, _)) if *last > time => self.0.partition_point(|(at, _)| *at <= time),
            _ => self.0.len(),
        }
    }

    pub fn during(
        &self,
        time: &Range<BootTime>,
    ) -> impl Iterator<Item = &(BootTime, T)> + use<'_, T, MOST> {
        let [first, end] =
            [time.start, time.end].map(|edge| self.0.partition_point(|it| it.0 < edge));
        self.0.range(first..end.max(first))
    }

    /// The values during `time`, with the last one before it and the first one after it.
    pub fn around(&self, time: &Range<BootTime>) -> Vec<&(BootTime, T)> {
        let end = (self.0.partition_point(|(at, _)| *at < time.end) + 1).min(self.0.len());
        self.0.range(self.count_until(time.start).saturating_sub(1).min(end)..end).collect()
    }

    /// The latest value from before `time` stays, because it still holds then.
    pub fn forget_before(&mut self, time: BootTime) {
        self.0.drain(..self.count_until(time).saturating_sub(1));
    }
}

/// One wait, and the time for which it was seen to last.
#[derive(Clone, Debug)]
pub struct SeenWait {
    pub first_seen: BootTime,
    pub last_seen: BootTime,
    pub blocked: Blocked,
    /// Whether it was told only after its end.
    pub is_over: bool,
}

#[derive(Default)]
pub struct Thread {
    pub name: Label,
    /// Whether its runtime has given the name.
    pub has_full_name: bool,
    /// Its id as its own process knows it. None for a thread that only samples have shown.
    pub own_tid: Option<u32>,
    pub ended: Option<BootTime>,
    pub last_event: BootTime,
    /// The latest that any reading had.
    pub stat: Option<Stat>,
    pub readings: Series<Reading, MOST_READINGS>,
    pub switches: Series<Switch, { 1 << 15 }>,
    pub sums: Series<Sums, { 1 << 12 }>,
    pub waits: VecDeque<SeenWait>,
    pub samples: Series<Sample, MOST_SAMPLES>,
    pub faults: Series<[u64; 2], MOST_READINGS>,
    /// From each time on, the period of its own sampling clock.
    pub periods: Series<Option<Nanos>, { 1 << 12 }>,
}

impl Thread {
    pub(super) fn add(&mut self, at: BootTime, event: ThreadEvent) {
        self.last_event = self.last_event.max(at);
        match event {
            // The kernel has given the id of an ended thread to a new one.
            ThreadEvent::Named(..) if self.ended.is_some() => {
                *self = Self::default();
                self.add(at, event);
            }
            ThreadEvent::Named(name, own_tid) => {
                (self.name, self.own_tid, self.has_full_name) = (name, Some(own_tid), false)
            }
            ThreadEvent::Called(_) if self.has_full_name => {}
            ThreadEvent::Called(name) => self.name = name,
            ThreadEvent::NamedInFull(name) => (self.name, self.has_full_name) = (name, true),
            ThreadEvent::Ended => self.ended = self.ended.or(Some(at)),
            ThreadEvent::Read(reading) => self.add_reading(at, reading),
            // A report of a loss has no time of its own, and belongs after the last switch.
            ThreadEvent::Switched(switch) => {
                if matches!(switch, Switch::Woken(_)) {
                    self.add_start_of_wait(at);
                }
                self.switches.push(self.switches.back().map_or(at, |last| at.max(last.0)), switch)
            }
            ThreadEvent::Summed(sums) => self.sums.push(at, sums),
            ThreadEvent::Blocked(blocked) => {
                self.add_wait(SeenWait { first_seen: at, last_seen: at, blocked, is_over: false })
            }
            ThreadEvent::Waited(until, blocked) => {
                // A look at the wait while it lasted has found more, such as the frames of a runtime.
                let mut later = self.waits.iter_mut().rev().take_while(|it| it.last_seen >= at);
                if let Some(seen) =
                    later.find(|it| it.first_seen <= until && it.blocked.stack.is_some())
                {
                    // A stall may have begun only after that look.
                    seen.last_seen = seen.last_seen.max(until);
                } else {
                    self.add_wait(SeenWait {
                        first_seen: at,
                        last_seen: until,
                        blocked,
                        is_over: true,
                    });
                }
            }
            ThreadEvent::Period(period) => {
                // Lost samples make the periods that were announced since then void.
                self.periods.0.truncate(self.periods.count_until(at));
                self.periods.push(at, period);
            }
            ThreadEvent::Sampled(sample) => self.samples.push(at, sample),
            ThreadEvent::Faulted(counts) => self.faults.push(at, counts),
            ThreadEvent::Trap(_) => {}
        }
    }

    /// A wait that began while no switches were recorded has none at its start. The last reading before
    /// the wakeup shows since when it has lasted, at least.
    fn add_start_of_wait(&mut self, woken_at: BootTime) -> Option<()> {
        let (since, last) =
            self.switches.back().copied().unwrap_or((BootTime::ZERO, Switch::RecordingEnds));
        matches!(last, Switch::RecordingBegins | Switch::RecordingEnds).then_some(())?;
        let (read_at, _) =
            self.readings.get(self.readings.count_until(woken_at).checked_sub(1)?)?;
        let wait = self.waits.iter().rev().find(|wait| wait.first_seen <= woken_at);
        let began = wait.filter(|wait| wait.last_seen >= *read_at)?.first_seen;
        self.switches.push(began.max(since), Switch::Blocked);
        Some(())
    }

    fn add_wait(&mut self, wait: SeenWait) {
        self.waits.drain(..usize::from(self.waits.len() == MOST_WAITS));
        self.waits.insert(self.waits.partition_point(|it| it.first_seen <= wait.first_seen), wait);
    }

    fn add_reading(&mut self, at: BootTime, reading: Reading) {
        if self.readings.len() == MOST_READINGS {
            // The totals are cumulative, so every other reading still covers the whole time.
            let mut keeps = false;
            self.readings.0.retain(|_| {
                keeps = !keeps;
                keeps
            });
        }
        self.readings.push(at, reading);
        self.stat = reading.stat.or(self.stat);
        // A kernel without the scheduler's statistics counts no slices.
        let is_same = |wait: &&mut SeenWait| wait.blocked.slices == reading.totals.slices;
        if let Some(wait) = self.waits.back_mut().filter(is_same)
            && reading.totals.slices > 0
            && reading.state() != Some(State::Ready)
        {
            wait.last_seen = wait.last_seen.max(at);
        }
    }

    pub fn is_alive(&self) -> bool {
        self.ended.is_none() && self.own_tid.is_some()
    }

    /// The wait that the thread was in at its latest reading.
    pub fn present_wait(&self) -> Option<&SeenWait> {
        let (at, _) = self.readings.back().filter(|_| self.ended.is_none())?;
        self.waits.back().filter(|wait| wait.last_seen >= *at && !wait.is_over)
    }

    /// The thread that ended a wait of this one at exactly this time.
    pub fn waker_at(&self, time: BootTime) -> Option<TaskId> {
        self.switches.during(&(time..time + Nanos(1))).find_map(|(_, switch)| match switch {
            Switch::Woken(waker) => *waker,
            _ => None,
        })
    }

    pub fn samples_in(
        &self,
        time: &Range<BootTime>,
        kind: SampleKind,
    ) -> impl Iterator<Item = &(BootTime, Sample)> + use<'_> {
        self.samples.during(time).filter(move |(_, sample)| sample.kind == kind)
    }

    /// The stretches of `time` in which its own clock took samples, each with its period.
    pub fn periods_in(&self, time: &Range<BootTime>) -> Vec<(Range<BootTime>, Nanos)> {
        // A full list has dropped its oldest samples, and their time is then not sampled.
        let oldest = self.samples.front().filter(|_| self.samples.len() == MOST_SAMPLES);
        let start = oldest.map_or(time.start, |(at, _)| time.start.max(*at));
        let ends = self.periods.iter().skip(1).map(|(since, _)| *since).chain([BootTime::MAX]);
        let stretches = (self.periods.iter().zip(ends)).filter_map(|(&(since, period), end)| {
            Some((since.max(start)..end.min(time.end), period?))
        });
        stretches.filter(|(stretch, _)| !stretch.is_empty()).collect()
    }

    pub(super) fn forget_before(&mut self, time: BootTime) {
        self.readings.forget_before(time);
        self.switches.forget_before(time);
        self.sums.forget_before(time);
        self.samples.forget_before(time);
        self.periods.forget_before(time);
        self.faults.forget_before(time);
        let old = self.waits.partition_point(|wait| wait.last_seen < time);
        self.waits.drain(..old.min(self.waits.len().saturating_sub(1)));
    }
}
