//! Turns samples into running time and waiting time by stack.
//!
//! The scheduler's totals say how long each thread ran and was blocked, and the process's own clock
//! says how long all of them ran. Samples only divide those totals among stacks, so the sums are
//! right however rarely a thread is sampled.

use crate::events::{CpuTicks, Sample, SampleKind, Schedstat};
use crate::history::{History, Thread};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Spent, Stack, TaskId};
use std::collections::BTreeMap;

/// Time is held back until there is a sample to give it to. This much is held back in any case, and
/// more while the clock runs only in bursts.
const MOST_HELD_BACK: Nanos = MILLISECOND.times(200);
/// A large pool leaves the observer little CPU, so its first samples come late.
const MOST_HELD_BACK_FOR_POOL: Nanos = SECOND.times(60);
const OTHER_THREADS: &str = "(other threads)";

#[derive(Clone)]
pub struct Row {
    pub thread: Label,
    pub spent: Spent,
    pub stack: Option<Stack>,
    /// Nanoseconds, or bytes for `Spent::Growth`.
    pub amount: u64,
    /// When it was seen, with the id by which the target knows the thread.
    pub seen: Option<(u32, BootTime)>,
}

impl Row {
    fn unseen(thread: &Label, spent: Spent, time: Nanos) -> Self {
        Self { thread: thread.clone(), spent, stack: None, amount: time.0, seen: None }
    }

    pub fn seen(thread: &Thread, spent: Spent, at: BootTime, stack: &Stack, amount: u64) -> Self {
        // A thread that ended before any survey saw it has no name.
        let name =
            if thread.own_tid.is_some() { thread.name.clone() } else { OTHER_THREADS.into() };
        Self {
            thread: name,
            spent,
            stack: Some(stack.clone()),
            amount,
            seen: thread.own_tid.zip(Some(at)),
        }
    }
}

/// Running time that waits for samples.
#[derive(Default)]
struct Running {
    held_back: Nanos,
    sampled_until: BootTime,
    cpu_ticks: Option<CpuTicks>,
    /// The part of the latest running time that was spent in the kernel.
    kernel_share: f64,
    /// The latest samples, each with the time that it stands for, and whether they include the kernel.
    samples: Vec<Row>,
    sees_kernel: bool,
    /// Whether the process's clock is to take the samples. Those that it loses are then like the others.
    is_of_pool: bool,
}

struct Account {
    counted: (BootTime, Schedstat),
    running: Running,
    blocked: Nanos,
    /// Where surveys have found it waiting.
    waits: Vec<(BootTime, Stack)>,
}

#[derive(Default)]
pub struct Accounts {
    threads: BTreeMap<TaskId, Account>,
    /// The running time that is in no thread's account.
    rest: Running,
    /// The process's running time as far as the accounts have it.
    accounted: Option<Nanos>,
    surveyed_at: BootTime,
}

impl Accounts {
    /// Notes where the threads wait. Surveys come at random moments, so no loop stays in step with them.
    pub fn follow(&mut self, history: &History, pid: u32) {
        let Some(survey) = history.survey.filter(|survey| survey.began > self.surveyed_at) else {
            return;
        };
        self.surveyed_at = survey.began;
        self.accounted.get_or_insert(survey.cpu_ns);
        for (task, thread) in history.living_threads_of(pid) {
            let Some(&(at, reading)) = thread.readings.back() else { continue };
            let running = Running { sampled_until: at, ..Running::default() };
            let new = Account {
                counted: (at, reading.totals),
                running,
                blocked: Nanos::ZERO,
                waits: Vec::new(),
            };
            let stack = thread.present_wait().and_then(|wait| wait.blocked.stack.clone());
            self.threads.entry(task).or_insert(new).waits.extend(stack.map(|stack| (at, stack)));
        }
    }

    /// All that has happened before `now`. `is_pooled` says whether the process's clock samples a thread.
    pub fn settle(
        &mut self,
        history: &History,
        pid: u32,
        is_pooled: impl Fn(TaskId) -> bool,
        (now, is_last, has_process_clock): (BootTime, bool, bool),
    ) -> Vec<Row> {
        let (mut rows, mut pooled) = (Vec::new(), Vec::new());
        let Some((survey, accounted)) = history.survey.zip(self.accounted.as_mut()) else {
            return rows;
        };
        for (task, thread) in history.threads_of(pid) {
            let time = self.rest.sampled_until..survey.began;
            pooled
                .extend(thread.samples_in(&time, SampleKind::ProcessClock).map(|it| (thread, it)));
            let Some(account) = self.threads.get_mut(&task) else { continue };
            let (ran, is_over) =
                (account.count(thread, &mut rows, is_last), is_last || !thread.is_alive());
            let time = std::mem::replace(&mut account.running.sampled_until, now)..now;
            let kind = if thread.periods_in(&time).is_empty() {
                SampleKind::Busy
            } else {
                SampleKind::Clock
            };
            let samples: Vec<_> = thread.samples_in(&time, kind).map(|it| (thread, it)).collect();
            // A thread that has ended has no totals any more, so its last samples count as they are.
            let last = if thread.is_alive() { Nanos::ZERO } else { covered(&samples) };
            let (ran, samples) = if is_pooled(task) {
                (Nanos::ZERO, &[][..])
            } else {
                (ran.max(last), &samples[..])
            };
            *accounted += ran;
            account.running.add(ran, thread.stat.map(|stat| stat.cpu_ticks));
            account.running.divide(samples, &thread.name, is_over || is_pooled(task), &mut rows);
        }
        self.threads.retain(|task, _| history.threads.get(task).is_some_and(Thread::is_alive));
        // Every thread was read after the process's clock, so no time is counted twice.
        let rest = survey.cpu_ns - *accounted;
        *accounted += rest;
        self.rest.sampled_until = survey.began;
        self.rest.is_of_pool = has_process_clock;
        self.rest.add(rest, Some(survey.cpu_ticks));
        self.rest.divide(&pooled, &OTHER_THREADS.into(), is_last, &mut rows);
        rows.retain(|row| row.amount > 0);
        rows
    }
}

impl Account {
    /// Adds the thread's waiting time to `rows`, and returns its new running time.
    fn count(&mut self, thread: &Thread, rows: &mut Vec<Row>, is_last: bool) -> Nanos {
        let Some(&(at, reading)) = thread.readings.back() else { return Nanos::ZERO };
        let (since, before) = std::mem::replace(&mut self.counted, (at, reading.totals));
        let ran = reading.totals.run - before.run;
        // The totals lag, so a thread that never blocks would seem to now and then.
        let rest = at - since - ran - (reading.totals.delay - before.delay);
        if !self.waits.is_empty() || rest > (at - since) / 2 {
            self.blocked += rest;
        }
        if let Some(each) = self.blocked.checked_div(self.waits.len() as u64) {
            self.blocked = Nanos::ZERO;
            rows.extend(
                self.waits
                    .drain(..)
                    .map(|(at, stack)| Row::seen(thread, Spent::Waiting, at, &stack, each.0)),
            );
        } else if self.blocked > SECOND || is_last {
            rows.push(Row::unseen(&thread.name, Spent::Waiting, std::mem::take(&mut self.blocked)));
        }
        ran
    }
}

type Samples<'a> = [(&'a Thread, &'a (BootTime, Sample))];

fn covered(samples: &Samples<'_>) -> Nanos {
    samples.iter().map(|(_, (_, sample))| sample.stands_for).sum()
}

impl Running {
    fn add(&mut self, ran: Nanos, cpu_ticks: Option<CpuTicks>) {
        self.held_back += ran;
        let Some(now) = cpu_ticks else { return };
        let before = *self.cpu_ticks.get_or_insert(now);
        let [user, system] = [0, 1].map(|index| now[index].saturating_sub(before[index]) as f64);
        if user + system > 0.0 {
            (self.cpu_ticks, self.kernel_share) = (Some(now), system / (user + system));
        }
    }

    /// New samples get the time that was held back. At the end, the rest goes to the latest ones.
    fn divide(&mut self, new: &Samples<'_>, name: &Label, is_over: bool, rows: &mut Vec<Row>) {
        if let Some((_, (_, sample))) = new.last() {
            let row = |(thread, (at, it)): &(&Thread, &(BootTime, Sample))| {
                let spent = if it.is_in_kernel { Spent::InKernel } else { Spent::Running };
                Row::seen(thread, spent, *at, &it.stack, it.stands_for.0)
            };
            (self.samples, self.sees_kernel) = (new.iter().map(row).collect(), sample.sees_kernel);
        }
        let weights = || self.samples.iter().map(|row| Nanos(row.amount));
        let (covered, longest) = (weights().sum::<Nanos>(), weights().max().unwrap_or_default());
        let most = if self.is_of_pool { MOST_HELD_BACK_FOR_POOL } else { MOST_HELD_BACK };
        if new.is_empty() && self.held_back < most.max(longest * 64) && !is_over {
            return;
        }
        // Without privilege, the clock takes no samples while the thread is in the kernel.
        let sampled_share = if self.sees_kernel { 1.0 } else { 1.0 - self.kernel_share };
        let part = |time: Nanos, share: f64| Nanos((time.as_f64() * share) as u64);
        // Far more time than chance explains was spent while nothing was sampled.
        let times = if self.is_of_pool { (self.samples.len() as u64 / 4).max(2) } else { 2 };
        let explicable = covered * times + longest * 32;
        let waits_on = self.is_of_pool && !is_over && self.held_back < most;
        let given = if waits_on { self.held_back.min(explicable) } else { self.held_back };
        self.held_back = self.held_back - given;
        let running = part(given, sampled_share);
        let explained = running.min(explicable);
        rows.push(Row::unseen(name, Spent::InKernel, given - running));
        rows.push(Row::unseen(name, Spent::Running, running - explained));
        rows.extend(self.samples.iter().map(|row| Row {
            amount: (explained.as_f64() * Nanos(row.amount).share_of(covered)) as u64,
            seen: row.seen.filter(|_| !new.is_empty()),
            ..row.clone()
        }));
        if new.is_empty() {
            self.samples.clear();
        }
    }
}
