//! Samples one thread's stack while it runs, and with privilege whenever it blocks.

use super::perf::{self, Event, Kind, Record, Ring, Subject, affordable_ring_bytes};
use super::process::Process;
use super::quota::{Quota, Share};
use crate::stacks::Unwound as Stack;
use crate::units::{BootTime, MILLISECOND, Nanos};
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

const MOST_SAMPLERS: usize = 16;
static SAMPLERS: Quota = Quota::new(MOST_SAMPLERS);
/// Most programs have few busy threads, so this many get ring buffers that outlast a long delay.
const LARGE_RINGS: usize = 4;
static AFFORDABLE_BYTES: LazyLock<u64> = LazyLock::new(|| affordable_ring_bytes().min(16 << 20));
const FAULTS_PER_SAMPLE: u64 = 256;
pub const MAJOR_FAULTS_PER_SAMPLE: u64 = 16;
const MOST_SAMPLES: usize = 1 << 13;
const WEIGHTS_KEPT: usize = 16;
/// The period is drawn anew this often, so that no loop stays in step with it.
const PERIOD_LIFETIME: Nanos = MILLISECOND.times(50);

/// After a sample of a page fault, more are expected for this long.
const FLOOD_LASTS: Nanos = MILLISECOND.times(200);

/// What to sample. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wish {
    pub period: Option<Nanos>,
    pub page_faults: bool,
    pub switch_stacks: bool,
    /// Where the clock runs only in bursts, how many times as long as a burst the pause after it is.
    pub pause_per_burst: u64,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub at: BootTime,
    pub kind: Kind,
    pub is_in_kernel: bool,
    /// The running time that a sample of the clock represents.
    pub stands_for: Nanos,
    pub stack: Arc<Stack>,
}

pub struct Sampler {
    tid: u32,
    /// It belongs to the event of the CPU's clock.
    ring: Ring,
    /// How many samples the ring holds.
    capacity: u64,
    /// The other events, each with the id that its samples carry.
    others: Vec<(Kind, u64, Event)>,
    wish: Wish,
    pub sees_kernel: bool,
    /// From each time on, the period of the clock. None while it was off or its samples were lost.
    periods: VecDeque<(BootTime, Option<Nanos>)>,
    samples: VecDeque<Sample>,
    /// From each of the latest times on, what a sample of the clock represents.
    weights: VecDeque<(BootTime, Nanos)>,
    pub last_used: BootTime,
    pub lost: u64,
    _share: Share,
}

/// Whether a sampler can go to a thread that is not overdue, and some are still left for those.
pub fn has_samplers_to_spare() -> bool {
    SAMPLERS.left() > MOST_SAMPLERS / 4
}

impl Sampler {
    pub fn open(tid: u32, sees_kernel: bool) -> Option<Self> {
        let share = SAMPLERS.take()?;
        let open = |kind, period| Event::open(kind, Subject::Thread(tid), period, sees_kernel).ok();
        let part = if MOST_SAMPLERS - SAMPLERS.left() <= LARGE_RINGS { 8 } else { 64 };
        let bytes = 1 << (*AFFORDABLE_BYTES / part).clamp(128 << 10, 1 << 20).ilog2();
        let ring = Ring::new(open(Kind::CpuClock, MILLISECOND.0)?, bytes).ok()?;
        let others = [
            (Kind::PageFaults, FAULTS_PER_SAMPLE),
            (Kind::MajorFaults, MAJOR_FAULTS_PER_SAMPLE),
            (Kind::SwitchStacks, 1),
        ];
        let others =
            others.into_iter().filter(|(kind, _)| sees_kernel || *kind != Kind::SwitchStacks);
        let others = others.filter_map(|(kind, period)| {
            let event = open(kind, period)?;
            event.share_ring_of(&ring.event).ok()?;
            Some((kind, event.id().ok()?, event))
        });
        Some(Self {
            tid,
            others: others.collect(),
            ring,
            capacity: (bytes / perf::Sample::LARGEST_BYTES) as u64,
            wish: Wish::default(),
            sees_kernel,
            periods: VecDeque::new(),
            samples: VecDeque::new(),
            weights: VecDeque::new(),
            last_used: BootTime::now(),
            lost: 0,
            _share: share,
        })
    }

    pub fn grant(&mut self, wish: Wish, now: BootTime) {
        let before = std::mem::replace(&mut self.wish, wish);
        if wish != Wish::default() {
            self.last_used = now;
        }
        for (kind, _, event) in &self.others {
            let wants = |wish: Wish| {
                if *kind == Kind::SwitchStacks { wish.switch_stacks } else { wish.page_faults }
            };
            if wants(wish) != wants(before) {
                event.set_enabled(wants(wish));
            }
        }
        // Setting the period restarts it, so it has to last for many samples.
        let is_stale = |period: Nanos| {
            self.periods.back().is_none_or(|(since, set)| {
                set.is_none() || now - *since >= PERIOD_LIFETIME.max(period * 32)
            })
        };
        if (wish.period, wish.pause_per_burst) == (before.period, before.pause_per_burst)
            && !wish.period.is_some_and(is_stale)
        {
            return;
        }
        let period = wish
            .period
            .map(|mean| mean * 3 / 4 + Nanos(RandomState::new().hash_one(now) % (mean.0 / 2)));
        if let Some(period) = period {
            self.weights.truncate(WEIGHTS_KEPT);
            self.weights.push_front((now, period * (wish.pause_per_burst + 1)));
            self.ring.event.set_period(period.0);
        }
        if wish.period.is_some() != before.period.is_some() {
            self.ring.event.set_enabled(period.is_some());
        }
        self.periods.push_back((BootTime::now(), period));
    }

    pub fn is_sampling(&self) -> bool {
        self.wish.period.is_some() || self.wish.page_faults
    }

    /// For how long it can be left alone. Bursts have to be switched, and page faults come in floods.
    pub fn patience(&self, now: BootTime) -> Nanos {
        let lately = self.samples.iter().rev().take_while(|it| now - it.at < FLOOD_LASTS);
        if self.wish.pause_per_burst > 0 || { lately }.any(|it| it.kind != Kind::CpuClock) {
            return Nanos::ZERO;
        }
        self.wish.period.map_or(Nanos::MAX, |period| period * self.capacity / 2)
    }

    pub fn drain(&mut self, process: &mut Process) {
        let Process { space, .. } = process;
        space.begin_batch();
        self.ring.drain(perf::Sample::LARGEST_BYTES, |record| match record {
            Record::Sample(sample) => {
                let other = self.others.iter().find(|(_, id, _)| *id == sample.event_id);
                let is_running = !matches!(other, Some((Kind::SwitchStacks, ..)));
                let task = crate::update::TaskId { pid: space.memory().pid, tid: self.tid };
                let stack = space.unwind_sample(
                    task,
                    sample.at,
                    sample.registers,
                    &sample.stack,
                    is_running,
                );
                let same = self
                    .samples
                    .back()
                    .map(|last| &last.stack)
                    .filter(|last| ***last == stack)
                    .cloned();
                if self.samples.len() == MOST_SAMPLES {
                    self.samples.pop_front();
                }
                self.samples.push_back(Sample {
                    at: sample.at,
                    kind: other.map_or(Kind::CpuClock, |(kind, ..)| *kind),
                    is_in_kernel: sample.is_in_kernel,
                    stands_for: (self.weights.iter().find(|(since, _)| *since <= sample.at))
                        .map_or(MILLISECOND, |(_, weight)| *weight),
                    stack: same.unwrap_or_else(|| Arc::new(stack)),
                });
            }
            Record::Lost(0) => {
                // The time since the last sample must not pass for time in the kernel.
                let last = self.samples.back().map_or(BootTime::ZERO, |sample| sample.at);
                self.periods.truncate(self.periods.partition_point(|(since, _)| *since <= last));
                self.periods.push_back((last + Nanos(1), None));
            }
            Record::Lost(count) => self.lost += count,
            Record::Switch(_) => {}
        });
    }

    pub fn samples_in(
        &self,
        time: &Range<BootTime>,
        kind: Kind,
    ) -> impl Iterator<Item = &Sample> + use<'_> {
        let [first, end] =
            [time.start, time.end].map(|at| self.samples.partition_point(|it| it.at < at));
        self.samples.range(first..end.max(first)).filter(move |sample| sample.kind == kind)
    }

    /// The stack in which the thread was last seen running.
    pub fn latest_since(&self, since: BootTime) -> Option<Arc<Stack>> {
        Some(self.samples_in(&(since..BootTime::MAX), Kind::CpuClock).last()?.stack.clone())
    }

    /// The stretches of `time` in which the clock took samples, each with its period.
    pub fn periods_in(&self, time: &Range<BootTime>) -> Vec<(Range<BootTime>, Nanos)> {
        let ends = self.periods.iter().skip(1).map(|(since, _)| *since).chain([BootTime::MAX]);
        let stretches = self.periods.iter().zip(ends).filter_map(|(&(since, period), end)| {
            Some((since.max(time.start)..end.min(time.end), period?))
        });
        stretches.filter(|(stretch, _)| !stretch.is_empty()).collect()
    }

    pub fn forget_before(&mut self, time: BootTime) {
        self.samples.drain(..self.samples.partition_point(|sample| sample.at < time));
        // A full list has dropped its oldest samples, and their time is then not sampled.
        let time = self
            .samples
            .front()
            .filter(|_| self.samples.len() == MOST_SAMPLES)
            .map_or(time, |it| it.at);
        self.periods
            .drain(..self.periods.partition_point(|(since, _)| *since < time).saturating_sub(1));
    }
}
