//! Translates the thread ids that a process knows into the monitor's. They differ in a container.

use foldhash::HashMap;
use profmon_units::{BootTime, MILLISECOND};
use profmon_update::TaskId;

pub struct ThreadIds {
    pid: u32,
    is_in_container: bool,
    known: HashMap<u32, TaskId>,
    next_scan: BootTime,
}

impl ThreadIds {
    pub fn new(pid: u32) -> Self {
        let is_in_container =
            profmon_proc::task::own_tid(TaskId { pid, tid: pid }).is_some_and(|own| own != pid);
        Self { pid, is_in_container, known: HashMap::default(), next_scan: BootTime::ZERO }
    }

    /// Cheap enough for every round, but the thread may not exist.
    pub fn translate(&mut self, own_tid: u32) -> Option<TaskId> {
        if !self.is_in_container {
            return Some(TaskId { pid: self.pid, tid: own_tid });
        }
        if !self.known.contains_key(&own_tid) && BootTime::now() >= self.next_scan {
            let started = BootTime::now();
            self.known = profmon_proc::task::all_of(self.pid)
                .filter_map(|task| Some((profmon_proc::task::own_tid(task)?, task)))
                .collect();
            let now = BootTime::now();
            self.next_scan = now + ((now - started) * 50).max(5 * MILLISECOND);
        }
        self.known.get(&own_tid).copied()
    }

    /// None unless the process has a thread with this id now.
    pub fn existing(&mut self, own_tid: u32) -> Option<TaskId> {
        self.translate(own_tid).filter(|task| {
            own_tid > 0 && std::fs::exists(profmon_proc::task::path(*task, "")).unwrap_or(false)
        })
    }

    /// A thread of another process. Inside a container its id cannot be translated.
    pub fn foreign(&self, tid: u32) -> Option<TaskId> {
        let status = profmon_proc::task::read(TaskId { pid: tid, tid }, "status")
            .filter(|_| !self.is_in_container)?;
        let pid =
            status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()?;
        Some(TaskId { pid, tid })
    }
}
