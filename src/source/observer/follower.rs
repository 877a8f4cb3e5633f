//! The threads that the observer follows: those with ticks, and those that keep them waiting.

use super::competitors::Competitors;
use super::evidence::Access;
use super::explain::{Explainer, LONGEST_CHAIN};
use super::process::Process;
use super::switches::Switches;
use super::task::TaskId;
use super::thread::{Attention, Interest, MOST_THREADS, Thread};
use super::throttling::Throttling;
use super::wait::Blocker;
use crate::label::Label;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND, counted};
use crate::update::{Activity, Observation};
use foldhash::HashMap;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// How long the observer sleeps while nothing is overdue.
pub const ROUND: Nanos = MILLISECOND.times(5);
/// A lock that names no holder has all threads followed, if they are no more than this.
const MOST_SUSPECTS: usize = 32;
/// A thread or a sampler that is not needed for this long is given up.
const KEEP_FOR: Nanos = SECOND.times(5);

const MOST_CHECKED: usize = 8;

pub struct Follower {
    pid: u32,
    access: Access,
    threads: BTreeMap<TaskId, Thread>,
    processes: HashMap<u32, Process>,
    competitors: Competitors,
    pub throttling: Throttling,
    all_followed: Vec<Range<BootTime>>,
    /// How many threads with ticks were not followed at the latest count.
    left_out: usize,
    next_count: BootTime,
    lost_by_former_threads: u64,
}

impl Follower {
    pub fn new(pid: u32, access: Access) -> Self {
        Self {
            pid,
            access,
            threads: BTreeMap::new(),
            processes: HashMap::default(),
            competitors: Competitors::default(),
            throttling: Throttling::default(),
            all_followed: Vec::new(),
            left_out: 0,
            next_count: BootTime::ZERO,
            lost_by_former_threads: 0,
        }
    }

    /// By the id that the target knows.
    pub fn task(&mut self, own_tid: u32) -> Option<TaskId> {
        process(&mut self.processes, self.pid).waits.thread_ids.translate(own_tid)
    }

    pub fn target(&mut self) -> &mut Process {
        process(&mut self.processes, self.pid)
    }

    pub fn thread(&self, task: TaskId) -> Option<&Thread> {
        self.threads.get(&task)
    }

    pub fn each_thread_of(&mut self, pid: u32, mut visit: impl FnMut(&mut Thread, &mut Process)) {
        for thread in self.threads.values_mut().filter(|thread| thread.id.pid == pid) {
            visit(thread, process(&mut self.processes, pid));
        }
    }

    /// How long the samplers can be left alone. Python's frames have to be read near each sample.
    pub fn patience(&mut self) -> Nanos {
        if self.target().space.reads_frames_apart() {
            return Nanos::ZERO;
        }
        let (samplers, now) =
            (self.threads.values().filter_map(|it| it.sampler.as_ref()), BootTime::now());
        samplers.map(|sampler| sampler.patience(now)).fold(Nanos::MAX, Nanos::min)
    }

    /// Polls the wanted threads, whoever keeps them waiting, and the rest in the background.
    pub fn round(&mut self, wanted: &BTreeMap<TaskId, Interest>) {
        let now = BootTime::now();
        let mut queue: VecDeque<_> =
            wanted.iter().map(|(task, interest)| (*task, *interest, 1)).collect();
        queue.retain(|(_, interest, _)| interest.attention > Attention::Background);
        let mut polled: HashMap<TaskId, Attention> = HashMap::default();
        while let Some((task, mut interest, depth)) = queue.pop_front() {
            wanted.get(&task).inspect(|own| interest.merge(**own));
            if polled.get(&task) >= Some(&interest.attention) {
                continue;
            }
            polled.insert(task, interest.attention);
            self.poll(task, interest, now);
            for blocker in
                self.blockers(task, interest, now).into_iter().filter(|_| depth < LONGEST_CHAIN)
            {
                queue.push_back((blocker, Interest::close(interest.age), depth + 1));
            }
        }
        if !polled.is_empty() {
            self.throttling.read();
        }
        let others = self.threads.keys().filter(|task| !wanted.contains_key(task));
        let others: Vec<_> = others.map(|task| (*task, None)).collect();
        for (task, interest) in wanted.iter().map(|(task, it)| (*task, Some(*it))).chain(others) {
            if !polled.contains_key(&task) {
                self.poll(
                    task,
                    interest.unwrap_or_default(),
                    interest.map_or(BootTime::ZERO, |_| now),
                );
            }
        }
        // A thread that has just ended is still wanted for a moment, and is no loss. Checking that
        // takes a system call, so most of a crowd is counted unchecked.
        if now >= self.next_count {
            self.next_count = now + SECOND / 5;
            let mut left_out = wanted.keys().filter(|task| !self.threads.contains_key(task));
            let checked = left_out
                .by_ref()
                .take(MOST_CHECKED)
                .filter(|task| crate::proc::task::name(**task).is_some());
            self.left_out =
                Some(checked.count()).filter(|&n| n > 0).map_or(0, |n| n + left_out.count());
        }
        self.competitors.poll();
    }

    fn poll(&mut self, task: TaskId, interest: Interest, wanted_at: BootTime) {
        if !self.threads.contains_key(&task) {
            self.admit(task, interest);
        }
        if interest.attention == Attention::Close && self.access.perf {
            self.ensure_switches(task);
        }
        // With many threads, each is read less often.
        let every = ROUND * (self.threads.len() as u64 / 4).max(1) - MILLISECOND;
        let Some(thread) = self.threads.get_mut(&task).filter(|thread| !thread.has_ended) else {
            return;
        };
        let is_exact = thread.switches.as_ref().is_some_and(|it| !it.is_too_costly());
        let every = if interest.has_period || !is_exact { every } else { every * 10 };
        thread.last_wanted = thread.last_wanted.max(wanted_at);
        thread.poll(interest, every, process(&mut self.processes, task.pid), self.access);
        if interest.attention == Attention::Close {
            if let Some(cpu) = thread.contended_cpu() {
                self.competitors.contend(
                    task,
                    cpu,
                    wanted_at - interest.age,
                    self.access.kernel_perf,
                );
            }
            if thread.lacks_sampler {
                self.free_a_sampler(wanted_at);
            }
        }
    }

    /// A thread that needs close attention displaces the one that needed it longest ago.
    fn admit(&mut self, task: TaskId, interest: Interest) {
        let is_close = interest.attention == Attention::Close;
        let open = |threads: &BTreeMap<_, _>| {
            (threads.len() < MOST_THREADS).then(|| Thread::open(task, self.access)).flatten()
        };
        let mut thread = open(&self.threads);
        if thread.is_none() && is_close && crate::proc::task::name(task).is_some() {
            let spare = self.threads.values().filter(|it| BootTime::now() - it.last_close > SECOND);
            if let Some(spare) =
                spare.min_by_key(|it| (it.last_close, it.last_wanted)).map(|it| it.id)
            {
                self.lost_by_former_threads +=
                    self.threads.remove(&spare).map_or(0, |it| it.lost_records());
                thread = open(&self.threads);
            }
        }
        self.threads.extend(thread.map(|thread| (task, thread)));
    }

    /// Where there are too few ring buffers, it takes that of the thread that needed one longest ago.
    fn ensure_switches(&mut self, task: TaskId) -> Option<()> {
        self.threads.get(&task).filter(|it| it.switches.is_none() && !it.has_ended)?;
        let switches = Switches::open(task.tid).or_else(|| {
            let now = BootTime::now();
            let spare = self
                .threads
                .values_mut()
                .filter(|it| it.switches.is_some() && now - it.last_close > SECOND);
            let spare = spare.min_by_key(|it| (it.last_close, it.last_wanted))?;
            self.lost_by_former_threads += spare.give_up_switches();
            Switches::open(task.tid)
        });
        self.threads.get_mut(&task)?.switches = switches;
        Some(())
    }

    fn free_a_sampler(&mut self, now: BootTime) {
        let spare = self
            .threads
            .values_mut()
            .filter(|it| it.sampler.is_some() && now - it.last_close > SECOND / 2);
        if let Some(sampler) = spare.min_by_key(|it| it.last_close).and_then(|it| it.sampler.take())
        {
            self.lost_by_former_threads += sampler.lost;
        }
    }

    /// The threads that may be keeping this one waiting.
    fn blockers(&mut self, task: TaskId, interest: Interest, now: BootTime) -> Vec<TaskId> {
        let Some((thread, look)) =
            self.threads.get(&task).and_then(|it| Some((it, it.present_wait()?)))
        else {
            return Vec::new();
        };
        match look.diagnosis.blocker {
            Some(Blocker::Thread(_, holder)) => vec![holder],
            Some(Blocker::AnyThread)
                if task.pid == self.pid
                    && (interest.attention == Attention::Close || !thread.is_usual(look)) =>
            {
                let all: Vec<TaskId> =
                    crate::proc::task::all_of(task.pid).take(MOST_SUSPECTS + 1).collect();
                if all.len() > MOST_SUSPECTS {
                    return Vec::new();
                }
                // The wait was seen before this round has reached the other threads.
                if all.iter().all(|other| self.threads.contains_key(other)) {
                    let (seen, until) = (look.last_seen.min(now), BootTime::now());
                    match self.all_followed.last_mut() {
                        Some(last) if last.end >= look.first_seen => last.end = until,
                        _ => self.all_followed.push(seen..until),
                    }
                }
                all
            }
            _ => Vec::new(),
        }
    }

    /// Brings the histories up to the present, of these threads and of all that had attention since `since`.
    pub fn catch_up(&mut self, tasks: &[TaskId], since: BootTime) {
        let threads =
            self.threads.values_mut().filter(|it| tasks.contains(&it.id) || it.last_close >= since);
        threads.for_each(|thread| thread.catch_up(process(&mut self.processes, thread.id.pid)));
        self.throttling.read();
        self.competitors.poll();
    }

    pub fn explainer(&self) -> Explainer<'_> {
        Explainer { threads: &self.threads, all_followed: &self.all_followed, stacks: Vec::new() }
    }

    /// None if the thread was not followed for most of that time.
    pub fn observe<'a>(
        &'a self,
        explainer: &mut Explainer<'a>,
        task: TaskId,
        time: &Range<BootTime>,
    ) -> Option<Observation> {
        let thread = self.threads.get(&task)?;
        let spans = thread.timeline.spans(time);
        spans.iter().find(|span| span.activity != Activity::Unknown)?;
        Some(Observation {
            throttled_ns: self.throttling.during(time),
            competitors: self.competitors.during(task, &spans),
            ..explainer.observe(thread, time, &spans)
        })
    }

    pub fn forget_before(&mut self, time: BootTime) {
        let now = BootTime::now();
        self.threads.retain(|_, thread| {
            thread.forget_before(time);
            if let Some(sampler) = thread.sampler.take_if(|it| now - it.last_used > 12 * KEEP_FOR) {
                self.lost_by_former_threads += sampler.lost;
            }
            let stays = now - thread.last_wanted < if thread.has_ended { SECOND } else { KEEP_FOR };
            self.lost_by_former_threads += if stays { 0 } else { thread.lost_records() };
            stays
        });
        self.processes
            .retain(|pid, _| *pid == self.pid || self.threads.keys().any(|task| task.pid == *pid));
        self.all_followed.retain(|stretch| stretch.end >= time);
        self.competitors.forget_before(time);
    }

    pub fn lost_records(&self) -> u64 {
        self.lost_by_former_threads + self.threads.values().map(Thread::lost_records).sum::<u64>()
    }

    /// What is left out or switched off right now.
    pub fn notes(&self) -> Vec<Label> {
        let count = |is_it: fn(&Thread) -> bool| {
            self.threads.values().filter(|it| !it.has_ended && is_it(it)).count()
        };
        let without_ring = count(|it| it.switches.is_none() || it.lacks_sampler);
        let notes = [
            (
                self.left_out,
                "with ticks: observed only once a tick is overdue, because too many are busy or `ulimit -n` is low",
            ),
            (
                if self.access.perf { without_ring } else { 0 },
                "without stack samples, because too many are busy or `ulimit -l` is low",
            ),
            (
                count(|it| it.switches.as_ref().is_some_and(Switches::is_too_costly)),
                "with so many context switches that they are recorded only while a tick is overdue",
            ),
        ];
        let notes = notes.into_iter().filter(|(threads, _)| *threads > 0);
        notes
            .map(|(threads, what)| {
                format!("{} {what}.", counted(threads as u64, "thread")).as_str().into()
            })
            .chain(self.processes.get(&self.pid).into_iter().flat_map(Process::notes))
            .collect()
    }
}

fn process(processes: &mut HashMap<u32, Process>, pid: u32) -> &mut Process {
    processes.entry(pid).or_insert_with(|| Process::new(pid))
}
