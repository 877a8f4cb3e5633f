//! Finds out what each thread of the process is doing now, whether or not it is followed.

use super::process::Process;
use super::task::{State, TaskFiles, TaskId};
use crate::stacks::Unwound as Stack;
use crate::units::{BootTime, MILLISECOND, Nanos, SECOND};
use crate::update::{Activity, Wait};
use foldhash::HashMap;
use std::sync::Arc;

const EVERY: Nanos = SECOND;
/// One round of looking stops after this long, and the next goes on from there.
const LONGEST: Nanos = MILLISECOND.times(2);
/// No round follows the last, and no tick is missed while it lasts.
const LONGEST_LAST: Nanos = MILLISECOND.times(300);

pub struct Sight {
    pub tid: u32,
    pub activity: Activity,
    pub stack: Option<Arc<Stack>>,
    pub wait: Option<Wait>,
}

#[derive(Default)]
pub struct Sights {
    next: BootTime,
    /// The thread at which the previous round ran out of time.
    last_tid: u32,
    looks: usize,
    /// For each thread that was seen blocked, its count of time slices then.
    slices: HashMap<u32, u64>,
}

impl Sights {
    /// The threads that may have moved since they were last seen. It is empty until a round is due.
    pub fn take(&mut self, pid: u32, process: &mut Process, is_last: bool) -> Vec<Sight> {
        let now = BootTime::now();
        if now < self.next && !is_last {
            return Vec::new();
        }
        let end = now + if is_last { LONGEST_LAST } else { LONGEST };
        let mut tasks: Vec<TaskId> = crate::proc::task::all_of(pid).collect();
        tasks.sort_unstable();
        self.slices.retain(|&tid, _| tasks.binary_search(&TaskId { pid, tid }).is_ok());
        let done = tasks.partition_point(|task| task.tid <= self.last_tid);
        tasks.rotate_left(done);
        let threads = tasks.len();
        let in_time = tasks.into_iter().take_while(|_| BootTime::now() < end);
        let sights = in_time.filter_map(|task| self.look(task, process)).collect();
        // Rounds follow each other without a pause until every thread has had its turn.
        self.next = if self.looks < threads { now } else { now + EVERY };
        sights
    }

    fn look(&mut self, task: TaskId, process: &mut Process) -> Option<Sight> {
        (self.last_tid, self.looks) = (task.tid, self.looks + 1);
        let slices = crate::proc::task::read(task, "schedstat")
            .and_then(|it| super::task::Schedstat::parse(&it));
        let slices = slices.map(|totals| totals.slices).filter(|&slices| slices > 0);
        if slices.is_some() && self.slices.get(&task.tid) == slices.as_ref() {
            return None;
        }
        let files = TaskFiles::open(task)?;
        let state = files.stat()?.state;
        let activity = match state {
            State::Ready => Activity::Running,
            State::Stopped => Activity::Stopped,
            State::Sleeping | State::Uninterruptible => Activity::Blocked,
        };
        let look =
            (activity == Activity::Blocked).then(|| process.look(task, &files, state)).flatten();
        self.slices.extend(look.as_ref().and(slices).map(|slices| (task.tid, slices)));
        let (stack, wait) =
            look.map(|look| (look.stack, Some(look.diagnosis.wait))).unwrap_or_default();
        Some(Sight { tid: task.tid, activity, stack, wait })
    }
}
