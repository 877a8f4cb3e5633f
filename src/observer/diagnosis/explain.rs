//! Explains one stretch of one thread's time: what it did, whom it waited for, and who had its CPU.

use super::rivals::{competitors, disk_users};
use super::spans::{Span, spans, stolen};
use super::time_by_stack::{RunningIn, WaitGroup, blocked, running, running_in_process};
use super::wakers::culprit;
use crate::events::{Blocker, ROUND, Sample, SampleKind, Switch};
use crate::history::{History, SeenWait, Thread};
use profmon_units::{BootTime, MILLISECOND, Nanos, Time};
use profmon_update::label::Label;
use profmon_update::{
    Activity, Observation, Party, Portion, Role, Stack, StackId, TaskId, Wait, WaitKind,
};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

pub const LONGEST_CHAIN: usize = 6;
const MOST_PHASES: usize = 256;
/// Of another thread along a chain.
const MOST_HOP_PHASES: usize = 32;
const MOST_WAITS: usize = 16;
const MOST_SUSPECTS: usize = 3;

pub struct Explainer<'a> {
    history: &'a History,
    /// The process's start, from which the times in the results count.
    origin: BootTime,
    /// The ids of stacks in the results are indexes into this.
    pub stacks: Vec<Stack>,
}

impl<'a> Explainer<'a> {
    pub fn new(history: &'a History, origin: BootTime) -> Self {
        Self { history, origin, stacks: Vec::new() }
    }

    /// None if nothing is known of the thread in that time.
    pub fn observe(&mut self, task: TaskId, time: &Range<BootTime>) -> Option<Observation> {
        let history = self.history;
        let thread = history.threads.get(&task)?;
        let spans = spans(thread, time);
        spans.iter().find(|span| span.activity != Activity::Unknown)?;
        let estimated: Nanos = spans.iter().filter(|span| !span.is_exact).map(Span::duration).sum();
        let throttled = history.throttled.around(time);
        let throttled = throttled.first().zip(throttled.last());
        // The thread's own count may not have been read near the edges of the time, but samples have times.
        let sampled_faults = thread.samples_in(time, SampleKind::MajorFault).skip(1).count() as u64;
        let [page_faults, major_faults] = page_faults(thread, time);
        Some(Observation {
            start_ns: Time::ZERO + (time.start - self.origin),
            phases: phases(&spans, MOST_PHASES),
            is_exact: estimated <= (time.end - time.start) / 20,
            portions: self.portions(task, time, &spans, &mut vec![task]),
            page_faults,
            major_faults: major_faults.max(sampled_faults * Sample::MAJOR_FAULTS_PER_SAMPLE),
            stolen_ns: stolen(thread, time, history.scheduler_tick),
            throttled_ns: throttled.map_or(Nanos::ZERO, |(first, last)| last.1 - first.1),
            competitors: competitors(history, task, &spans),
            ..Observation::default()
        })
    }

    /// A thread that is in this wait now.
    pub fn waiting_party(&mut self, task: TaskId, wait: &SeenWait) -> Party {
        Party {
            activity: Activity::Blocked,
            stack: self.id_of(wait.blocked.stack.as_ref()),
            wait: Some(self.wait_of(wait)),
            ..self.party(Role::Holder, task)
        }
    }

    /// Who has kept a thread in this wait during `time`, followed by whom that one waited for.
    pub fn holders(&mut self, task: TaskId, wait: &SeenWait, time: &Range<BootTime>) -> Vec<Party> {
        let mut portion = Portion::default();
        self.add_parties(&mut portion, task, wait, time, &mut vec![task]);
        portion.chain.into_iter().map(Party::without_phases).collect()
    }

    pub fn id_of(&mut self, stack: Option<&Stack>) -> Option<StackId> {
        self.stacks.push(stack.filter(|stack| !stack.addresses.is_empty())?.clone());
        Some(self.stacks.len() as StackId - 1)
    }

    pub fn party(&self, role: Role, task: TaskId) -> Party {
        let name_of = |task| {
            Some(self.history.threads.get(&task)?.name.clone()).filter(|it| !it.raw().is_empty())
        };
        let name = name_of(task).unwrap_or_else(|| Label::from("(ended)"));
        let process = name_of(TaskId { tid: task.pid, ..task });
        Party { role, name, process, pid: task.pid, tid: Some(task.tid), ..Party::default() }
    }

    fn wait_of(&mut self, wait: &SeenWait) -> Wait {
        Wait { variable: self.id_of(wait.blocked.variable.as_ref()), ..wait.blocked.wait.clone() }
    }

    /// What all threads of a process were seen to run.
    pub fn work_of_process(&mut self, pid: u32, time: &Range<BootTime>) -> Vec<Portion> {
        self.running_portions(running_in_process(self.history, pid, time))
    }

    /// For how long those of a process's threads that were sampled have waited for a CPU.
    pub fn delay_of_work(&self, pid: u32, time: &Range<BootTime>) -> Nanos {
        let threads = self.history.threads_of(pid).map(|(_, thread)| thread);
        let sampled = threads.filter(|thread| thread.samples.during(time).next().is_some());
        let all = sampled.flat_map(|thread| spans(thread, time));
        all.filter(|span| span.activity == Activity::Runnable).map(|span| span.duration()).sum()
    }

    fn running_portions(&mut self, times: Vec<(RunningIn, Nanos)>) -> Vec<Portion> {
        let portion = |((stack, is_in_kernel), duration_ns): (RunningIn, Nanos)| {
            let (activity, stack) = (Activity::Running, self.id_of(stack.as_ref()));
            Portion { activity, duration_ns, stack, is_in_kernel, ..Portion::default() }
        };
        times.into_iter().map(portion).collect()
    }

    /// `visited` holds the threads that wait for this one, and this one.
    fn portions(
        &mut self,
        task: TaskId,
        time: &Range<BootTime>,
        spans: &[Span],
        visited: &mut Vec<TaskId>,
    ) -> Vec<Portion> {
        let thread = &self.history.threads[&task];
        let stolen = stolen(thread, time, self.history.scheduler_tick);
        let mut portions = self.running_portions(running(thread, time, spans, stolen));
        for (rank, group) in blocked(thread, spans).into_iter().take(MOST_WAITS).enumerate() {
            let mut portion = Portion {
                activity: Activity::Blocked,
                duration_ns: group.duration,
                stack: self.id_of(group.stack),
                wait: group.wait.map(|wait| self.wait_of(wait)),
                ..Portion::default()
            };
            // Further down a chain only the longest wait matters.
            if let Some(wait) = group.wait.filter(|_| rank == 0 || visited.len() == 1) {
                self.add_culprits(&mut portion, task, wait, &group, visited);
            }
            portions.push(portion);
        }
        let mut unplaced: BTreeMap<Activity, Nanos> = BTreeMap::new();
        for span in spans {
            *unplaced.entry(span.activity).or_default() += span.duration();
        }
        for (activity, total) in unplaced {
            let duration_ns = total - time_in(&portions, activity);
            portions.push(Portion { activity, duration_ns, ..Portion::default() });
        }
        portions.retain(|portion| portion.duration_ns > Nanos::ZERO);
        portions.sort_by_key(|portion| Reverse(portion.duration_ns));
        portions
    }

    fn add_culprits(
        &mut self,
        portion: &mut Portion,
        waiter: TaskId,
        wait: &SeenWait,
        group: &WaitGroup<'_>,
        visited: &mut Vec<TaskId>,
    ) {
        let role = match wait.blocked.wait.kind {
            WaitKind::Mutex | WaitKind::Monitor | WaitKind::ReadWriteLock | WaitKind::FileLock => {
                Role::Holder
            }
            WaitKind::Child | WaitKind::Join => Role::Awaited,
            WaitKind::Disk | WaitKind::MajorFault => {
                let times = group.times.first().zip(group.times.last());
                let whole = times.map(|(first, last)| first.start..last.end).unwrap_or_default();
                return portion.disk_users = disk_users(self.history, waiter.pid, &whole);
            }
            _ => Role::Waker,
        };
        let Some((hold, convoy)) = culprit(self.history, waiter, group) else {
            return self.add_parties(portion, waiter, wait, &group.longest, visited);
        };
        portion.chain = self.chain(role, hold.task, &hold.time, visited);
        portion.chain[0].convoy = convoy;
    }

    /// Where no waker is known, the wait itself may say whom it is for.
    fn add_parties(
        &mut self,
        portion: &mut Portion,
        waiter: TaskId,
        wait: &SeenWait,
        time: &Range<BootTime>,
        visited: &mut Vec<TaskId>,
    ) {
        match wait.blocked.blocker {
            Some(Blocker::Thread(role, task)) => {
                portion.chain = self.chain(role, task, time, visited)
            }
            Some(Blocker::Process(role, pid)) => {
                portion.chain =
                    vec![Party { tid: None, ..self.party(role, TaskId { pid, tid: pid }) }];
            }
            Some(Blocker::AnyThread) => match suspects(self.history, waiter, wait, time) {
                (suspects, true) if suspects.len() == 1 => {
                    portion.chain = self.chain(Role::Waker, suspects[0], time, visited);
                }
                (suspects, _) if suspects.len() <= MOST_SUSPECTS && visited.len() == 1 => {
                    let first =
                        |task| self.chain(Role::Suspect, task, time, visited).swap_remove(0);
                    portion.suspects = suspects.into_iter().map(first).collect();
                }
                _ => {}
            },
            None => {}
        }
    }

    /// The longest of these portions, which come longest first. Samples of a busy function are spread over its
    /// instructions, so among running ones it goes from the outermost caller to the busiest callee, again and again.
    pub fn typical(&self, mut portions: Vec<Portion>) -> Portion {
        for depth in 0.. {
            let call = |it: &Portion| {
                let stack = it.stack.filter(|_| it.activity == Activity::Running)?;
                self.stacks[stack as usize].addresses.iter().rev().nth(depth).copied()
            };
            let mut totals = BTreeMap::<_, Nanos>::new();
            for portion in &portions {
                *totals.entry(call(portion)).or_default() += portion.duration_ns;
            }
            let busiest = totals.into_iter().max_by_key(|(_, total)| *total).and_then(|it| it.0);
            portions.retain(|it| call(it) == busiest);
            if busiest.is_none() {
                break;
            }
        }
        portions.into_iter().next().unwrap_or_default()
    }

    /// What `task` mostly did during `time`, followed by whom it waited for.
    fn chain(
        &mut self,
        role: Role,
        task: TaskId,
        time: &Range<BootTime>,
        visited: &mut Vec<TaskId>,
    ) -> Vec<Party> {
        let party = self.party(role, task);
        let goes_on = !visited.contains(&task) && visited.len() < LONGEST_CHAIN;
        let Some(thread) = self.history.threads.get(&task).filter(|_| goes_on) else {
            return vec![party];
        };
        visited.push(task);
        let spans = spans(thread, time);
        let portions = self.portions(task, time, &spans, visited);
        visited.pop();
        let known = [Activity::Runnable, Activity::Stopped, Activity::Running, Activity::Blocked];
        let known = known.into_iter().filter(|it| time_in(&portions, *it) > Nanos::ZERO);
        // A glimpse of the thread at the end of the wait does not say what it did all that time.
        let is_seen = time_in(&portions, Activity::Unknown) < (time.end - time.start) * 7 / 8;
        let known = known.filter(|_| is_seen || !thread.readings.is_empty());
        let activity = known.max_by_key(|it| time_in(&portions, *it)).unwrap_or_default();
        // A thread that lacks a CPU is still in the code that it ran in between.
        let shown = if activity == Activity::Runnable { Activity::Running } else { activity };
        // A brief wait that happened to be seen does not stand for a long one that was not.
        let is_large = |it: &Portion| it.duration_ns >= (time.end - time.start) / 16;
        let is_main = |it: &Portion| {
            it.activity == shown
                && (it.stack.is_some() || it.wait.is_some())
                && (shown != Activity::Blocked || is_large(it))
        };
        let Portion { stack, wait, chain, .. } =
            self.typical(portions.into_iter().filter(is_main).collect());
        // Of a thread that was not yet observed, only the place where it ended the wait is known.
        let at_end = time.end..time.end + Nanos(1);
        let mut wakeup = thread.samples_in(&at_end, SampleKind::Wakeup);
        let wakeup = wakeup.next().filter(|_| activity == Activity::Unknown);
        let stack = stack.or_else(|| self.id_of(wakeup.map(|(_, it)| &it.stack)));
        let (start_ns, phases) =
            (Time::ZERO + (time.start - self.origin), phases(&spans, MOST_HOP_PHASES));
        [Party { activity, stack, wait, start_ns, phases, ..party }]
            .into_iter()
            .chain(chain)
            .collect()
    }
}

fn time_in(portions: &[Portion], activity: Activity) -> Nanos {
    portions.iter().filter(|it| it.activity == activity).map(|it| it.duration_ns).sum()
}

/// The threads that can have ended a wait or can still end it, and whether one of them surely did.
fn suspects(
    history: &History,
    waiter: TaskId,
    wait: &SeenWait,
    time: &Range<BootTime>,
) -> (Vec<TaskId>, bool) {
    let thread = &history.threads[&waiter];
    let is_over = thread.present_wait().is_none_or(|now| now.first_seen != wait.first_seen);
    // A reading's time is taken just after its state.
    let end = wait.last_seen - MILLISECOND / 10..woken_by(thread, wait.last_seen);
    let waited_too = |other: &Thread| {
        let is_late = |it: &&SeenWait| it.last_seen >= time.start.midpoint(time.end);
        let mut waits = other.waits.iter().filter(|it| it.first_seen <= time.end).filter(is_late);
        waits.any(|it| it.blocked.futex == wait.blocked.futex)
    };
    let may_have_run = |other: &Thread| {
        let exact = spans(other, &end);
        if exact.iter().all(|span| span.is_exact) {
            return exact.iter().any(|span| span.activity == Activity::Running);
        }
        // An estimate does not say when between two readings a thread ran.
        let wider = end.start - 2 * MILLISECOND..woken_by(other, end.end);
        spans(other, &wider).iter().any(|span| span.activity != Activity::Blocked)
    };
    let all =
        history.threads_of(waiter.pid).filter(|(_, it)| it.ended.is_none_or(|at| at >= end.start));
    // The waker may be a thread that started too recently to be known.
    let counts =
        thread.readings.around(&end).into_iter().filter_map(|(_, it)| Some(it.stat?.threads));
    let are_all_known = counts.max().is_some_and(|count| count as usize <= all.clone().count());
    let others = all.filter(|(task, other)| *task != waiter && !waited_too(other));
    let suspects = others.filter(|(_, other)| !is_over || may_have_run(other));
    (suspects.map(|(task, _)| task).collect(), is_over && are_all_known)
}

/// For a thread that was blocked at `time`, the latest moment by which it had been woken.
fn woken_by(thread: &Thread, time: BootTime) -> BootTime {
    let reading = thread.readings.get(thread.readings.count_until(time));
    let mut later = thread.switches.range(thread.switches.count_until(time)..);
    let switch = later.find(|(_, switch)| matches!(switch, Switch::In(_)));
    reading.map(|it| it.0).into_iter().chain(switch.map(|it| it.0)).min().unwrap_or(time)
}

/// The minor and the major page faults, from the first count in `time` to the last, or to a reading just after it.
fn page_faults(thread: &Thread, time: &Range<BootTime>) -> [u64; 2] {
    // A later reading could include the faults of another stall.
    let readings = thread.readings.around(time).into_iter();
    let readings = readings.filter(|(at, _)| (time.start..time.end + ROUND).contains(at));
    let read = readings.filter_map(|(_, it)| it.stat).map(|it| [it.minor_faults, it.major_faults]);
    let counts: Vec<[u64; 2]> = read.chain(thread.faults.during(time).map(|(_, it)| *it)).collect();
    [0, 1].map(|kind| {
        let each = counts.iter().map(|it| it[kind]);
        each.clone().max().zip(each.min()).map_or(0, |(last, first)| last - first)
    })
}

/// Where there are too many, each takes in the following spans until it is long enough to be drawn.
fn phases(spans: &[Span], most: usize) -> Vec<(Activity, Nanos)> {
    let total: Nanos = spans.iter().map(Span::duration).sum();
    let shortest = if spans.len() > most { total / most as u64 } else { Nanos::ZERO };
    let (mut phases, mut pending) =
        (Vec::<(Activity, Nanos)>::new(), BTreeMap::<Activity, Nanos>::new());
    for (index, span) in spans.iter().enumerate() {
        *pending.entry(span.activity).or_default() += span.duration();
        let duration: Nanos = pending.values().copied().sum();
        if duration >= shortest || index + 1 == spans.len() {
            let main = std::mem::take(&mut pending)
                .into_iter()
                .max_by_key(|(_, it)| *it)
                .unwrap_or_default()
                .0;
            match phases.last_mut() {
                Some((activity, sum)) if *activity == main => *sum += duration,
                _ => phases.push((main, duration)),
            }
        }
    }
    phases
}
