//! Looks for the loops of threads that are too busy ever to be seen asleep.

use super::finder::Loops;
use crate::events::{State, Timing, Wishes};
use crate::history::History;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::TaskId;
use std::collections::BTreeMap;

const MOST_AT_ONCE: usize = 2;
const TURN: Nanos = MILLISECOND.times(100);
/// A breakpoint makes each context switch dearer, so after the first turns only one in this many is used.
const TURNS_PER_SCOUTING: u64 = 30;
const EAGER_FOR: Nanos = SECOND;

#[derive(Default)]
pub struct Scouts {
    /// The threads without a loop that were ready to run at each survey since this time.
    pub busy: BTreeMap<TaskId, BootTime>,
    /// Whether the system has allowed a scout, so that finding no loop means something.
    pub have_been_out: bool,
    surveyed_at: BootTime,
}

impl Scouts {
    pub fn wish(
        &mut self,
        loops: &Loops,
        history: &History,
        pid: u32,
        now: BootTime,
        wishes: &mut Wishes,
    ) {
        if let Some(survey) = history.survey.filter(|survey| survey.began > self.surveyed_at) {
            let ready = history.living_threads_of(pid).filter(|(_, thread)| {
                thread.stat.is_some_and(|stat| stat.state == State::Ready)
                    && thread.own_tid.is_some_and(|tid| !loops.probed.contains(&tid))
            });
            let since = |task| self.busy.get(&task).copied().unwrap_or(survey.began);
            self.busy = ready.map(|(task, _)| (task, since(task))).collect();
            self.surveyed_at = survey.began;
        }
        let turn = now.0 / TURN.0;
        let is_due = |(task, since): &(&TaskId, &BootTime)| {
            let is_new = now - **since < EAGER_FOR;
            **since < self.surveyed_at
                && !loops.timed.contains_key(task)
                && (is_new || turn.is_multiple_of(TURNS_PER_SCOUTING))
        };
        let due: Vec<TaskId> = self.busy.iter().filter(is_due).map(|(task, _)| *task).collect();
        let first = (turn + turn / TURNS_PER_SCOUTING) as usize * MOST_AT_ONCE % due.len().max(1);
        for task in due.iter().cycle().skip(first).take(MOST_AT_ONCE.min(due.len())) {
            wishes.threads.entry(*task).or_default().timing = Some(Timing::Scout);
        }
    }
}
