//! Reads every thread of the target again and again, a few milliseconds at a time.

use super::inspector::{Inspector, Pass, Request};
use super::rivals::cpu_time;
use crate::events::{Depth, Event, Survey, Wishes};
use crate::providers::outlet::Outlet;
use profmon_proc::{living_id, numbered_entries, task};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND, read_clock};
use profmon_update::TaskId;
use rustix::time::ClockId::ThreadCPUTime;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

/// A round spends at most this long on the survey, and the next round goes on from there.
const LONGEST_TURN: Nanos = MILLISECOND.times(2);
/// No round follows the last, so no tick is missed while it lasts.
const LONGEST_LAST_TURN: Nanos = SECOND;
/// The pause after a survey is at least this many times as long as the work, up to `LONGEST_PAUSE`.
const PAUSE_PER_WORK: u64 = 100;
const LONGEST_PAUSE: Nanos = SECOND.times(2);
const DESCRIPTORS_SEARCHED: usize = 64;

#[derive(Default)]
pub struct Surveyor {
    /// The survey that is under way, and the threads that it has yet to read.
    current: Option<(Survey, Vec<TaskId>)>,
    count: u64,
    ended_at: BootTime,
    /// The CPU time that the latest survey took, and the one before it.
    work: [Nanos; 2],
    /// The next pause, in thousandths of the mean. It is random, so that no loop stays in step with it.
    jitter: u64,
    next_thorough: BootTime,
    /// Whether the process has an epoll descriptor, and when that is looked up again.
    event_queue: (bool, BootTime),
}

impl Surveyor {
    pub fn obey(&mut self, wishes: &mut Wishes, inspector: &mut Inspector, out: &mut Outlet) {
        let now = BootTime::now();
        if wishes.is_last {
            // A deadlock is sure only once each of its waits has been seen twice.
            for _ in 0..if self.count == 0 || self.current.is_some() { 2 } else { 1 } {
                self.go_on(now + LONGEST_LAST_TURN, wishes, inspector, out);
            }
        } else if self.current.is_some() || now >= self.next_start(wishes) {
            self.go_on(now + LONGEST_TURN, wishes, inspector, out);
        }
        let pause =
            if self.current.is_some() { Nanos::ZERO } else { self.next_start(wishes) - now };
        // With loops to time, the survey waits for a round that is made anyway.
        let is_worth_a_round = self.current.is_some() || self.count < 3;
        wishes.pause =
            wishes.pause.min(if is_worth_a_round { pause.max(MILLISECOND) } else { Nanos::MAX });
    }

    fn next_start(&self, wishes: &Wishes) -> BootTime {
        // A survey that was slow only once has read unwind tables.
        let affordable = (self.work[0].min(self.work[1]) * PAUSE_PER_WORK).min(LONGEST_PAUSE);
        // The first surveys follow each other quickly, so that the busy threads are soon known.
        let wanted = wishes.survey_every.min(10 * MILLISECOND * (1 << self.count.min(16)));
        let mean = if wishes.survey_every == Nanos::ZERO {
            affordable / 16
        } else {
            wanted.max(affordable)
        };
        self.ended_at + mean * self.jitter / 1000
    }

    fn go_on(
        &mut self,
        end: BootTime,
        wishes: &Wishes,
        inspector: &mut Inspector,
        out: &mut Outlet,
    ) {
        let cpu_before = read_clock(ThreadCPUTime);
        let (survey, mut left) = self.current.take().unwrap_or_else(|| self.begin(inspector, out));
        let pass = if self.count == 0 { Pass::First } else { Pass::Later };
        while let Some(task) = left.pop() {
            let began = BootTime::now();
            let is_thorough = wishes.is_last || began >= self.next_thorough;
            let reads_progress = wishes.threads.get(&task).is_some_and(|own| own.reads_progress);
            inspector.read(
                task,
                Request { depth: Depth::Wait, reads_progress, is_thorough, survey: Some(pass) },
                out,
            );
            let now = BootTime::now();
            if is_thorough && now - began > MILLISECOND / 2 {
                self.next_thorough = now + ((now - began) * PAUSE_PER_WORK).min(LONGEST_PAUSE);
            }
            if now >= end {
                break;
            }
        }
        self.work[0] += read_clock(ThreadCPUTime) - cpu_before;
        if left.is_empty() {
            out.events.push(Event::Surveyed(survey));
            (self.count, self.ended_at) = (self.count + 1, BootTime::now());
            self.jitter = 500 + RandomState::new().hash_one(self.count) % 1000;
        } else {
            self.current = Some((survey, left));
        }
    }

    fn begin(&mut self, inspector: &mut Inspector, out: &mut Outlet) -> (Survey, Vec<TaskId>) {
        let (pid, began) = (out.pid, BootTime::now());
        self.work = [Nanos::ZERO, self.work[0]];
        if began >= self.event_queue.1 {
            self.event_queue = (has_event_queue(living_id(pid)), began + 10 * SECOND);
        }
        let stat = procfs::process::Process::new(pid as i32).and_then(|process| process.stat());
        let survey = Survey {
            began,
            cpu_ns: cpu_time(pid).unwrap_or_default(),
            cpu_ticks: stat.map_or([0; 2], |stat| [stat.utime, stat.stime]),
            has_event_queue: self.event_queue.0,
        };
        let all: BTreeSet<TaskId> = task::all_of(pid).collect();
        let gone = inspector.threads.keys().filter(|task| task.pid == pid && !all.contains(task));
        gone.copied().collect::<Vec<_>>().into_iter().for_each(|task| inspector.forget(task, out));
        (survey, all.into_iter().rev().collect())
    }
}

fn has_event_queue(pid: u32) -> bool {
    let mut descriptors = numbered_entries(&format!("/proc/{pid}/fd")).take(DESCRIPTORS_SEARCHED);
    descriptors.any(|it| is_event_queue(pid, it) == Some(true))
}

/// None if the monitor may not look at the thread's descriptors.
pub fn is_event_queue(tid: u32, descriptor: u32) -> Option<bool> {
    match std::fs::read_link(format!("/proc/{tid}/fd/{descriptor}")) {
        Ok(to) => Some(to.as_os_str() == "anon_inode:[eventpoll]"),
        Err(error) => (error.kind() == std::io::ErrorKind::NotFound).then_some(false),
    }
}
