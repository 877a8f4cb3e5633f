//! Decides which wait of each thread is its loop, and when a thread has left that loop.

use super::event_loop::EventLoop;
use crate::diagnosis::settings::Settings;
use crate::events::{
    Blocked, Blocker, Class, Depth, Pulse, SampleKind, Site, ThreadEvent, Timing, TrapEvent, Wishes,
};
use crate::history::History;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::{EvidenceKind, Inference, Role, Stack, TaskId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Each loop takes descriptors and ring buffers, unless programs in the kernel time it.
const MOST_LOOPS: usize = 128;
const MOST_LOOPS_WITH_BPF: usize = 4096;
/// A wait that comes back this often during one endless pass is the real loop.
const WAITS_TO_TAKE_OVER: u32 = 16;
const ENDLESS: Nanos = SECOND.times(2);
const MOST_PARKING_PLACES: usize = 256;

#[derive(Default)]
pub struct Loops {
    pub timed: BTreeMap<TaskId, EventLoop>,
    /// Loops that are over. Their last passes have not been published yet.
    pub ended: Vec<(TaskId, EventLoop)>,
    /// Whether a loop has been seen to end. What its thread does afterwards is no hang.
    pub has_seen_an_end: bool,
    /// Threads with a lane of the probe, by the ids that their process knows.
    pub probed: BTreeSet<u32>,
    /// The stacks at which the threads of a pool wait for work.
    parking_places: BTreeSet<Stack>,
    /// The threads of pools. They may poll or sleep while they work, and that is no loop.
    pooled: BTreeSet<TaskId>,
}

impl Loops {
    /// `history` does not have the event yet.
    pub fn add(
        &mut self,
        task: TaskId,
        at: BootTime,
        event: &ThreadEvent,
        history: &History,
        settings: &Settings,
    ) {
        match event {
            ThreadEvent::Ended => {
                self.pooled.remove(&task);
                self.retire(task);
            }
            ThreadEvent::Named(..)
                if settings.options.function.is_some() && self.timed.len() < MOST_LOOPS =>
            {
                self.timed.entry(task).or_insert_with(|| EventLoop::new(None, at));
            }
            ThreadEvent::Trap(TrapEvent::Scouted(site)) => self.consider(task, at, site, history),
            ThreadEvent::Trap(TrapEvent::QueueClosed) => self.retire(task),
            ThreadEvent::Trap(trap) => {
                self.timed.get_mut(&task).into_iter().for_each(|it| it.add(at, trap))
            }
            _ if settings.options.function.is_some() => {}
            // PostgreSQL waits for its locks in `epoll_wait`, and that is no loop.
            ThreadEvent::Blocked(blocked)
                if blocked.site.is_some()
                    && matches!(blocked.blocker, Some(Blocker::Thread(Role::Holder, _))) =>
            {
                let is_mistaken = self.timed.get(&task).is_some_and(|it| it.is_own(blocked));
                self.ended.extend(is_mistaken.then(|| self.timed.remove_entry(&task)).flatten());
            }
            ThreadEvent::Blocked(blocked) => {
                self.retire_if_left(task, at, blocked.stack.as_ref());
                self.retire_if_pooled(task, blocked, history);
                blocked.site.iter().for_each(|site| self.consider(task, at, site, history));
            }
            ThreadEvent::Sampled(sample)
                if matches!(sample.kind, SampleKind::Clock | SampleKind::Busy) =>
            {
                self.retire_if_left(task, at, Some(&sample.stack));
            }
            _ => {}
        }
    }

    fn retire(&mut self, task: TaskId) {
        let ended = self.timed.remove(&task).filter(|it| it.is_confirmed && it.inference.is_some());
        self.has_seen_an_end |= ended.is_some();
        self.ended.extend(ended.map(|it| (task, it)));
    }

    /// The thread waits for its requests in a plain blocking call, so its sleeps and polls are a handler's.
    pub fn add_to_pool(&mut self, task: TaskId) {
        let site = self.timed.get(&task).and_then(|timed| timed.site.as_ref());
        if site.is_some_and(|site| site.class < Class::Queue) {
            self.retire(task);
        }
        self.pooled.insert(task);
    }

    fn retire_if_left(&mut self, task: TaskId, at: BootTime, stack: Option<&Stack>) {
        let timed = self.timed.get(&task).filter(|it| it.found_at < at);
        if timed.zip(stack).is_some_and(|(timed, stack)| timed.is_left_by(stack)) {
            self.retire(task);
        }
    }

    /// A thread that waits where the idle threads of a pool wait is idle too.
    fn retire_if_pooled(&mut self, task: TaskId, blocked: &Blocked, history: &History) {
        let is_unowned = blocked.blocker == Some(Blocker::AnyThread) && task.tid != task.pid;
        let timed = self.timed.get(&task);
        let is_queue =
            timed.and_then(|it| it.site.as_ref()).is_some_and(|it| it.class == Class::Queue);
        let Some(stack) = blocked.stack.as_ref().filter(|_| is_unowned && !is_queue) else {
            return;
        };
        let waits_here = |(other, thread): &(TaskId, &crate::history::Thread)| {
            *other != task
                && thread.present_wait().is_some_and(|it| it.blocked.stack == blocked.stack)
        };
        let mut siblings =
            history.living_threads_of(task.pid).filter(waits_here).map(|(other, _)| other);
        let is_known = self.parking_places.contains(stack);
        if !is_known && timed.is_some_and(|it| it.is_confirmed) {
            let Some(sibling) = siblings.next() else { return };
            self.pooled.insert(sibling);
            self.retire(sibling);
        }
        if !is_known && self.parking_places.len() < MOST_PARKING_PLACES {
            self.parking_places.insert(stack.clone());
        }
        if self.timed.contains_key(&task) {
            self.pooled.insert(task);
            self.retire(task);
        }
    }

    /// The thread has been seen in a wait that could be a loop's.
    fn consider(&mut self, task: TaskId, at: BootTime, site: &Arc<Site>, history: &History) {
        let own_tid = history.threads.get(&task).and_then(|thread| thread.own_tid);
        // An author who has marked ticks would have marked a loop that only sleeps, if it mattered.
        let weakest = match (self.pooled.contains(&task), self.probed.is_empty()) {
            (true, _) => Class::Queue,
            (false, false) => Class::Poll,
            (false, true) => Class::Sleep,
        };
        if site.class < weakest || own_tid.is_none_or(|tid| self.probed.contains(&tid)) {
            return;
        }
        if let Some(timed) = self.timed.get_mut(&task)
            && timed.site.as_ref().is_some_and(|own| own.is_same(site))
        {
            // A scout sees no frames of a script, so only a later look at the wait shows that one's loop.
            return timed.frame = timed.frame.take().or_else(|| site.loop_frame.clone());
        }
        let takes_over = self.timed.get_mut(&task).map(|timed| takes_over(site, timed, at));
        let unconfirmed = || self.timed.values().filter(|it| !it.is_confirmed).count();
        let most = if history.has(EvidenceKind::Bpf) { MOST_LOOPS_WITH_BPF } else { MOST_LOOPS };
        // Many threads sleep or poll without being loops, so those get only a part of the room.
        let has_room =
            || self.timed.len() < most && (site.class == Class::Queue || unconfirmed() < most / 4);
        if !takes_over.unwrap_or_else(has_room) {
            return;
        }
        self.retire(task);
        self.timed.insert(task, EventLoop::new(Some(site.clone()), at));
        let shares_queue = |it: &&mut EventLoop| {
            site.queue.is_some() && it.site.as_ref().is_some_and(|own| own.queue == site.queue)
        };
        let sharers: Vec<_> = self.timed.values_mut().filter(shares_queue).collect();
        let takes_turns = sharers.len() > 1;
        for sharer in sharers {
            sharer.takes_turns |= takes_turns;
        }
    }

    /// Returns whether a pass has turned out to be open.
    pub fn advance(&mut self, history: &History, now: BootTime) -> bool {
        let mut has_opened = false;
        self.timed.retain(|task, timed| {
            let Some(thread) = history.threads.get(task) else { return false };
            let was_open = timed.open.is_some();
            timed.advance(thread, now);
            has_opened |= !was_open && timed.open.is_some();
            timed.site.is_none() || thread.own_tid.is_none_or(|tid| !self.probed.contains(&tid))
        });
        has_opened
    }

    /// As the probe's lanes give them, so that an overdue pass gets attention.
    pub fn pulses(&self, budget: Option<Nanos>, now: BootTime) -> Vec<Pulse> {
        let pulse = |(task, timed): (&TaskId, &EventLoop)| Pulse {
            task: *task,
            lane: u64::MAX,
            ticks: timed.measured.timed.0,
            total: timed.measured.timed.1,
            open_for: timed.open.map(|start| now - start),
            budget,
            period: None,
        };
        self.timed.iter().filter(|(_, timed)| timed.is_confirmed).map(pulse).collect()
    }

    /// Whether there are loops, and each has lately been too fast for all its passes to be timed.
    pub fn are_all_fast(&self, now: BootTime) -> bool {
        !self.timed.is_empty()
            && self.timed.values().all(|it| now - it.disarmed_at < 20 * MILLISECOND)
    }

    pub fn wish(&mut self, now: BootTime, wishes: &mut Wishes) {
        for (task, timed) in &mut self.timed {
            let own = wishes.threads.entry(*task).or_default();
            own.timing = Some(timed.site.clone().map_or(Timing::Calls, Timing::Passes));
            let is_overdue = own.is_urgent && timed.open.is_some();
            own.queue = timed.site.as_ref().filter(|_| is_overdue).and_then(|site| site.queue);
            own.takes_turns = timed.takes_turns;
            own.reads_progress = timed.is_polled();
            own.read = own.read.max(timed.needs_reading(now).then_some(Depth::Wait));
            // A reading without the wait would make a polled loop look as if it had left its own.
            own.read = own
                .read
                .map(|depth| depth.max(if own.reads_progress { Depth::Wait } else { depth }));
            timed.inference.get_or_insert(Inference::Polling);
        }
    }
}

/// Whether `site` is the thread's real loop, and not a wait inside a pass of `timed`.
fn takes_over(site: &Arc<Site>, timed: &mut EventLoop, at: BootTime) -> bool {
    let Some(own) = timed.site.clone() else { return false };
    let times = timed.rival.take().filter(|it| it.0.is_same(site)).map_or(1, |it| it.1 + 1);
    timed.rival = Some((site.clone(), times));
    // Handlers are deeper in the stack than their loop.
    let outranks = (site.class, site.depth) > (own.class, own.depth);
    if !timed.is_confirmed {
        return outranks || times >= WAITS_TO_TAKE_OVER && site.class >= own.class;
    }
    let is_endless = timed.open.is_some_and(|start| at - start > ENDLESS);
    // A thread that was first seen in a handler's wait comes out of it to its real loop.
    let is_unproven = timed.measured.timed.0 == 0 && site.class == own.class;
    let may_have_left = site.depth >= own.depth;
    outranks
        && site.class >= own.class
        && (is_unproven
            || is_endless && site.class > own.class
            || site.depth > own.depth && own.class < Class::Queue)
        || is_endless && may_have_left && times >= WAITS_TO_TAKE_OVER
}
