//! One thread that the observer follows, and how closely.

use super::evidence::Access;
use super::process::{Look, Process};
use super::quota::{Quota, Share};
use super::sampler::{Sampler, Wish, has_samplers_to_spare};
use super::switches::Switches;
use super::task::{State, TaskFiles, TaskId, briefly};
use super::timeline::{Change, Reading, Timeline};
use super::wait::Blocker;
use crate::label::Label;
use crate::units::{BootTime, MILLISECOND, Nanos};
use rustix::process::{Resource, getrlimit};
use std::collections::VecDeque;
use std::sync::LazyLock;

pub const MOST_THREADS: usize = 64;
/// A thread takes up to eight descriptors, and the observer keeps to half of those allowed.
static THREADS: LazyLock<Quota> = LazyLock::new(|| {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    Quota::new((descriptors / 2 / 8).min(4 * MOST_THREADS as u64) as usize)
});
/// This many threads of the quota are kept for those with ticks.
const RESERVED_THREADS: usize = 8;
/// A thread that sleeps too often for steady samples is sampled in bursts of this length.
const BURST: Nanos = MILLISECOND.times(20);
const MOST_LOOKS: usize = 1 << 11;
/// A sample interrupts its thread for up to 10 µs in a virtual machine.
const STEADY_PERIOD: Nanos = MILLISECOND.times(4);
pub const OVERDUE_PERIOD: Nanos = MILLISECOND;
/// Sampling makes every context switch dearer, by the timer and with privilege by the stack.
const MOST_SLEEPS_FOR_STEADY_SAMPLES: f64 = 1000.0;
/// The clock adds up to 17 µs to each sleep in a virtual machine, so it may run during this many a
/// second. Where that would leave too few samples, it may run during the higher number.
const CHEAP_SLEEPS: f64 = 300.0;
const DEAR_SLEEPS: f64 = 2000.0;
const LONGEST_CHEAP_CYCLE: u64 = 16;

/// A wait that has been seen this often lately is part of the usual tick.
const USUAL_LOOKS: usize = 8;

/// Whether a thread may be followed only because it runs.
pub fn has_room_to_spare() -> bool {
    THREADS.left() > RESERVED_THREADS
}

/// How closely a thread is to be watched in this round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attention {
    /// Its context switches and the scheduler's totals.
    #[default]
    Background,
    /// Also what it waits for.
    Waits,
    /// Everything, at a high rate.
    Close,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Interest {
    pub attention: Attention,
    /// For how long the matter that draws the attention has lasted.
    pub age: Nanos,
    /// Whether its ticks are so long that they are worth sampling before they are overdue.
    pub has_long_ticks: bool,
    /// Whether it matters how soon it gets a CPU after each wakeup.
    pub has_period: bool,
    /// Whether it runs enough to be sampled for the profile.
    pub is_profiled: bool,
}

impl Interest {
    pub fn close(age: Nanos) -> Self {
        Self { attention: Attention::Close, age, ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        if (other.attention, self.age) > (self.attention, other.age) {
            (self.attention, self.age) = (other.attention, other.age);
        }
        self.has_long_ticks |= other.has_long_ticks;
        self.has_period |= other.has_period;
        self.is_profiled |= other.is_profiled;
    }

    /// A hang is polled ever more slowly, so that it costs little and its history stays short.
    pub fn poll_every(self) -> Nanos {
        (self.age / 32).clamp(MILLISECOND, 100 * MILLISECOND)
    }
}

pub struct Thread {
    pub id: TaskId,
    pub name: Label,
    pub files: TaskFiles,
    pub timeline: Timeline,
    pub switches: Option<Switches>,
    pub sampler: Option<Sampler>,
    pub looks: VecDeque<Look>,
    is_real_time: bool,
    attention: Attention,
    /// The last time that anything drew interest to it.
    pub last_wanted: BootTime,
    pub last_close: BootTime,
    pub has_ended: bool,
    /// Whether it should be sampled, but there was no ring buffer for it.
    pub lacks_sampler: bool,
    next_sampler_attempt: BootTime,
    next_drain: BootTime,
    _share: Share,
}

impl Thread {
    /// None if the thread has ended, or the monitor has no descriptors to spare.
    pub fn open(id: TaskId, access: Access) -> Option<Self> {
        let (share, files) = (THREADS.take()?, TaskFiles::open(id)?);
        Some(Self {
            id,
            name: crate::proc::task::name(id)?,
            is_real_time: files.stat()?.is_real_time,
            files,
            timeline: Timeline::default(),
            switches: access.perf.then(|| Switches::open(id.tid)).flatten(),
            sampler: None,
            looks: VecDeque::new(),
            attention: Attention::Background,
            last_wanted: BootTime::now(),
            last_close: BootTime::ZERO,
            has_ended: false,
            lacks_sampler: false,
            next_sampler_attempt: BootTime::ZERO,
            next_drain: BootTime::ZERO,
            _share: share,
        })
    }

    /// One round. Without attention, the scheduler's totals are read every `background_every`.
    pub fn poll(
        &mut self,
        interest: Interest,
        background_every: Nanos,
        process: &mut Process,
        access: Access,
    ) {
        let now = BootTime::now();
        let had_attention =
            std::mem::replace(&mut self.attention, interest.attention) > Attention::Background;
        if interest.attention == Attention::Close {
            self.last_close = now;
        }
        self.steer_events(interest, access, now);
        self.drain_switches();
        let since_reading = now - self.timeline.last_reading().map_or(BootTime::ZERO, |it| it.at);
        if interest.attention == Attention::Background {
            if had_attention || since_reading >= background_every && self.may_have_news() {
                self.read(had_attention || !self.has_switches());
            }
        } else if !had_attention || since_reading >= interest.poll_every() / 2 {
            self.look(process);
        }
        if self.sampler.as_ref().is_some_and(Sampler::is_sampling) {
            process.space.note_running(self.id);
        }
        if interest.attention == Attention::Close || now >= self.next_drain {
            self.drain_samples(process);
        }
    }

    /// Brings its history up to the present.
    pub fn catch_up(&mut self, process: &mut Process) {
        self.drain_switches();
        self.read(true);
        // A new thread or process often names itself only after it has started.
        if let Some(name) = crate::proc::task::name(self.id).filter(|_| !self.has_ended) {
            self.name = name;
        }
        self.drain_samples(process);
    }

    /// Frees its ring buffers, and returns how many records they have lost.
    pub fn give_up_switches(&mut self) -> u64 {
        let lost = self.lost_records();
        if let Some(mut switches) = self.switches.take() {
            switches.set_enabled(false, &mut self.timeline);
        }
        self.sampler = None;
        lost
    }

    fn has_switches(&self) -> bool {
        self.switches.as_ref().is_some_and(Switches::is_enabled)
    }

    fn may_have_news(&self) -> bool {
        let last_read = self.timeline.last_reading().map(|reading| reading.at);
        !self.has_switches()
            || self
                .timeline
                .last_change()
                .is_none_or(|(at, change)| change != Change::Blocked || Some(at) > last_read)
    }

    fn steer_events(&mut self, interest: Interest, access: Access, now: BootTime) {
        let is_close = interest.attention == Attention::Close;
        let Some(switches) = &mut self.switches else { return };
        let is_costly = switches.is_too_costly();
        switches.set_enabled(
            !is_costly || is_close && interest.age < 100 * MILLISECOND,
            &mut self.timeline,
        );
        let sleeps_rarely = switches.sleeps_a_second < MOST_SLEEPS_FOR_STEADY_SAMPLES;
        // A real-time thread is not interrupted until its tick is overdue.
        let is_steady = interest.has_long_ticks && sleeps_rarely && !self.is_real_time;
        let is_recent = is_close && interest.age < 100 * MILLISECOND;
        let period = match interest.age.0 / (500 * OVERDUE_PERIOD.0) {
            _ if !is_close => is_steady.then_some(STEADY_PERIOD),
            _ if is_costly && !is_recent => None,
            half_seconds => Some(OVERDUE_PERIOD * (half_seconds + 1).next_power_of_two().min(64)),
        };
        let switch_stacks = is_steady || is_close && sleeps_rarely;
        let mut wish = Wish { period, page_faults: is_recent, switch_stacks, pause_per_burst: 0 };
        let is_affordable = self.sampler.is_some() || has_samplers_to_spare();
        // A fast loop with a period may have been prepared for real time, under any scheduler.
        let is_delicate = self.is_real_time || interest.has_period && !interest.has_long_ticks;
        if interest.is_profiled && !is_delicate && is_affordable {
            wish.page_faults = true;
            if period.is_none() {
                (wish.period, wish.pause_per_burst) = bursts(switches.sleeps_a_second, now);
            }
        }
        self.lacks_sampler |= interest.is_profiled && !is_affordable;
        if self.sampler.is_none() && wish != Wish::default() && now >= self.next_sampler_attempt {
            self.sampler = Sampler::open(self.id.tid, access.kernel_perf);
            self.lacks_sampler = self.sampler.is_none();
            self.next_sampler_attempt = now + 5 * MILLISECOND;
        }
        if let Some(sampler) = &mut self.sampler {
            sampler.grant(wish, now);
        }
    }

    fn drain_switches(&mut self) {
        if let Some(switches) = &mut self.switches {
            switches.drain(&mut self.timeline);
        }
    }

    pub fn drain_samples(&mut self, process: &mut Process) {
        if let Some(sampler) = &mut self.sampler {
            sampler.drain(process);
            self.next_drain = BootTime::now() + STEADY_PERIOD;
        }
    }

    fn read(&mut self, with_state: bool) -> Option<Reading> {
        let stat = with_state.then(|| self.files.stat()).flatten();
        let totals = self.files.schedstat();
        self.has_ended |= with_state && stat.is_none();
        self.is_real_time = stat.map_or(self.is_real_time, |stat| stat.is_real_time);
        let reading = Reading { at: BootTime::now(), totals: totals.unwrap_or_default(), stat };
        if let Some(switches) = &mut self.switches {
            switches.count_slices(reading.at, reading.totals.slices);
        }
        (!self.has_ended && (totals.is_some() || with_state)).then(|| {
            self.timeline.add_reading(reading);
            reading
        })
    }

    fn look(&mut self, process: &mut Process) {
        let before = self.timeline.last_reading().copied();
        let Some(Reading { at, totals, stat: Some(stat) }) = self.read(true) else { return };
        // In a burst of brief waits, a thread that is ready now is about to block again.
        let is_burst = self.timeline.waits_since(at - MILLISECOND) > 1
            || before.is_some_and(|it| {
                totals.slices.saturating_sub(it.totals.slices) * MILLISECOND > (at - it.at) * 2
            });

        if stat.state == State::Stopped || stat.state == State::Ready && !is_burst {
            return;
        }
        let new = match self.looks.back_mut().filter(|look| look.slices == Some(totals.slices)) {
            Some(_) if stat.state == State::Ready => None,
            Some(same) => {
                same.last_seen = at;
                let is_held = matches!(same.diagnosis.blocker, Some(Blocker::Thread(..)));
                is_held.then(|| process.look_again(self.id, &self.files, same, at)).flatten()
            }
            None if is_burst => briefly(|| process.look(self.id, &self.files, stat.state)),
            None => process.look(self.id, &self.files, stat.state),
        };
        // The name that it had while it waited is the one to report, even if it ends soon.
        if new.is_some() && self.looks.is_empty() {
            self.name = crate::proc::task::name(self.id).unwrap_or_else(|| self.name.clone());
        }
        if self.looks.len() == MOST_LOOKS {
            self.looks.pop_front();
        }
        self.looks.extend(new);
    }

    /// The wait that the thread was in at its latest reading.
    pub fn present_wait(&self) -> Option<&Look> {
        let reading = self.timeline.last_reading()?;
        let is_blocked = reading.stat.is_none_or(|stat| stat.state != State::Ready);
        self.looks.back().filter(|look| {
            is_blocked
                && look
                    .slices
                    .map_or(look.last_seen >= reading.at, |it| it == reading.totals.slices)
        })
    }

    pub fn is_usual(&self, wait: &Look) -> bool {
        self.looks
            .iter()
            .rev()
            .take(8 * USUAL_LOOKS)
            .filter(|look| look.stack == wait.stack)
            .count()
            >= USUAL_LOOKS
    }

    /// The CPU that the thread seems to be waiting for, or has just had to wait for.
    pub fn contended_cpu(&self) -> Option<u32> {
        let stat = self.timeline.last_reading()?.stat.filter(|stat| stat.state == State::Ready)?;
        self.timeline.was_kept_from_cpu().then_some(stat.cpu)
    }

    pub fn forget_before(&mut self, time: BootTime) {
        self.timeline.forget_before(time);
        self.sampler.iter_mut().for_each(|sampler| sampler.forget_before(time));
        let old = self.looks.partition_point(|look| look.last_seen < time);
        self.looks.drain(..old.min(self.looks.len().saturating_sub(1)));
    }

    pub fn lost_records(&self) -> u64 {
        self.switches.as_ref().map_or(0, |it| it.lost)
            + self.sampler.as_ref().map_or(0, |it| it.lost)
    }
}

/// The clock's period at this moment, and the pause for each burst. The clock makes every context
/// switch dearer, so it runs for a smaller part of the time the more often the thread sleeps.
fn bursts(sleeps_a_second: f64, now: BootTime) -> (Option<Nanos>, u64) {
    let cycle_for = |sleeps: f64| ((sleeps_a_second / sleeps) as u64 + 1).next_power_of_two();
    let cycle = cycle_for(CHEAP_SLEEPS).min(LONGEST_CHEAP_CYCLE).max(cycle_for(DEAR_SLEEPS));
    // Multiplying by the golden ratio spreads the bursts evenly, yet in step with no loop.
    let is_on = ((now.0 / BURST.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)) <= u64::MAX / cycle;
    (is_on.then_some((STEADY_PERIOD / cycle).max(OVERDUE_PERIOD)), cycle - 1)
}
