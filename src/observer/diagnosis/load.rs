//! How much each thread of the target runs and how often it sleeps, and so how it can be sampled.

use crate::events::{Sampling, Schedstat, State, Switch, spread};
use crate::history::{History, Thread};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::TaskId;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Up to this many threads get a sampler of their own for the profile.
const MOST_PROFILED: usize = 12;
const BUSY_FOR: Nanos = SECOND.times(10);
/// Rates are taken over at least this long.
const RATE_WINDOW: Nanos = MILLISECOND.times(100);
/// A sample interrupts its thread for up to 10 µs in a virtual machine.
pub const STEADY_PERIOD: Nanos = MILLISECOND.times(4);
pub const SHORTEST_PERIOD: Nanos = MILLISECOND;
/// The clock adds up to 17 µs to each sleep in a virtual machine, so it may run during this many a
/// second. Where that would leave too few samples, it may run during the higher number.
const CHEAP_SLEEPS: f64 = 300.0;
const DEAR_SLEEPS: f64 = 2000.0;
/// A thread that sleeps too often for steady samples is sampled in bursts of this length.
const BURST: Nanos = MILLISECOND.times(20);
const LONGEST_CHEAP_CYCLE: u64 = 16;
/// A perf event adds up to 3 µs to each sleep in a virtual machine, even while it is switched off.
const RESTLESS_SLEEPS: f64 = 10_000.0;
/// The programs in the kernel add about 0.6 µs.
const FRANTIC_SLEEPS: f64 = 30_000.0;

#[derive(Default)]
struct ThreadLoad {
    counted: (BootTime, Schedstat),
    /// Its recent running time, in which older surveys weigh ever less.
    recent: Nanos,
    ran_at: Option<BootTime>,
}

#[derive(Default)]
pub struct Load {
    threads: BTreeMap<TaskId, ThreadLoad>,
    /// The start of the latest survey, and the process's running time then.
    surveyed: Option<(BootTime, Nanos)>,
    /// The recent running time of the process, and the part of it that `busiest` does not cover.
    recent: (Nanos, Nanos),
    /// The threads that have run lately and are worth a sampler each.
    pub busiest: Vec<TaskId>,
    /// Whether samplers on `busiest` would miss too much, so that the whole process has to be sampled.
    pub is_crowd: bool,
    crowd_until: BootTime,
    /// The recent running time of the threads that two surveys in a row have seen.
    recent_of_lasting: Nanos,
    sleeps_a_second: f64,
}

impl Load {
    pub fn threads(&self) -> usize {
        self.threads.len()
    }

    /// Whether its threads sleep so often that any perf event on them would be felt.
    pub fn is_restless(&self) -> bool {
        self.sleeps_a_second > RESTLESS_SLEEPS
    }

    /// Whether they sleep so often that even the programs in the kernel would be felt.
    pub fn is_frantic(&self) -> bool {
        self.sleeps_a_second > FRANTIC_SLEEPS
    }

    /// How to sample all threads of the process alike.
    pub fn process_sampling(&self, now: BootTime) -> Sampling {
        // Each edge of a burst takes a system call for each thread.
        let burst = (MILLISECOND * self.threads() as u64 / 4).clamp(BURST, 100 * MILLISECOND);
        let mut sampling = profiling(self.sleeps_a_second, burst, now);
        // A new thread has its first sample only after a whole period, so a brief one needs a short period.
        if self.recent_of_lasting < self.recent.0 * 3 / 4 {
            sampling.period = sampling.period.map(|_| SHORTEST_PERIOD);
        }
        sampling
    }

    /// It does nothing until there is a new survey.
    pub fn follow(&mut self, history: &History, pid: u32) {
        let Some(survey) =
            history.survey.filter(|it| self.surveyed.is_none_or(|(at, _)| at < it.began))
        else {
            return;
        };
        let (now, before) = (survey.began, self.surveyed.replace((survey.began, survey.cpu_ns)));
        let (mut known, mut covered, mut sleeps) =
            (std::mem::take(&mut self.threads), Nanos::ZERO, 0);
        let mut ran = BTreeMap::new();
        for (task, thread) in history.living_threads_of(pid) {
            let Some(&(at, reading)) = thread.readings.back() else { continue };
            // A thread that is seen for the first time may end before it can get a sampler.
            let mut load = known
                .remove(&task)
                .unwrap_or(ThreadLoad { counted: (at, reading.totals), ..ThreadLoad::default() });
            let (_, totals) = std::mem::replace(&mut load.counted, (at, reading.totals));
            let more = reading.totals.run - totals.run;
            sleeps += reading.totals.slices.saturating_sub(totals.slices);
            load.recent = load.recent * 7 / 8 + more;
            load.ran_at = if more > Nanos::ZERO { Some(now) } else { load.ran_at };
            ran.insert(task, more);
            self.threads.insert(task, load);
        }
        let mut ranked: Vec<_> = self.threads.iter().collect();
        // A thread keeps its place against one that is about as busy.
        ranked.sort_by_cached_key(|(task, it)| {
            Reverse(it.recent * (1 + u64::from(self.busiest.contains(task))))
        });
        let busy = ranked.iter().filter(|(_, it)| it.ran_at.is_some_and(|at| now - at < BUSY_FOR));
        self.busiest = busy.take(MOST_PROFILED).map(|(task, _)| **task).collect();
        self.busiest.iter().for_each(|task| covered += ran[task]);
        // A large pool shows at the first look, and waiting for the second would leave its time without stacks.
        let states = history.living_threads_of(pid).filter_map(|(_, thread)| thread.stat);
        if states.filter(|stat| stat.state == State::Ready).count() > MOST_PROFILED {
            (self.is_crowd, self.crowd_until) = (true, now + BUSY_FOR);
        }
        let Some((since, cpu_before)) = before else { return };
        self.sleeps_a_second =
            self.sleeps_a_second / 2.0 + sleeps as f64 * SECOND.share_of(now - since) / 2.0;
        // The totals of running threads lag, so the difference is taken between sums over several surveys.
        self.recent =
            (self.recent.0 * 7 / 8 + (survey.cpu_ns - cpu_before), self.recent.1 * 7 / 8 + covered);
        self.recent_of_lasting = self.recent_of_lasting * 7 / 8 + ran.values().copied().sum();
        let missed = self.recent.0 - self.recent.1;
        if missed > (self.recent.0 / 32).max(history.scheduler_tick * 3) {
            self.crowd_until = now + BUSY_FOR;
        }
        self.is_crowd = now < self.crowd_until;
    }
}

/// How often a followed thread gets a CPU.
#[derive(Clone, Copy, Default)]
pub struct SleepRate {
    counted: Option<(BootTime, u64)>,
    pub a_second: f64,
    /// How many of those times followed a preemption, as far as context switches are recorded.
    preemptions_a_second: f64,
}

impl SleepRate {
    pub fn count(&mut self, thread: &Thread) {
        let Some(&(at, reading)) = thread.readings.back() else { return };
        let slices = reading.totals.slices;
        let (since, before) = *self.counted.get_or_insert((at, slices));
        // The first rate is needed soon, since it decides whether context switches are recorded.
        if at - since >= RATE_WINDOW || self.a_second == 0.0 && slices > before + 64 {
            let switches = thread.switches.during(&(since..at));
            let preemptions = switches.filter(|(_, it)| matches!(it, Switch::Preempted(_))).count();
            let windows_a_second = SECOND.share_of(at - since);
            self.a_second = slices.saturating_sub(before) as f64 * windows_a_second;
            self.preemptions_a_second = preemptions as f64 * windows_a_second;
            self.counted = Some((at, slices));
        }
    }

    /// How to sample the thread for the profile at this moment. Preemptions count for less than sleeps:
    /// the observer has to wake up for each burst, and would so cause the preemptions that call for bursts.
    pub fn profiling(self, now: BootTime) -> Sampling {
        let excused = self.preemptions_a_second * (1.0 - CHEAP_SLEEPS / DEAR_SLEEPS);
        profiling(self.a_second - excused, BURST, now)
    }
}

/// How to sample for the profile at this moment. The clock makes every context switch dearer, so
/// the more often a thread sleeps, the fewer of the stretches of length `burst` are sampled.
fn profiling(sleeps_a_second: f64, burst: Nanos, now: BootTime) -> Sampling {
    let cycle_for = |sleeps: f64| ((sleeps_a_second / sleeps) as u64 + 1).next_power_of_two();
    let cycle = cycle_for(CHEAP_SLEEPS).min(LONGEST_CHEAP_CYCLE).max(cycle_for(DEAR_SLEEPS));
    let (is_sampled, stretch) = (|stretch| spread(stretch) <= u64::MAX / cycle, now.0 / burst.0);
    let is_on = is_sampled(stretch);
    let edge = (stretch..).take(4 * cycle as usize).find(|it| is_sampled(*it) != is_on);
    let sampling = Sampling {
        period: is_on.then_some((STEADY_PERIOD / cycle).max(SHORTEST_PERIOD)),
        pause_per_burst: cycle - 1,
        until: edge.map(|it| BootTime(it * burst.0)),
        ..Sampling::default()
    };
    Sampling { page_faults: is_on || !sampling.is_rare(), ..sampling }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sampler_that_wakes_only_at_the_edges_of_bursts_samples_its_share_of_the_time() {
        for (sleeps_a_second, cycle) in [(500.0, 2), (1000.0, 4), (4000.0, 16), (100_000.0, 64)] {
            let (mut now, mut sampled) = (BootTime(SECOND.0), Nanos::ZERO);
            while now < BootTime(SECOND.0) + 200 * SECOND {
                let wish = profiling(sleeps_a_second, BURST, now);
                let until = wish.until.unwrap();
                assert!(until > now && wish.pause_per_burst == cycle - 1);
                sampled += wish.period.map_or(Nanos::ZERO, |_| until - now);
                now = until;
            }
            assert!((sampled * cycle).abs_diff(200 * SECOND) < 4 * SECOND, "{sampled:?}");
        }
        assert_eq!(profiling(100.0, BURST, BootTime(SECOND.0)).until, None);
    }
}
