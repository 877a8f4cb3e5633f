//! Finds who is behind a wait, from the wakeups that the kernel has seen.
//!
//! The last waker need not be the cause. It may have been waiting for the same lock for most of the time.

use super::spans::spans;
use super::time_by_stack::{WaitGroup, blocked};
use crate::events::Blocked;
use crate::history::History;
use profmon_units::{BootTime, Nanos};
use profmon_update::{Convoy, TaskId, WaitKind};
use std::collections::BTreeMap;
use std::ops::Range;

const MOST_HOLDS: usize = 256;
const FEWEST_IN_CONVOY: usize = 3;
/// Locks that park each thread on a futex of its own are known by this many of the innermost frames.
const FRAMES_OF_LOCK: usize = 3;

/// A part of a wait, and the thread that was to end it.
#[derive(Clone)]
pub struct Hold {
    pub task: TaskId,
    pub time: Range<BootTime>,
}

impl Hold {
    fn duration(&self) -> Nanos {
        self.time.end - self.time.start
    }
}

/// The thread that kept `waiter` in these waits for longest. In a convoy it is a typical one.
pub fn culprit(
    history: &History,
    waiter: TaskId,
    waits: &WaitGroup<'_>,
) -> Option<(Hold, Option<Convoy>)> {
    let wait = &waits.wait?.blocked;
    // Whoever cuts a sleep short, or happens to finish the disk's work, has not caused the wait.
    if [WaitKind::Sleep, WaitKind::Disk, WaitKind::MajorFault].contains(&wait.wait.kind) {
        return None;
    }
    let (mut direct, mut since) = (Vec::new(), None);
    for time in &waits.times {
        // A wait that times out and starts again, as that for Python's lock, is for the next waker too.
        let start = *since.get_or_insert(time.start);
        if let Some(task) = history.threads[&waiter].waker_at(time.end) {
            direct.push(Hold { task, time: start..time.end });
            since = None;
        }
    }
    if direct.iter().map(Hold::duration).sum::<Nanos>() < waits.duration / 2 {
        return None;
    }
    let is_same = |other: &Blocked| match wait.futex {
        Some(_) => other.futex == wait.futex,
        None => wait.wait.kind == WaitKind::FileLock && other.wait == wait.wait,
    };
    let innermost = |it: &Blocked| {
        Some(
            it.stack
                .as_ref()
                .filter(|_| it.futex.is_some())?
                .addresses
                .get(..FRAMES_OF_LOCK)?
                .to_vec(),
        )
    };
    let may_be_same = |other: &Blocked| {
        is_same(other) || innermost(wait).is_some_and(|own| Some(own) == innermost(other))
    };
    convoy(with_earlier_holds(history, waiter, &direct, may_be_same))
        .or_else(|| Some((longest(&with_earlier_holds(history, waiter, &direct, is_same))?, None)))
}

/// Splits each hold where its thread got the lock, and gives the time before that to whoever passed it on.
fn with_earlier_holds(
    history: &History,
    waiter: TaskId,
    direct: &[Hold],
    is_same_lock: impl Fn(&Blocked) -> bool,
) -> Vec<Hold> {
    let earlier = |hold: &Hold| {
        let thread = history.threads.get(&hold.task)?;
        let groups = blocked(thread, &spans(thread, &hold.time));
        let on_lock =
            groups.iter().filter(|it| it.wait.is_some_and(|it| is_same_lock(&it.blocked)));
        let got_it = on_lock.flat_map(|it| &it.times).map(|it| it.end).max()?;
        let task = thread.waker_at(got_it).filter(|it| *it != waiter && got_it < hold.time.end)?;
        Some(Hold { task, time: hold.time.start..got_it })
    };
    let mut holds = Vec::new();
    for mut hold in direct.iter().cloned() {
        while let Some(before) = (holds.len() < MOST_HOLDS).then(|| earlier(&hold)).flatten() {
            holds.push(Hold { task: hold.task, time: before.time.end..hold.time.end });
            hold = before;
        }
        holds.push(hold);
    }
    holds
}

fn totals(holds: &[Hold]) -> BTreeMap<TaskId, Nanos> {
    let mut totals = BTreeMap::<TaskId, Nanos>::new();
    for hold in holds {
        *totals.entry(hold.task).or_default() += hold.duration();
    }
    totals
}

fn convoy(mut holds: Vec<Hold>) -> Option<(Hold, Option<Convoy>)> {
    let totals = totals(&holds);
    let (whole, most) = (totals.values().copied().sum::<Nanos>(), *totals.values().max()?);
    (totals.len() >= FEWEST_IN_CONVOY && most <= whole / 2).then_some(())?;
    // Half of the wait was in holds at least this long, so a few brief ones do not count.
    holds.sort_by_key(Hold::duration);
    let mut shorter = Nanos::ZERO;
    let typical = holds.into_iter().find(|hold| {
        shorter += hold.duration();
        shorter >= whole / 2
    })?;
    let convoy = Convoy { threads: totals.len() as u32, each_ns: typical.duration() };
    Some((typical, Some(convoy)))
}

/// From the first to the last hold of the thread that has the most time.
fn longest(holds: &[Hold]) -> Option<Hold> {
    let (task, _) = totals(holds).into_iter().max_by_key(|(_, total)| *total)?;
    let times = holds.iter().filter(|hold| hold.task == task).map(|hold| &hold.time);
    let time = times.clone().map(|it| it.start).min()?..times.map(|it| it.end).max()?;
    Some(Hold { task, time })
}
