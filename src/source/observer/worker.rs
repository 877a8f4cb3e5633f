//! The observer's own thread: rounds of polling, with the reader's questions in between.

use super::census::Census;
use super::deadlock;
use super::evidence::examine;
use super::follower::{Follower, ROUND};
use super::lanes::Lanes;
use super::loops::{FRUGAL_ROUND, InferredPulses};
use super::profiler::{Profiler, Row};
use super::sights::{Sight, Sights};
use super::task::TaskId;
use super::thread::{Attention, Interest};
use crate::label::Label;
use crate::source::segment::Pulses;
use crate::source::time_slices::ask_for_short_slices;
use crate::stacks::Unwound as Stack;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND, counted};
use crate::update::{Activity, Evidence, Observation, Party};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};

/// Ticks are asked about up to this long after their end.
const HISTORY: Nanos = SECOND.times(3);
const SURVEY_EVERY: Nanos = SECOND.times(2);
/// A tick that is only a little late will have ended before anyone reads about it.
const SHORTEST_OVERDUE: Nanos = MILLISECOND.times(100);
const MOST_OVERDUE: usize = 16;
/// How long a hung thread is watched before the first answer, so that a single report has its stack.
const FIRST_WATCH: Nanos = MILLISECOND.times(40);
/// The observer sleeps at least this many times as long as it works, on average.
const REST_PER_WORK: u64 = 9;
/// How much work it may do in a burst before it has to rest.
const BURST: Nanos = MILLISECOND.times(200);
/// Ring buffers must not overflow during a rest.
const LONGEST_REST: Nanos = MILLISECOND.times(10);

/// The pause between rounds while no thread ticks or runs.
const IDLE_ROUND: Nanos = MILLISECOND.times(20);

/// The longest pause while threads are only profiled. Waking up with cold caches costs more than
/// unwinding ten samples.
const PROFILE_ROUND: Nanos = MILLISECOND.times(40);

const LANES_PER_ROUND: u64 = 48;
/// After a late tick, more are likely to follow.
const ALERT_FOR: Nanos = SECOND.times(10);

pub struct Question {
    /// Segments that are new to the observer.
    pub segments: Vec<Pulses>,
    /// Each with the id by which the target knows the thread.
    pub stretches: Vec<(u32, Range<BootTime>)>,
    pub has_late_tick: bool,
    pub is_last: bool,
    pub reply: Sender<Answer>,
    /// The profile has a channel of its own, so that it arrives even if the answer comes too late.
    pub profile: Sender<Vec<Row>>,
}

pub struct Answer {
    /// For each stretch of the question.
    pub observations: Vec<Option<Observation>>,
    /// Each with the id by which the target knows the thread, and its start.
    pub overdue: Vec<(u32, BootTime, Observation)>,
    pub deadlocks: Vec<Vec<Party>>,

    /// The ids of stacks in this answer are indexes into this.
    pub stacks: Vec<Arc<Stack>>,
    pub evidence: Vec<Evidence>,
    pub notes: Vec<Label>,
    pub lost_records: u64,
}

struct Worker {
    pid: u32,
    is_frugal: bool,
    /// Until then, even a frugal observer makes its rounds at the full rate.
    alert_until: BootTime,
    lanes: Lanes,
    census: Census,
    profiler: Profiler,
    follower: Follower,
    sights: Sights,
    seen: Sender<Vec<Sight>>,
    evidence: Vec<Evidence>,
    /// For each thread that has attention: its own id, and since when.
    attended: BTreeMap<TaskId, (u32, BootTime, Interest)>,
    deadlocks: Vec<Vec<TaskId>>,
    next_survey: BootTime,
    /// The history that the previous question left open ticks in need of.
    needed_since: BootTime,
}

/// Returns when the sender of questions is gone.
pub fn run(
    pid: u32,
    is_frugal: bool,
    inferred: InferredPulses,
    questions: &Receiver<Question>,
    seen: Sender<Vec<Sight>>,
) {
    let Ok(mut first) = questions.recv() else { return };
    ask_for_short_slices();
    // The first thread may have ended, while the process lives on.
    let alive = crate::proc::task::all_of(pid).find(|task| {
        crate::proc::task::read(*task, "stat")
            .is_some_and(|it| super::task::Stat::parse(&it).is_some())
    });
    let (access, evidence) = examine(alive.unwrap_or(TaskId { pid, tid: pid }));
    let mut worker = Worker {
        pid,
        is_frugal,
        alert_until: BootTime::ZERO,
        lanes: Lanes::new(inferred),
        census: Census::new(is_frugal),
        profiler: Profiler::new(is_frugal),
        follower: Follower::new(pid, access),
        evidence,
        sights: Sights::default(),
        seen,
        attended: BTreeMap::new(),
        deadlocks: Vec::new(),
        next_survey: BootTime::ZERO,
        needed_since: BootTime::ZERO,
    };
    first.segments.drain(..).for_each(|pulses| worker.lanes.add(pulses));
    worker.watch_hangs();
    worker.answer(first);
    // The moment by which the work so far will have been made up for with rest.
    let (mut rested_at, mut worked) = (BootTime::now(), own_cpu_time());
    loop {
        let pause = worker.round();
        let (now, cpu_time) = (BootTime::now(), own_cpu_time());
        let work = cpu_time - std::mem::replace(&mut worked, cpu_time);
        rested_at = (rested_at.max(now) + work * (REST_PER_WORK + 1))
            .min(now + (BURST * REST_PER_WORK + LONGEST_REST));
        let rest = (rested_at - now - BURST * REST_PER_WORK).min(work * REST_PER_WORK);
        match questions.recv_timeout(pause.max(rest).into()) {
            Ok(question) => worker.answer(question),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl Worker {
    /// Returns how long to wait for the next.
    fn round(&mut self) -> Nanos {
        let mut wanted: BTreeMap<TaskId, Interest> = BTreeMap::new();
        self.attended.clear();
        let needs = self.lanes.needs(BootTime::now());
        // A round's work grows with the lanes, so with many of them the rounds come less often.
        let stretch = (needs.len() as u64).div_ceil(LANES_PER_ROUND).clamp(1, 5);
        let usual = ROUND * stretch.max(1 + u64::from(self.lanes.are_all_sampled()));
        for need in needs {
            let Some(task) = self.follower.task(need.own_tid) else { continue };
            wanted.entry(task).or_default().merge(need.interest);
            if let Some(since) = need.since {
                let known =
                    self.attended.entry(task).or_insert((need.own_tid, since, need.interest));
                known.1 = known.1.min(since);
                known.2.merge(need.interest);
            }
        }
        for task in self.deadlocks.iter().flatten() {
            wanted.entry(*task).or_default().merge(Interest::close(SECOND));
        }
        let has_ticks = !wanted.is_empty();
        let is_idle = !has_ticks && !self.census.chosen().iter().any(|it| it.is_busy);
        let is_calm = self.is_frugal && BootTime::now() > self.alert_until;

        self.census.count(self.pid, |task| self.follower.thread(task).is_some());
        for chosen in self.census.chosen() {
            if self.follower.thread(chosen.task).is_some() || super::thread::has_room_to_spare() {
                wanted.entry(chosen.task).or_default().is_profiled = chosen.is_busy;
            }
        }
        self.follower.round(&wanted);
        self.profiler.glance(self.pid, &mut self.follower);
        let longest = if is_calm {
            FRUGAL_ROUND
        } else if is_idle {
            IDLE_ROUND
        } else if has_ticks {
            usual
        } else {
            self.follower.patience().clamp(ROUND, PROFILE_ROUND)
        };
        let close = wanted.values().filter(|interest| interest.attention == Attention::Close);
        close.map(|interest| interest.poll_every()).fold(longest, Nanos::min)
    }

    /// What is too costly for every round, and changes rarely.
    fn survey(&mut self) {
        let started = BootTime::now();
        if started >= self.next_survey {
            self.deadlocks = deadlock::cycles(self.pid);
            self.follower.throttling.find_quotas(self.pid);
            self.next_survey = started
                + SURVEY_EVERY.max((BootTime::now() - started).min(100 * MILLISECOND) * 500);
        }
    }

    fn overdue(&self) -> impl Iterator<Item = (TaskId, u32, BootTime)> {
        let overdue = self
            .attended
            .iter()
            .filter(|(_, (.., it))| it.attention == Attention::Close && it.age >= SHORTEST_OVERDUE);
        overdue.map(|(task, (own_tid, since, _))| (*task, *own_tid, *since)).take(MOST_OVERDUE)
    }

    fn watch_hangs(&mut self) {
        self.survey();
        self.round();
        let hung: BTreeMap<TaskId, Interest> =
            self.overdue().map(|(task, ..)| (task, Interest::close(Nanos::ZERO))).collect();
        let end = BootTime::now() + FIRST_WATCH;
        while !hung.is_empty() && BootTime::now() < end {
            self.follower.round(&hung);
            std::thread::sleep(MILLISECOND.into());
        }
        self.round();
    }

    fn answer(&mut self, question: Question) {
        question.segments.into_iter().for_each(|pulses| self.lanes.add(pulses));
        if question.has_late_tick {
            self.alert_until = BootTime::now() + ALERT_FOR;
        }
        let tasks: Vec<Option<TaskId>> =
            question.stretches.iter().map(|(own_tid, _)| self.follower.task(*own_tid)).collect();
        let overdue: Vec<_> = self.overdue().collect();
        let asked: Vec<TaskId> =
            tasks.iter().flatten().copied().chain(overdue.iter().map(|it| it.0)).collect();
        let starts = question
            .stretches
            .iter()
            .map(|(_, time)| time.start)
            .chain(overdue.iter().map(|it| it.2));
        let now = BootTime::now();
        self.follower.catch_up(&asked, starts.min().unwrap_or(now));

        let mut sights = self.sights.take(self.pid, self.follower.target(), question.is_last);
        for sight in sights.iter_mut().filter(|sight| sight.activity == Activity::Running) {
            let thread = self.follower.thread(TaskId { pid: self.pid, tid: sight.tid });
            sight.stack = thread.and_then(|it| it.sampler.as_ref()?.latest_since(now - SECOND));
        }
        let _ = self.seen.send(sights);
        let unfollowed = std::mem::take(&mut self.census.unfollowed);
        let _ =
            question.profile.send(self.profiler.settle(self.pid, &mut self.follower, unfollowed));
        let left_out = (self.census.left_out > 0).then(|| {
            let busiest = counted(self.census.chosen().len() as u64, "busiest thread");
            Label::from(&*format!("Functions are sampled in the {busiest} only."))
        });

        let (follower, mut explainer) = (&self.follower, self.follower.explainer());
        let stretches = tasks.iter().zip(&question.stretches);
        let observations = stretches
            .map(|(task, (_, time))| follower.observe(&mut explainer, (*task)?, time))
            .collect();
        let overdue = overdue.into_iter().filter_map(|(task, own_tid, since)| {
            Some((own_tid, since, follower.observe(&mut explainer, task, &(since..now))?))
        });
        let overdue = overdue.collect();
        let deadlocks = self.deadlocks.iter().filter_map(|cycle| {
            cycle
                .iter()
                .map(|task| Some(explainer.waiting_party(follower.thread(*task)?)))
                .collect()
        });
        let _ = question.reply.send(Answer {
            observations,
            overdue,
            deadlocks: deadlocks.collect(),
            stacks: explainer.stacks,
            evidence: self.evidence.clone(),
            notes: follower.notes().into_iter().chain(left_out).collect(),
            lost_records: follower.lost_records(),
        });

        let needed =
            self.attended.values().map(|(_, since, _)| *since).fold(now - HISTORY, BootTime::min);
        self.follower.forget_before(std::mem::replace(&mut self.needed_since, needed).min(needed));
        self.survey();
    }
}

fn own_cpu_time() -> Nanos {
    crate::units::read_clock(rustix::time::ClockId::ThreadCPUTime)
}
