//! The workers of a server without a probe: its children that run the same executable.

use super::interface::Source;
use super::pending_update::PendingUpdate;
use super::reader::ProcessReader;
use super::segment_file::identity;
use crate::proc::{Proc, task};
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
}

/// How many workers are not followed. Relaxed is enough, since the count guards no other memory.
#[derive(Clone, Default)]
struct LeftOut(Arc<AtomicUsize>);

impl Source for LeftOut {
    fn read(&mut self, out: &mut PendingUpdate) {
        if self.0.load(Relaxed) > 0 {
            out.note(&format!(
                "Some workers are not followed: the limit is {MOST_AT_ONCE} at once, the busiest \
                 first, and {MOST_IN_ALL} in all. Attach to another by its pid."
            ));
        }
    }
}

impl Workers {
    pub fn of(parent: &mut ProcessReader) -> Self {
        let left_out = LeftOut::default();
        parent.add_source(|_| left_out.clone());
        let parent = (!parent.has_probe()).then(|| parent.pid());
        Self { parent, taken: 0, next_look: BootTime::ZERO, left_out }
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
        new.sort_by_cached_key(|it| Reverse(it.cpu_ns()));
        let room = (MOST_AT_ONCE + 1).saturating_sub(followed.len()).min(MOST_IN_ALL - self.taken);
        self.left_out.0.store(new.len().saturating_sub(room), Relaxed);
        new.truncate(room);
        self.taken += new.len();
        let open = |worker: &Proc| {
            let mut reader = ProcessReader::of_process(worker.pid()).ok()??;
            reader.add_source(|_| self.left_out.clone());
            Some(reader)
        };
        new.iter().filter_map(open).collect()
    }
}

pub fn workers_of(parent: u32) -> Vec<u32> {
    let executable =
        |pid| std::fs::metadata(format!("/proc/{pid}/exe")).ok().map(|it| identity(&it));
    let Some(own) = executable(parent) else { return Vec::new() };
    task::children(parent).into_iter().filter(|child| executable(*child) == Some(own)).collect()
}
