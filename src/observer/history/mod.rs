//! The events of the last few seconds, filed by thread and by time, in bounded memory.

mod thread;

pub use thread::{SeenWait, Series, Thread};

use super::events::{Event, Pulse, Run, RuntimeEvent, Serving, Survey, Switch, ThreadEvent};
use profmon_units::{BootTime, Nanos};
use profmon_update::label::Label;
use profmon_update::{DiskUser, EvidenceKind, Permission, TaskId};
use std::collections::{BTreeMap, VecDeque};

const MOST_RUNS: usize = 1 << 14;

#[derive(Default)]
pub struct History {
    /// The target's threads, and those of other processes that they have waited for.
    pub threads: BTreeMap<TaskId, Thread>,
    pub runs: VecDeque<Run>,
    /// The total for which quotas have held the target back. The kernel adds to it when a quota is renewed.
    pub throttled: Series<Nanos, { 1 << 12 }>,
    /// Each with the number of its disk.
    pub disk_uses: Series<(u32, DiskUser), { 1 << 13 }>,
    /// By the cookie of a connection, the looks at the task that serves it.
    pub fibers: BTreeMap<u64, Series<Serving, { 1 << 10 }>>,
    /// The processes that have such tasks.
    pub with_fibers: Vec<u32>,
    pub pulses: Vec<Pulse>,
    /// The latest one that is complete.
    pub survey: Option<Survey>,
    pub permissions: BTreeMap<EvidenceKind, Permission>,
    pub scheduler_tick: Nanos,
    pub notes: BTreeMap<Label, Vec<Label>>,
    pub lost: u64,
}

impl History {
    pub fn add(&mut self, event: Event) {
        match event {
            Event::Thread(_, _, ThreadEvent::Trap(_))
            | Event::Socket(..)
            | Event::Module(_)
            | Event::Death(..)
            | Event::UntimedWorkerRan(_)
            | Event::LoopNamed(..)
            | Event::PageChecked(..)
            | Event::Cost(_)
            | Event::Failure(_) => {}
            Event::Thread(task, at, event) => self.threads.entry(task).or_default().add(at, event),
            Event::Runtime(RuntimeEvent::Serving(connection, at, serving)) => {
                self.fibers.entry(connection).or_default().push(at, serving)
            }
            Event::Runtime(RuntimeEvent::WithFibers(pids)) => self.with_fibers = pids,
            Event::Runtime(_) => {}
            Event::Ran(run) => {
                self.runs.drain(..usize::from(self.runs.len() == MOST_RUNS));
                self.runs.push_back(run);
            }
            Event::Throttled(at, total) => self.throttled.push(at, total),
            Event::DiskUsed(at, disk, user) => self.disk_uses.push(at, (disk, user)),
            Event::SwitchesLost => {
                for thread in self.threads.values_mut().filter(|it| it.ended.is_none()) {
                    thread.add(BootTime::ZERO, ThreadEvent::Switched(Switch::RecordingEnds));
                }
            }
            Event::Lanes(pulses) => self.pulses = pulses,
            Event::Surveyed(survey) => self.survey = Some(survey),
            Event::Permission(it) => _ = self.permissions.insert(it.kind, it),
            Event::SchedulerTick(tick) => self.scheduler_tick = tick,
            Event::Notes(topic, notes) => _ = self.notes.insert(topic, notes),
            Event::Lost(count) => self.lost = self.lost.saturating_add(count),
        }
    }

    pub fn has(&self, kind: EvidenceKind) -> bool {
        self.permissions.get(&kind).is_some_and(|it| it.remedy.is_none())
    }

    /// It includes threads that have just ended.
    pub fn threads_of(&self, pid: u32) -> impl Iterator<Item = (TaskId, &Thread)> + Clone {
        let all = self.threads.range(TaskId { pid, tid: 0 }..=TaskId { pid, tid: u32::MAX });
        all.map(|(task, thread)| (*task, thread))
    }

    pub fn living_threads_of(&self, pid: u32) -> impl Iterator<Item = (TaskId, &Thread)> + Clone {
        self.threads_of(pid).filter(|(_, thread)| thread.is_alive())
    }

    /// A living thread of the target `pid` keeps its latest events, however old they are.
    pub fn forget_before(&mut self, time: BootTime, pid: u32) {
        self.threads.retain(|task, thread| {
            thread.forget_before(time);
            task.pid == pid && thread.is_alive() || thread.last_event >= time
        });
        self.fibers.retain(|_, looks| {
            looks.forget_before(time);
            looks.back().is_some_and(|(at, _)| *at >= time)
        });
        self.runs.retain(|run| run.time.end >= time);
        self.throttled.forget_before(time);
        self.disk_uses.forget_before(time);
    }
}
