//! Finds threads that have been in one wait for long, and those that wait for each other in a cycle.

use crate::events::Blocker;
use crate::history::{History, SeenWait};
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::{Stack, TaskId, WaitKind};
use std::collections::BTreeMap;

pub const SHORTEST_STANDSTILL: Nanos = SECOND;
const MOST_STANDSTILLS: usize = 64;
const LONGEST_CYCLE: usize = 16;

/// Threads in long waits with the same stack. `task` has waited longest.
pub struct LongWait<'a> {
    pub task: TaskId,
    pub wait: &'a SeenWait,
    pub since: BootTime,
    pub threads: u32,
}

/// Those with a holder come first.
pub fn long_waits(history: &History, pid: u32) -> Vec<LongWait<'_>> {
    let mut by_place: BTreeMap<(Option<&Stack>, u8), LongWait<'_>> = BTreeMap::new();
    for (task, thread) in history.living_threads_of(pid) {
        let Some(wait) = thread.present_wait().filter(|it| it.blocked.wait.kind != WaitKind::Sleep)
        else {
            continue;
        };
        let since = wait.blocked.since.unwrap_or(wait.first_seen);
        if wait.last_seen - since >= SHORTEST_STANDSTILL {
            let place = (wait.blocked.stack.as_ref(), wait.blocked.wait.kind as u8);
            let known = by_place.entry(place).or_insert(LongWait { task, wait, since, threads: 0 });
            known.threads += 1;
            if since < known.since {
                *known = LongWait { task, wait, since, threads: known.threads };
            }
        }
    }
    let mut all: Vec<LongWait<'_>> = by_place.into_values().collect();
    all.sort_by_key(|it| (!it.wait.blocked.has_holder(), it.task));
    all.truncate(MOST_STANDSTILLS);
    all
}

/// The cycles that threads of this process are in. Each thread waits for the next.
pub fn deadlocks(history: &History, pid: u32) -> Vec<Vec<(TaskId, &SeenWait)>> {
    let edge = |task: TaskId| {
        let wait =
            history.threads.get(&task)?.present_wait().filter(|it| !it.blocked.has_timeout)?;
        let Some(Blocker::Thread(_, next)) = wait.blocked.blocker else { return None };
        Some((wait, next))
    };
    let mut cycles: Vec<Vec<(TaskId, &SeenWait)>> = Vec::new();
    for (first, _) in history.living_threads_of(pid) {
        let (mut path, mut task) = (Vec::new(), first);
        while path.len() < LONGEST_CYCLE
            && !cycles.iter().flatten().any(|(known, _)| *known == task)
            && let Some((wait, next)) = edge(task)
        {
            path.push((std::mem::replace(&mut task, next), wait));
            // Waits that were seen one after the other need not have existed at the same time.
            let began = || path.iter().map(|(_, wait)| wait.first_seen).max();
            if task == first && began() < path.iter().map(|(_, wait)| wait.last_seen).min() {
                cycles.push(path);
                break;
            }
        }
    }
    cycles
}
