//! Chooses which workers of a server without a probe are followed.

use super::interface::Source;
use super::pending_update::PendingUpdate;
use super::reader::ProcessReader;
use procfs::process::Process;
use profmon_observer::awaiting_reply;
use profmon_proc::{Proc, workers_of};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::Loss;
use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const MOST_AT_ONCE: usize = 24;
/// A server that forks for each connection must not fill the monitor's memory with ended workers.
const MOST_IN_ALL: usize = 512;
/// A younger child may be about to call `exec`.
const YOUNGEST: Nanos = MILLISECOND.times(200);

pub struct Workers {
    /// None if the process has a probe, since its children then have segments of their own.
    parent: Option<u32>,
    taken: usize,
    next_look: BootTime,
    left_out: LeftOut,
    /// At the latest look: the processes that were followed, and the page faults of the children that had ended.
    before: Option<(usize, u64)>,
}

/// How many workers were too many at the first look, and how many have begun since, at least. Relaxed
/// is enough, since the counts guard no other memory.
#[derive(Clone, Default)]
struct LeftOut {
    too_many: Arc<AtomicU64>,
    late: Arc<AtomicU64>,
}

impl Source for LeftOut {
    fn read(&mut self, out: &mut PendingUpdate) {
        for (kind, count) in
            [(Loss::UnfollowedWorkers, &self.too_many), (Loss::LateWorkers, &self.late)]
        {
            if let count @ 1.. = count.load(Relaxed) {
                out.count_lost(kind, count);
            }
        }
    }
}

impl Workers {
    pub fn of(parent: &mut ProcessReader) -> Self {
        let left_out = LeftOut::default();
        parent.add_source(|_| left_out.clone());
        let parent = (!parent.has_probe()).then(|| parent.pid());
        Self { parent, taken: 0, next_look: BootTime::ZERO, left_out, before: None }
    }

    /// The workers that are not among the `followed` pids yet.
    pub fn newcomers(&mut self, followed: &[u32]) -> Vec<ProcessReader> {
        let now = BootTime::now();
        // The pid of a parent that has ended may be another process's by now.
        let parent = self.parent.filter(|pid| followed.contains(pid) && now >= self.next_look);
        let Some(parent) = parent else { return Vec::new() };
        self.next_look = now + SECOND;
        let new = workers_of(parent).into_iter().filter(|pid| !followed.contains(pid));
        let new = new.filter_map(|pid| Proc::open(pid).ok().flatten());
        let mut new: Vec<Proc> = new.filter(|it| now - it.started_ns >= YOUNGEST).collect();
        let room = (MOST_AT_ONCE + 1).saturating_sub(followed.len()).min(MOST_IN_ALL - self.taken);
        // Only a worker's own observer can find a request that hung before the monitor came.
        let pids: Vec<u32> = new.iter().map(Proc::pid).collect();
        let stuck = if (1..new.len()).contains(&room) { awaiting_reply(&pids) } else { Vec::new() };
        new.sort_by_cached_key(|it| Reverse((stuck.contains(&it.pid()), it.cpu_ns())));
        if self.before.is_none() {
            self.left_out.too_many.store(new.len().saturating_sub(room) as u64, Relaxed);
        }
        let faults = Proc::open(parent).ok().flatten().and_then(|it| it.read(Process::stat).ok());
        let faults = faults.map_or(0, |stat| stat.cminflt);
        if let Some((count, faults_before)) = self.before {
            let has_missed_one =
                self.taken > 0 && faults > faults_before && followed.len() >= count;
            let is_new = |it: &&Proc| now - it.started_ns < SECOND + 2 * YOUNGEST;
            let late = new.iter().filter(is_new).count().max(new.len().min(room));
            self.left_out.late.fetch_add((late + usize::from(has_missed_one)) as u64, Relaxed);
        }
        self.before = Some((followed.len() + new.len().min(room), faults));
        new.truncate(room);
        self.taken += new.len();
        let open = |worker: &Proc| ProcessReader::of_process(worker.pid()).ok()?;
        new.iter().filter_map(open).collect()
    }
}
