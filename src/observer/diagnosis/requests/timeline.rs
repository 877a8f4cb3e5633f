//! Divides a thread's time among the requests that it serves.
//!
//! A thread that has read a request works on it until it touches another, or goes idle. After that,
//! it works on the request that it replies to next. That holds for pools and for event loops alike.

use super::turns::Turns;
use crate::diagnosis::loops::Loops;
use crate::diagnosis::spans::spans;
use crate::events::{Blocked, Switch, Turn};
use crate::history::{History, Thread};
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::{Activity, Stack, TaskId, WaitKind};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const MOST_IDLE_STACKS: usize = 256;
/// A request that is read within this time after its arrival has found its thread idle.
const AT_ONCE: Nanos = MILLISECOND.times(5);

/// What a thread does with a stretch of its time.
#[derive(Clone, Copy)]
pub enum Use<'a> {
    Serving(&'a Turn),
    /// Work of which it is not known which request it is for.
    Other,
    Idle,
}

impl Use<'_> {
    pub fn is_for(self, turn: &Turn) -> bool {
        matches!(self, Self::Serving(served) if served.connection == turn.connection && served.began == turn.began)
    }
}

/// A thread has read a request, or has replied to it.
#[derive(Clone, Copy)]
pub struct Mark<'a> {
    pub at: BootTime,
    pub turn: &'a Turn,
    pub is_read: bool,
}

/// The marks that served requests have left on each thread, in the order of their times.
pub fn marks<'a>(turns: impl Iterator<Item = &'a Turn>) -> BTreeMap<u32, Vec<Mark<'a>>> {
    let mut all: BTreeMap<u32, Vec<Mark<'a>>> = BTreeMap::new();
    for turn in turns.filter(|turn| turn.is_served()) {
        for (touch, is_read) in [(turn.first, true), (turn.last, false)] {
            if let Some((at, tid)) = touch.and_then(|it| Some((it.at, it.tid?))) {
                all.entry(tid).or_default().push(Mark { at, turn, is_read });
            }
        }
    }
    for marks in all.values_mut() {
        marks.sort_by_key(|mark| mark.at);
    }
    all
}

/// The stacks at which threads wait for work, by process.
#[derive(Default)]
pub struct IdleWaits(BTreeSet<(u32, Stack)>);

impl IdleWaits {
    /// A wait is idle if a request ends it, and the thread goes straight from there to reading that.
    /// Returns the threads that were idle in a blocking `accept` or read.
    pub fn learn(
        &mut self,
        pid: u32,
        turns: &Turns,
        since: BootTime,
        history: &History,
    ) -> BTreeSet<TaskId> {
        let mut pooled = BTreeSet::new();
        for (tid, marks) in marks(turns.around(&(since..BootTime::MAX))) {
            let task = TaskId { pid, tid };
            let Some(thread) = history.threads.get(&task) else { continue };
            let earlier = [BootTime::ZERO].into_iter().chain(marks.iter().map(|mark| mark.at));
            for (before, mark) in earlier.zip(&marks) {
                let is_prompt = mark.at - mark.turn.began < AT_ONCE && !mark.turn.is_polled();
                let is_new = mark.is_read && mark.at >= since && is_prompt;
                let Some(wait) = is_new.then(|| last_wait(thread, &(before..mark.at))).flatten()
                else {
                    continue;
                };
                let has_room = self.0.len() < MOST_IDLE_STACKS;
                self.0.extend(wait.stack.clone().filter(|_| has_room).map(|stack| (pid, stack)));
                let is_plain = wait.wait.kind == WaitKind::Network && wait.site.is_none();
                pooled.extend(is_plain.then_some(task));
            }
        }
        pooled
    }

    /// Whether the thread is idle in this wait, while `turn` is open.
    pub fn contains(&self, task: TaskId, blocked: &Blocked, turn: &Turn, loops: &Loops) -> bool {
        // A wait that the observer has met first may pass for the loop's, and be a request's own.
        let of_loop = loops.timed.get(&task).filter(|it| it.is_confirmed && !turn.is_polled());
        let of_loop = of_loop.and_then(|it| it.site.as_ref());
        of_loop.zip(blocked.site.as_ref()).is_some_and(|(own, site)| own.is_same(site))
            || blocked.stack.clone().is_some_and(|stack| self.0.contains(&(task.pid, stack)))
            || blocked.wait.call.as_ref().is_some_and(|call| call.raw().starts_with("accept"))
    }

    pub fn keep_processes(&mut self, is_kept: impl Fn(u32) -> bool) {
        self.0.retain(|(pid, _)| is_kept(*pid));
    }
}

/// The thread's last wait in `time`, if that is of a kind in which threads wait for work.
fn last_wait<'a>(thread: &'a Thread, time: &Range<BootTime>) -> Option<&'a Blocked> {
    let index = thread.waits.partition_point(|wait| wait.first_seen < time.end).checked_sub(1)?;
    let wait = thread.waits.get(index).filter(|wait| wait.first_seen > time.start)?;
    let mut later = thread.switches.during(&(wait.last_seen + Nanos(1)..time.end)).peekable();
    let is_last = later.peek().is_some() && later.all(|(_, switch)| *switch != Switch::Blocked);
    let kinds = [WaitKind::Poll, WaitKind::Futex, WaitKind::Network, WaitKind::Other];
    Some(&wait.blocked).filter(|_| is_last && kinds.contains(&wait.blocked.wait.kind))
}

/// Consecutive stretches that cover `time`. `marks` are the thread's.
pub fn uses<'a>(
    thread: Option<&Thread>,
    marks: &[Mark<'a>],
    is_idle: impl Fn(&Blocked) -> bool,
    time: &Range<BootTime>,
) -> Vec<(Range<BootTime>, Use<'a>)> {
    let first = marks.partition_point(|mark| mark.at <= time.start);
    let from = first.checked_sub(1).map_or(time.start, |index| marks[index].at);
    let mut idle = thread.map(|it| idle_times(it, is_idle, &(from..time.end))).unwrap_or_default();
    idle.reverse();
    let mut all = Vec::new();
    let (mut start, mut index) = (from, first);
    while start < time.end {
        let (before, after) = (index.checked_sub(1).map(|it| marks[it]), marks.get(index));
        let end = after.map_or(time.end, |mark| mark.at);
        let mut read = before.filter(|mark| mark.is_read).map(|mark| Use::Serving(mark.turn));
        while let Some(wait) = idle.pop_if(|wait| wait.start < end) {
            all.push((start..wait.start, read.take().unwrap_or(Use::Other)));
            start = wait.end.min(end);
            all.push((wait.start..start, Use::Idle));
        }
        let reply = after.filter(|mark| !mark.is_read).map(|mark| Use::Serving(mark.turn));
        all.push((start..end, read.or(reply).unwrap_or(Use::Other)));
        (start, index) = (end, index + 1);
    }
    let clipped =
        all.into_iter().map(|(it, what)| (it.start.max(time.start)..it.end.min(time.end), what));
    clipped.filter(|(stretch, _)| !stretch.is_empty()).collect()
}

fn idle_times(
    thread: &Thread,
    is_idle: impl Fn(&Blocked) -> bool,
    time: &Range<BootTime>,
) -> Vec<Range<BootTime>> {
    let was_idle = |stretch: &Range<BootTime>| {
        let first = thread.waits.partition_point(|wait| wait.last_seen < stretch.start);
        let mut waits =
            thread.waits.range(first..).take_while(|wait| wait.first_seen <= stretch.end);
        waits.any(|wait| is_idle(&wait.blocked))
    };
    let blocked = spans(thread, time).into_iter().filter(|span| span.activity == Activity::Blocked);
    blocked.map(|span| span.time).filter(was_idle).collect()
}
