//! Finds threads that wait for each other in a cycle.

use super::task::{State, Syscall, TaskId};
use super::wait::{Blocker, Waits};
use foldhash::HashMap;

const LONGEST_CYCLE: usize = 16;

/// A wait without a timeout: for whom, and the thread's totals, which stand still while it lasts.
#[derive(Clone, PartialEq)]
struct Edge {
    to: TaskId,
    totals: Option<String>,
}

/// The cycles that threads of this process are in. Each thread waits for the next.
pub fn cycles(pid: u32) -> Vec<Vec<TaskId>> {
    let mut waits: HashMap<u32, Waits> = HashMap::default();
    let mut edge = |task: TaskId| {
        let call = Syscall::parse(&crate::proc::task::read(task, "syscall")?)
            .filter(Waits::is_for_a_lock)?;
        let diagnosis = waits.entry(task.pid).or_insert_with(|| Waits::new(task.pid)).diagnose(
            task,
            &call,
            State::Sleeping,
        );
        match diagnosis.blocker {
            Some(Blocker::Thread(_, to)) if !diagnosis.has_timeout => {
                Some(Edge { to, totals: crate::proc::task::read(task, "schedstat") })
            }
            _ => None,
        }
    };
    let mut cycles: Vec<Vec<TaskId>> = Vec::new();
    for first in crate::proc::task::all_of(pid) {
        let mut path: Vec<(TaskId, Edge)> = Vec::new();
        let mut task = first;
        while path.len() < LONGEST_CYCLE
            && !cycles.iter().flatten().any(|known| *known == task)
            && let Some(next) = edge(task)
        {
            path.push((std::mem::replace(&mut task, next.to), next));
            if task == first {
                // Waits that were seen one after the other need not have existed at the same time.
                if path.iter().all(|(task, seen)| edge(*task).as_ref() == Some(seen)) {
                    cycles.push(path.iter().map(|(task, _)| *task).collect());
                }
                break;
            }
        }
    }
    cycles
}
