//! Decides which threads are followed and how closely, and puts that into wishes.

use super::explain::LONGEST_CHAIN;
use super::lanes::{Interest, Level};
use super::load::{SHORTEST_PERIOD, STEADY_PERIOD, SleepRate};
use crate::events::{
    Blocker, Contention, Depth, ROUND, Sampling, State, Switch, ThreadWishes, Wishes,
};
use crate::history::{History, SeenWait, Thread};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND, counted};
use profmon_update::label::Label;
use profmon_update::{EvidenceKind, TaskId};
use std::collections::{BTreeMap, VecDeque};

/// This many threads are followed while all is well. One that is overdue is followed in any case.
const MOST_IN_BACKGROUND: usize = 64;
/// A lock that names no holder has all threads followed, if they are no more than this.
const MOST_SUSPECTS: usize = 32;
/// A thread that is not needed for this long is given up.
const KEEP_FOR: Nanos = SECOND.times(5);
/// The first part of a stall gets the dearest attention.
const EARLY: Nanos = MILLISECOND.times(100);
/// Sampling makes every context switch dearer, by the timer and with privilege by the stack.
const MOST_SLEEPS_FOR_STEADY_SAMPLES: f64 = 1000.0;
/// The two records of a sleep cost the thread about 1 µs, so this is 0.5% of its time. In a nested
/// virtual machine they cost up to five times as much.
const MOST_SLEEPS_FOR_SWITCHES: f64 = 5000.0;
/// A wait that has been seen this often lately is part of the usual tick.
const USUAL_WAITS: usize = 8;

#[derive(Default)]
struct Followed {
    level: Level,
    wanted_at: BootTime,
    sleeps: SleepRate,
}

#[derive(Default)]
pub struct Attention {
    followed: BTreeMap<TaskId, Followed>,
    /// How many threads with ticks found no room in the latest round.
    left_out: usize,
}

/// A hang is polled ever more slowly, so that it costs little and its history stays short.
pub fn poll_every(interest: Interest) -> Nanos {
    (interest.overdue_for / 32).clamp(MILLISECOND, 100 * MILLISECOND)
}

/// A real-time thread is not interrupted until it is overdue. A fast loop with a period may have
/// been prepared for real time under any scheduler.
pub fn is_delicate(thread: &Thread, interest: Interest) -> bool {
    thread.stat.is_some_and(|it| it.is_real_time) || interest.has_period && !interest.has_long_ticks
}

/// Gives close attention to the threads that may be keeping the attended ones waiting. Returns
/// whether that takes threads that no survey has found yet.
pub fn add_blockers(
    interests: &mut BTreeMap<TaskId, Interest>,
    history: &History,
    pid: u32,
) -> bool {
    let attended = interests.iter().filter(|(_, it)| it.level > Level::Background);
    let mut queue: VecDeque<(TaskId, usize)> = attended.map(|(task, _)| (*task, 1)).collect();
    let mut lacks_threads = false;
    while let Some((task, depth)) = queue.pop_front() {
        let (interest, thread) = (interests[&task], history.threads.get(&task));
        let Some((thread, wait)) = thread.and_then(|it| Some((it, it.present_wait()?))) else {
            continue;
        };
        let count = thread.stat.map_or(usize::MAX, |stat| stat.threads as usize);
        let blockers: Vec<TaskId> = match wait.blocked.blocker {
            Some(Blocker::Thread(_, holder)) => vec![holder],
            Some(Blocker::AnyThread)
                if task.pid == pid
                    && count <= MOST_SUSPECTS
                    && (interest.level == Level::Close || !is_usual(thread, wait)) =>
            {
                lacks_threads |= history.threads_of(pid).count() < count;
                history.living_threads_of(pid).map(|(other, _)| other).collect()
            }
            _ => continue,
        };
        for blocker in blockers {
            let known = interests.entry(blocker).or_default();
            if known.level < Level::Close && depth + 1 < LONGEST_CHAIN {
                queue.push_back((blocker, depth + 1));
            }
            known.merge(Interest::close(interest.overdue_for));
        }
    }
    lacks_threads
}

fn is_usual(thread: &Thread, wait: &SeenWait) -> bool {
    let recent = thread.waits.iter().rev().take(8 * USUAL_WAITS);
    recent.filter(|other| other.blocked.stack == wait.blocked.stack).count() >= USUAL_WAITS
}

impl Attention {
    /// With `is_update_due`, every followed thread that may have changed is read.
    pub fn wish(
        &mut self,
        interests: &BTreeMap<TaskId, Interest>,
        history: &History,
        (now, is_update_due): (BootTime, bool),
        wishes: &mut Wishes,
    ) {
        let has_ended =
            |task: &TaskId| history.threads.get(task).is_some_and(|it| it.ended.is_some());
        self.followed.retain(|task, it| now - it.wanted_at < KEEP_FOR && !has_ended(task));
        self.left_out = 0;
        for (task, interest) in interests.iter().filter(|(task, _)| !has_ended(task)) {
            let has_room =
                self.followed.len() < MOST_IN_BACKGROUND || self.followed.contains_key(task);
            if has_room || interest.level == Level::Close {
                self.followed.entry(*task).or_default().wanted_at = now;
            } else {
                self.left_out += 1;
            }
        }
        // With many threads, each is read less often.
        let background_every = ROUND * (self.followed.len() as u64 / 4).max(1) - MILLISECOND;
        // Where the kernel tells each wakeup, the totals have nothing to add to the context switches.
        let background_every =
            if history.has(EvidenceKind::Bpf) { SECOND } else { background_every };
        let unknown = Thread::default();
        for (task, followed) in &mut self.followed {
            let interest = interests.get(task).copied().unwrap_or_default();
            let thread = history.threads.get(task).unwrap_or(&unknown);
            followed.sleeps.count(thread);
            let is_urgent = interest.level == Level::Close;
            let is_early = is_urgent && interest.overdue_for < EARLY;
            let read = followed.read(thread, interest, background_every, now, is_update_due);
            let own = ThreadWishes {
                is_urgent,
                read,
                switches: followed.sleeps.a_second <= MOST_SLEEPS_FOR_SWITCHES || is_early,
                sampling: followed.sampling(thread, interest, now),
                ..ThreadWishes::default()
            };
            wishes.threads.insert(*task, own);
            let cpu = contended_cpu(thread, history.scheduler_tick).filter(|_| is_urgent);
            wishes.contended.extend(cpu.map(|cpu| Contention { task: *task, cpu }));
        }
    }

    /// What is left out or switched off right now.
    pub fn notes(&self, history: &History) -> impl Iterator<Item = Label> {
        let is_costly = |it: &&Followed| it.sleeps.a_second > MOST_SLEEPS_FOR_SWITCHES;
        let costly =
            self.followed.values().filter(is_costly).filter(|_| history.has(EvidenceKind::Perf));
        let notes = [
            (
                self.left_out,
                "with ticks: observed only once a tick is overdue, because too many are busy",
            ),
            (
                costly.count(),
                "with so many context switches that they are recorded only while a tick is overdue",
            ),
        ];
        // Programs in the kernel see every thread, whether it is followed or not.
        let is_limited = !history.has(EvidenceKind::Bpf);
        let notes = notes.into_iter().filter(move |(threads, _)| *threads > 0 && is_limited);
        notes.map(|(threads, what)| {
            Label::from(&*format!("{} {what}.", counted(threads as u64, "thread")))
        })
    }
}

impl Followed {
    fn read(
        &mut self,
        thread: &Thread,
        interest: Interest,
        background_every: Nanos,
        now: BootTime,
        is_update_due: bool,
    ) -> Option<Depth> {
        let had_attention = std::mem::replace(&mut self.level, interest.level) > Level::Background;
        let read_at = thread.readings.back().map_or(BootTime::ZERO, |(at, _)| *at);
        if interest.level > Level::Background {
            let is_due =
                !had_attention || is_update_due || now - read_at >= poll_every(interest) / 2;
            return is_due.then(|| {
                if has_brief_waits(thread, now) { Depth::BriefWait } else { Depth::Wait }
            });
        }
        let last_switch = thread.switches.back().filter(|(_, it)| *it != Switch::RecordingEnds);
        let may_have_run =
            last_switch.is_none_or(|&(at, it)| it != Switch::Blocked || at > read_at);
        // With context switches, the totals add only the wait for a CPU after each wakeup.
        let every =
            background_every * if interest.has_period || last_switch.is_none() { 1 } else { 10 };
        match (had_attention, may_have_run) {
            (true, _) => Some(Depth::State),
            (_, true) if is_update_due => Some(Depth::State),
            (_, true) if now - read_at >= every => {
                Some(last_switch.map_or(Depth::State, |_| Depth::Totals))
            }
            _ => None,
        }
    }

    fn sampling(&self, thread: &Thread, interest: Interest, now: BootTime) -> Sampling {
        let (is_close, sleeps) = (interest.level == Level::Close, self.sleeps.a_second);
        let (is_early, sleeps_rarely) =
            (is_close && interest.overdue_for < EARLY, sleeps < MOST_SLEEPS_FOR_STEADY_SAMPLES);
        let is_steady = interest.has_long_ticks && sleeps_rarely && !is_delicate(thread, interest);
        let period = match interest.overdue_for.0 / (SECOND / 2).0 {
            _ if !is_close => is_steady.then_some(STEADY_PERIOD),
            _ if sleeps > MOST_SLEEPS_FOR_SWITCHES && !is_early => None,
            half_seconds => Some(SHORTEST_PERIOD * (half_seconds + 1).next_power_of_two().min(64)),
        };
        let is_profiled = interest.is_profiled && !is_delicate(thread, interest);
        let clock = match period {
            None if is_profiled => self.sleeps.profiling(now),
            _ => Sampling { period, ..Sampling::default() },
        };
        let switch_stacks = is_steady || is_close && sleeps_rarely;
        Sampling { page_faults: is_early || is_profiled, switch_stacks, ..clock }
    }
}

/// In a burst of brief waits, a thread that is ready now is about to block again.
fn has_brief_waits(thread: &Thread, now: BootTime) -> bool {
    let recent = now - MILLISECOND..BootTime::MAX;
    let mut latest = thread.readings.iter().rev();
    thread.switches.during(&recent).filter(|(_, switch)| *switch == Switch::Blocked).count() > 1
        || latest.next().zip(latest.next()).is_some_and(|((end, after), (start, before))| {
            let slices = after.totals.slices.saturating_sub(before.totals.slices);
            slices > 1 && slices * MILLISECOND > *end - *start
        })
}

/// The CPU that the thread seems to be waiting for, or has just had to wait for.
fn contended_cpu(thread: &Thread, scheduler_tick: Nanos) -> Option<u32> {
    let mut latest = thread.readings.iter().rev();
    let ((end, after), (start, before)) = latest.next().zip(latest.next())?;
    let cpu = after.stat.filter(|stat| stat.state == State::Ready)?.cpu;
    let has_waited = after.totals.delay - before.totals.delay > (*end - *start) / 4;
    let is_waiting = match thread.switches.back() {
        Some((_, Switch::In(_))) => false,
        Some((at, Switch::Blocked | Switch::Preempted(_) | Switch::Stopped)) => at < start,
        // A running thread is charged at every tick of the scheduler.
        _ => latest
            .take_while(|(_, it)| it.totals == after.totals && it.state() == after.state())
            .any(|(at, _)| *end - *at > scheduler_tick),
    };
    (has_waited || is_waiting).then_some(cpu)
}
