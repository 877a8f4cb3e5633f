//! Turns samples into running time and waiting time by stack.
//!
//! The scheduler's totals say how long a thread ran and was blocked. Samples only divide those
//! totals among stacks, so the sums are right however rarely a thread is sampled.

use super::follower::Follower;
use super::perf::Kind;
use super::task::{Schedstat, TaskId};
use super::thread::Thread;
use crate::label::Label;
use crate::stacks::Unwound as Stack;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use crate::update::Spent;
use foldhash::HashMap;
use procfs::FromRead;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

/// The mean time between two looks at where the threads wait.
const GLANCE_EVERY: Nanos = MILLISECOND.times(50);
/// Time is held back until there is a stack to give it to, but no more than this.
const MOST_HELD_BACK: Nanos = MILLISECOND.times(200);
const OTHER_THREADS: &str = "(other threads)";

pub struct Row {
    pub thread: Label,
    pub spent: Spent,
    pub stack: Option<Arc<Stack>>,
    /// Nanoseconds, or for `Spent::Growth` a number of samples of page faults.
    pub amount: u64,
    /// When it was seen, with the id by which the target knows the thread.
    pub seen: Option<(u32, BootTime)>,
}

/// What has been seen of one thread and not handed over yet.
struct Account {
    at: BootTime,
    totals: Schedstat,
    /// The thread's user time and system time, in the kernel's ticks.
    ticks: Option<[u64; 2]>,
    kernel_share: f64,
    sampled_until: BootTime,
    running: Nanos,
    blocked: Nanos,
    waits: Vec<(Arc<Stack>, BootTime)>,
    own_tid: Option<u32>,
    /// With the thread's count of time slices, which stands still while the wait lasts.
    last_wait: Option<(u64, Option<Arc<Stack>>)>,
}

#[derive(Default)]
pub struct Profiler {
    accounts: HashMap<TaskId, Account>,
    next_glance: BootTime,
    glance_every: Nanos,
}

impl Profiler {
    pub fn new(is_frugal: bool) -> Self {
        Self { glance_every: GLANCE_EVERY * if is_frugal { 5 } else { 1 }, ..Self::default() }
    }
    /// Notes where the threads of the process wait, at random moments so that no loop stays in step.
    pub fn glance(&mut self, pid: u32, follower: &mut Follower) {
        let now = BootTime::now();
        if now < self.next_glance {
            return;
        }
        follower.each_thread_of(pid, |thread, process| {
            let Some(totals) = thread.files.schedstat() else { return };
            let account =
                self.accounts.entry(thread.id).or_insert_with(|| Account::new(thread.id, totals));
            if account.last_wait.as_ref().is_none_or(|(slices, _)| *slices != totals.slices) {
                let look = process.glance(thread.id, &thread.files);
                account.last_wait = look.and_then(|look| Some((look.slices?, look.stack)));
            }
            if let Some((_, Some(stack))) = &account.last_wait {
                account.waits.push((stack.clone(), now));
            }
        });
        let mean = self.glance_every * (self.accounts.len() as u64 / 4).max(1);
        self.next_glance = now + mean / 2 + Nanos(RandomState::new().hash_one(now) % mean.0);
    }

    /// All that has happened since the last call. `unfollowed` is the running time of other threads.
    pub fn settle(&mut self, pid: u32, follower: &mut Follower, unfollowed: Nanos) -> Vec<Row> {
        let (thread, amount) = (OTHER_THREADS.into(), unfollowed.0);
        let mut rows = vec![Row { thread, spent: Spent::Running, stack: None, amount, seen: None }];
        self.accounts.retain(|task, _| follower.thread(*task).is_some());
        follower.each_thread_of(pid, |thread, process| {
            if let Some(account) = self.accounts.get_mut(&thread.id) {
                thread.drain_samples(process);
                thread.name =
                    crate::proc::task::name(thread.id).unwrap_or_else(|| thread.name.clone());
                let own_tid = account.own_tid;
                account.settle(thread, &mut |spent, seen, amount| {
                    let (stack, at) = seen.unzip();
                    let (thread, seen) = (thread.name.clone(), own_tid.zip(at));
                    rows.push(Row { thread, spent, stack, amount, seen });
                });
            }
        });
        rows.retain(|row| row.amount > 0);
        rows
    }
}

type Add<'a> = &'a mut dyn FnMut(Spent, Option<(Arc<Stack>, BootTime)>, u64);

impl Account {
    fn new(task: TaskId, totals: Schedstat) -> Self {
        let now = BootTime::now();
        Self {
            at: now,
            totals,
            ticks: user_and_system_ticks(task),
            kernel_share: 0.0,
            sampled_until: now,
            running: Nanos::ZERO,
            blocked: Nanos::ZERO,
            waits: Vec::new(),
            own_tid: crate::proc::task::own_tid(task),
            last_wait: None,
        }
    }

    fn settle(&mut self, thread: &Thread, add: Add<'_>) {
        let (now, totals) = (BootTime::now(), thread.files.schedstat());
        if let Some(totals) = totals {
            let before = std::mem::replace(&mut self.totals, totals);
            let (ran, queued) = (totals.run - before.run, totals.delay - before.delay);
            self.running += ran;
            // The totals lag, so a thread that never blocks would seem to now and then.
            let rest = now - self.at - ran - queued;
            if !self.waits.is_empty() || rest > (now - self.at) / 2 {
                self.blocked += rest;
            }
        }
        self.at = now;
        self.settle_running(thread, totals.is_none(), add);
        if let Some(each) = self.blocked.0.checked_div(self.waits.len() as u64) {
            self.blocked = Nanos::ZERO;
            self.waits.drain(..).for_each(|seen| add(Spent::Waiting, Some(seen), each));
        } else if self.blocked > SECOND {
            add(Spent::Waiting, None, std::mem::take(&mut self.blocked).0);
        }
    }

    fn settle_running(&mut self, thread: &Thread, has_ended: bool, add: Add<'_>) {
        let (time, mut samples) = (self.sampled_until..BootTime::MAX, Vec::new());
        if let Some(sampler) = &thread.sampler {
            samples.extend(sampler.samples_in(&time, Kind::CpuClock));
            for fault in sampler.samples_in(&time, Kind::PageFaults) {
                add(Spent::Growth, Some((fault.stack.clone(), fault.at)), 1);
                self.sampled_until = fault.at + Nanos(1);
            }
        }
        if let Some(last) = samples.last() {
            self.sampled_until = self.sampled_until.max(last.at + Nanos(1));
        } else if self.running < MOST_HELD_BACK && !has_ended {
            return;
        }
        let covered: Nanos = samples.iter().map(|sample| sample.stands_for).sum();
        let mut running = std::mem::take(&mut self.running);
        // Without privilege, the clock takes no samples while the thread is in the kernel.
        if thread.sampler.as_ref().is_none_or(|sampler| !sampler.sees_kernel) {
            let in_kernel = Nanos((running.as_f64() * self.kernel_share(thread.id)) as u64);
            add(Spent::InKernel, None, in_kernel.0);
            running = running - in_kernel;
        }
        // A thread that has ended has no totals any more, so its last samples count as they are.
        let running = if has_ended { running.max(covered) } else { running };
        // Far more time than chance explains was spent while the thread was not sampled.
        let longest = samples.iter().map(|sample| sample.stands_for).max().unwrap_or_default();
        let explained = running.min(covered * 2 + longest * 6);
        add(Spent::Running, None, (running - explained).0);
        for sample in samples {
            let spent = if sample.is_in_kernel { Spent::InKernel } else { Spent::Running };
            let amount = explained.as_f64() * sample.stands_for.share_of(covered);
            add(spent, Some((sample.stack.clone(), sample.at)), amount as u64);
        }
    }

    /// The part of its latest running time that the thread spent in the kernel.
    fn kernel_share(&mut self, task: TaskId) -> f64 {
        if let Some((now, before)) = user_and_system_ticks(task).zip(self.ticks) {
            let [user, system] =
                [0, 1].map(|index| now[index].saturating_sub(before[index]) as f64);
            if user + system > 0.0 {
                (self.ticks, self.kernel_share) = (Some(now), system / (user + system));
            }
        }
        self.kernel_share
    }
}

fn user_and_system_ticks(task: TaskId) -> Option<[u64; 2]> {
    let stat =
        procfs::process::Stat::from_read(crate::proc::task::read(task, "stat")?.as_bytes()).ok()?;
    Some([stat.utime, stat.stime])
}
