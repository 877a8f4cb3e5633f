//! Has the programs time the passes of loops, and tells those passes as traps would.

use super::kernel::Kernel;
use super::records::{BEGAN_UNSEEN, Loop, Pass};
use crate::events::{Site, ThreadEvent, Timing, TrapEvent, Wishes};
use crate::providers::outlet::Outlet;
use crate::providers::wait_sites::number_of;
use bytemuck::Zeroable;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::{Inference, TaskId};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// The programs tell the end of every pass that is this long.
const LONG_PASS: Nanos = MILLISECOND;
/// Short passes that follow each other for this long without a sleep could be taken for a stall.
const LONG_AWAKE: Nanos = MILLISECOND.times(3);
/// The passes of a server are told apart by its requests, so a long one is less suspect.
const LONG_WITH_REQUESTS: Nanos = MILLISECOND.times(12);
/// How long system calls are traced after such passes, and after a long pass that may turn out to be a stall.
const TRACE_BUSY_LOOP_FOR: Nanos = SECOND.times(10);
const TRACE_LONG_PASS_FOR: Nanos = SECOND.times(2);

struct Timed {
    site: Arc<Site>,
    takes_turns: bool,
    /// The latest start or end of a pass that has been told.
    told_until: BootTime,
    /// The start of the open pass, as the programs had it just before their records were read.
    began: Option<BootTime>,
    /// The running mean of its passes.
    usual: Nanos,
    /// When the thread left its CPU, unless it has been seen to run since.
    left_cpu_at: Option<BootTime>,
    /// The time without a CPU in the open pass, before that.
    off_cpu: Nanos,
    /// Whether it has had a CPU since `began` was looked up.
    has_run: bool,
    /// Whether the open pass has read a request.
    has_requests: bool,
}

#[derive(Default)]
pub struct Loops {
    timed: BTreeMap<TaskId, Timed>,
    calls_traced_from: Option<Range<BootTime>>,
    /// The sleeps among this round's records that began while the tracing of system calls was starting.
    early_sleeps: Vec<(TaskId, BootTime)>,
    needs_calls_for: Option<Nanos>,
}

impl Timed {
    fn tell(&mut self, task: TaskId, at: BootTime, event: TrapEvent, out: &mut Outlet) {
        self.told_until = self.told_until.max(at);
        out.tell(task, at, ThreadEvent::Trap(event));
    }

    fn tell_unseen(&mut self, task: TaskId, time: Range<BootTime>, out: &mut Outlet) {
        self.tell(task, time.start, TrapEvent::Disarmed, out);
        self.tell(task, time.end, TrapEvent::Armed(Inference::Tracepoints), out);
    }
}

impl Loops {
    /// To be called before the records are read, so that a pass that ends meanwhile is among them.
    pub fn find_open_passes(&mut self, kernel: &Kernel) {
        self.calls_traced_from = kernel.calls_traced_from();
        // A thread that was asleep between two passes is looked up in the next round, if it has woken.
        for (task, timed) in
            self.timed.iter_mut().filter(|(_, it)| it.has_run || it.began.is_some())
        {
            let Loop { began, requests, off_cpu, .. } =
                kernel.loops.get(&task.tid, 0).unwrap_or(Loop::zeroed());
            (timed.has_requests, timed.off_cpu) = (requests > 0, Nanos(off_cpu));
            timed.has_run = timed.left_cpu_at.is_none();
            timed.began = match began {
                0 => None,
                BEGAN_UNSEEN => Some(timed.told_until),
                began => Some(BootTime(began)),
            };
        }
    }

    /// To be called with the sleeps of a round before its passes are added.
    pub fn look_ahead(&mut self, sleeps: impl Iterator<Item = (TaskId, BootTime)>) {
        let until = self.calls_traced_from.as_ref().map(|starting| starting.end + 5 * LONG_AWAKE);
        self.early_sleeps = sleeps.filter(|(_, at)| Some(*at) < until).collect();
    }

    pub fn note_state(&mut self, task: TaskId, left_cpu_at: Option<BootTime>) {
        if let Some(timed) = self.timed.get_mut(&task) {
            (timed.left_cpu_at, timed.has_run) = (left_cpu_at, true);
        }
    }

    pub fn add_pass(&mut self, task: TaskId, end: BootTime, pass: Pass, out: &mut Outlet) {
        let Some(timed) = self.timed.get_mut(&task).filter(|it| end > it.told_until) else {
            return;
        };
        let is_seen = pass.began != BEGAN_UNSEEN;
        let began = if is_seen { BootTime(pass.began) } else { timed.told_until };
        // A pass that ends as soon as system calls are traced was many, which nothing had told apart.
        let (is_doubtful, traced_from) = (pass.is_doubtful != 0, self.calls_traced_from.as_ref());
        let soon = if is_doubtful || !is_seen {
            4 * LONG_AWAKE
        } else {
            (4 * timed.usual).min(LONG_AWAKE)
        };
        // That start can take longer than a whole stall. A pass that a sleep follows was not cut short by it.
        let ends_in_sleep = || {
            self.early_sleeps
                .iter()
                .any(|it| it.0 == task && (end..end + LONG_PASS).contains(&it.1))
        };
        let is_merged = end - began >= LONG_AWAKE
            && traced_from
                .filter(|starting| end >= starting.start && !ends_in_sleep())
                .map_or(is_doubtful, |starting| began < starting.end && end < starting.end + soon);
        if is_merged || Nanos(pass.awake_for) >= LONG_AWAKE && end - began < LONG_AWAKE {
            self.needs_calls_for = Some(TRACE_BUSY_LOOP_FOR);
        }
        if is_merged {
            return timed.tell_unseen(task, began..end, out);
        }
        timed.usual = timed.usual * 7 / 8 + (end - began) / 8;
        if pass.skipped > 0 {
            timed.tell(task, began, TrapEvent::Skipped(pass.skipped), out);
        }
        if is_seen {
            timed.tell(task, began, TrapEvent::PassBegan, out);
        }
        timed.tell(task, end, TrapEvent::PassEnded, out);
    }

    /// Records have been lost during this time.
    pub fn add_loss(&mut self, time: &Range<BootTime>, out: &mut Outlet) {
        for (task, timed) in &mut self.timed {
            timed.has_run = true;
            timed.tell_unseen(*task, time.clone(), out);
        }
    }

    /// `now` is a time from before `find_open_passes`.
    pub fn tell_open_passes(&mut self, now: BootTime, out: &mut Outlet) {
        for (task, timed) in &mut self.timed {
            let is_open =
                |began: &BootTime| *began >= timed.told_until && now - *began >= LONG_PASS;
            let Some(began) = timed.began.filter(is_open) else { continue };
            let suspect = if timed.has_requests { LONG_WITH_REQUESTS } else { LONG_AWAKE };
            let ran = timed.left_cpu_at.unwrap_or(now) - began - timed.off_cpu;
            if ran >= suspect.max(timed.usual * 2) {
                self.needs_calls_for.get_or_insert(TRACE_LONG_PASS_FOR);
            }
            if began > timed.told_until {
                timed.tell(*task, began, TrapEvent::PassBegan, out);
            }
        }
    }

    /// Takes the wishes for the passes of loops out of the list.
    pub fn obey(&mut self, wishes: &mut Wishes, kernel: &mut Kernel, out: &mut Outlet) {
        let mut before = std::mem::take(&mut self.timed);
        for (task, wish) in &mut wishes.threads {
            let Some(Timing::Passes(site)) = &wish.timing else { continue };
            let is_same = |it: &Timed| it.site == *site && it.takes_turns == wish.takes_turns;
            let known = before.remove(task).filter(is_same);
            // Traps that have seen the start of a stall have to see its end too.
            let is_calm = !wish.is_urgent || kernel.loops.get(&task.tid, 0).is_ok();
            let start = || start(*task, site, wish.takes_turns, kernel, out);
            if let Some(timed) = known.or_else(|| is_calm.then(start)?) {
                self.timed.insert(*task, timed);
                wish.timing = None;
            }
        }
        for task in before.keys() {
            let _ = kernel.loops.remove(&task.tid);
        }
        if let Some(length) = self.needs_calls_for.take() {
            kernel.trace_calls(length);
        }
    }
}

fn start(
    task: TaskId,
    site: &Arc<Site>,
    takes_turns: bool,
    kernel: &mut Kernel,
    out: &mut Outlet,
) -> Option<Timed> {
    let (now, site) = (BootTime::now(), site.clone());
    let new = Loop {
        depth: site.depth,
        return_address: site.return_address.unwrap_or(0),
        call: number_of(site.call.raw())? as i32,
        queue: site.queue.map_or(-1, |queue| queue as i32),
        takes_turns: takes_turns.into(),
        began: BEGAN_UNSEEN,
        woke_at: now.0,
        ..Loop::zeroed()
    };
    kernel.time_loop(task.tid, new).then_some(())?;
    out.tell(task, now, ThreadEvent::Trap(TrapEvent::Armed(Inference::Tracepoints)));
    Some(Timed {
        site,
        takes_turns,
        told_until: now,
        began: None,
        usual: Nanos::ZERO,
        // Otherwise a loop that never wakes would have the system calls of the whole machine traced.
        left_cpu_at: Some(now),
        off_cpu: Nanos::ZERO,
        has_run: true,
        has_requests: false,
    })
}
