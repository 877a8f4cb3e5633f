//! Finds the threads that mostly wait for one other thread. In a process without ticks or requests,
//! such as the end of a pipeline, that is all there is to say about why it is slow.

use super::spans::spans;
use super::stack_ids::Purpose;
use super::stalls::Context;
use crate::history::Thread;
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::{Activity, Dependant, Party, Portion, TaskId, WaitKind};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

const WINDOW: Nanos = SECOND.times(2);
const MOST: usize = 4;
/// A wait for a socket, a child or events is more often an idle thread's.
const KINDS: [WaitKind; 5] =
    [WaitKind::Pipe, WaitKind::Futex, WaitKind::Mutex, WaitKind::ReadWriteLock, WaitKind::FileLock];

#[derive(Default)]
pub struct Dependants {
    pub latest: Vec<Dependant>,
    looked_at: BootTime,
}

impl Dependants {
    pub fn look(&mut self, context: &mut Context<'_>) {
        let (history, now) = (context.history, context.covered.end);
        if now - self.looked_at.max(context.covered.start) < WINDOW {
            return;
        }
        let time = now - WINDOW..now;
        let threads = history.living_threads_of(context.settings.pid);
        let mut waited: Vec<_> =
            threads.map(|(task, thread)| (task, thread, until_woken(thread, &time))).collect();
        waited.retain(|(.., waited)| *waited >= WINDOW / 4);
        waited.sort_by_key(|(.., waited)| Reverse(*waited));
        let dependant = |(task, thread, waited): (TaskId, &Thread, Nanos)| {
            let portions = context.observe(task, &time, Purpose::Context)?.portions;
            let mut wait = portions.into_iter().find(|it| it.activity == Activity::Blocked)?;
            (KINDS.contains(&wait.wait.as_ref()?.kind) && !wait.chain.is_empty()).then_some(())?;
            wait.chain = wait.chain.into_iter().map(Party::without_phases).collect();
            // Only some of many equal waits have their stack sent, and those stand for the rest.
            let wait = Portion { duration_ns: wait.duration_ns.max(waited), ..wait };
            Some(Dependant { tid: task.tid, name: thread.name.clone(), wait, during_ns: WINDOW })
        };
        self.latest = waited.into_iter().take(MOST).filter_map(dependant).collect();
        self.looked_at = now;
    }
}

/// The most time that it was blocked until one and the same thread woke it.
fn until_woken(thread: &Thread, time: &Range<BootTime>) -> Nanos {
    let (mut by_waker, mut pending) = (BTreeMap::<TaskId, Nanos>::new(), Nanos::ZERO);
    if thread.switches.during(time).next().is_none() {
        return Nanos::ZERO;
    }
    for span in spans(thread, time).into_iter().filter(|it| it.activity == Activity::Blocked) {
        pending += span.duration();
        if let Some(waker) = thread.waker_at(span.time.end) {
            *by_waker.entry(waker).or_default() += std::mem::take(&mut pending);
        }
    }
    by_waker.into_values().max().unwrap_or_default()
}
