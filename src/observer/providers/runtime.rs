//! The provider that asks the target's runtime about itself. It needs the right to read the target's memory.

use super::interface::Provider;
use super::outlet::Outlet;
use crate::events::{Event, Fiber, FiberState, RuntimeEvent, Serving, ThreadEvent, Wishes};
use foldhash::HashMap;
use profmon_stacks::{Collection, RuntimeState, Task, TaskCount, TaskState};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND, read_clock};
use profmon_update::label::Label;
use profmon_update::{Pause, TaskId};
use rustix::time::ClockId::ThreadCPUTime;

/// How many threads have their names looked up in one round.
const NAMES_PER_ROUND: usize = 16;
/// A runtime may remember only its latest pause of each kind.
const PAUSES_EVERY: Nanos = MILLISECOND.times(10);
const HEAP_EVERY: Nanos = MILLISECOND.times(100);
/// A round spends at most this long on counting tasks, and the next round goes on from there.
const LONGEST_TURN: Nanos = MILLISECOND.times(2);
const PAUSE_PER_WORK: u64 = 100;
/// The tasks of slow requests are looked at this often, as long as that takes a small part of the time.
const LOOK_EVERY: Nanos = MILLISECOND.times(10);
const PAUSE_PER_LOOK: u64 = 10;

#[derive(Default)]
pub struct Runtime {
    /// The target's living threads.
    threads: HashMap<TaskId, Thread>,
    /// When each of these is read next.
    next_pauses: BootTime,
    next_heap: BootTime,
    next_count: BootTime,
    next_look: BootTime,
    /// The CPU time that the present count has taken so far.
    counted_for: Nanos,
    /// The processes that were last told to have tasks.
    with_fibers: Vec<u32>,
}

struct Thread {
    own_tid: u32,
    name: Option<Label>,
    /// When its name is looked up next, and how often that has been done.
    next_look: (BootTime, u64),
}

impl Provider for Runtime {
    /// A pause has to be known by the time that a delay is explained.
    fn collect(&mut self, out: &mut Outlet) {
        let now = BootTime::now();
        let runtime = out.unwinder(out.pid).runtime_state().filter(|_| now >= self.next_pauses);
        let Some(collections) = runtime.map(RuntimeState::collections) else { return };
        self.next_pauses = now + PAUSES_EVERY;
        for Collection { time, kind, cause, missed_before } in collections {
            let missed = RuntimeEvent::PausesMissed(missed_before, time.end - time.start);
            out.events.extend((missed_before > 0).then_some(Event::Runtime(missed)));
            let pause = Pause { kind: kind.into(), cause: cause.as_deref().map(Label::from) };
            out.events.push(Event::Runtime(RuntimeEvent::Paused(time, pause)));
        }
    }

    fn obey(&mut self, wishes: &mut Wishes, out: &mut Outlet) {
        self.follow_threads(out);
        self.tell_who_has_tasks(wishes, out);
        if out.unwinder(out.pid).runtime_state().is_some() {
            self.name_threads(if wishes.is_last { usize::MAX } else { NAMES_PER_ROUND }, out);
            self.look_at_tasks(wishes, out);
            self.read_heap(out);
            self.count_tasks(wishes.is_last, out);
        }
    }
}

impl Runtime {
    /// Polling has just told which threads have begun, have been renamed, or have ended.
    fn follow_threads(&mut self, out: &Outlet) {
        for event in &out.events {
            match *event {
                Event::Thread(task, _, ThreadEvent::Named(_, own_tid)) if task.pid == out.pid => {
                    self.threads.insert(
                        task,
                        Thread { own_tid, name: None, next_look: Default::default() },
                    );
                }
                Event::Thread(task, _, ThreadEvent::Ended) => _ = self.threads.remove(&task),
                _ => {}
            }
        }
    }

    fn tell_who_has_tasks(&mut self, wishes: &Wishes, out: &mut Outlet) {
        let mut pids = [&[out.pid], &wishes.processes[..]].concat();
        pids.retain(|pid| {
            out.has_unwinder(*pid)
                && out.unwinder(*pid).runtime_state().is_some_and(|it| it.has_tasks())
        });
        if pids != self.with_fibers {
            self.with_fibers.clone_from(&pids);
            out.events.push(Event::Runtime(RuntimeEvent::WithFibers(pids)));
        }
    }

    fn look_at_tasks(&mut self, wishes: &mut Wishes, out: &mut Outlet) {
        let runtime = out.unwinder(out.pid).runtime_state().filter(|it| it.has_tasks());
        let Some(runtime) = runtime.filter(|_| !wishes.connections.is_empty()) else { return };
        let (now, cpu_time) = (BootTime::now(), read_clock(ThreadCPUTime));
        if now >= self.next_look {
            let descriptors: Vec<u32> = wishes.connections.iter().map(|it| it.1).collect();
            for ((cookie, _), task) in
                wishes.connections.iter().zip(runtime.tasks_serving(&descriptors))
            {
                let Some((fiber, task)) = task.and_then(|it| Some((self.fiber(&it, out)?, it)))
                else {
                    continue;
                };
                let serving =
                    Serving { fiber, holder: task.holder.and_then(|it| self.fiber(&it, out)) };
                out.events.push(Event::Runtime(RuntimeEvent::Serving(*cookie, now, serving)));
            }
            self.next_look =
                now + LOOK_EVERY.max((read_clock(ThreadCPUTime) - cpu_time) * PAUSE_PER_LOOK);
        }
        wishes.pause = wishes.pause.min(self.next_look - now);
    }

    fn fiber(&self, task: &Task, out: &mut Outlet) -> Option<Fiber> {
        let state = match &task.state {
            TaskState::OnThread(tid) => {
                FiberState::OnThread(*self.threads.iter().find(|it| it.1.own_tid == *tid)?.0)
            }
            TaskState::Ready(stack) => FiberState::Ready(out.stack(stack)),
            TaskState::Parked(stack, kind) => FiberState::Parked(out.stack(stack), *kind),
        };
        Some(Fiber { name: task.name.as_str().into(), state })
    }

    fn read_heap(&mut self, out: &mut Outlet) {
        let now = BootTime::now();
        let runtime = out.unwinder(out.pid).runtime_state().filter(|_| now >= self.next_heap);
        if let Some(bytes) = runtime.and_then(RuntimeState::heap_bytes) {
            self.next_heap = now + HEAP_EVERY;
            out.events.push(Event::Runtime(RuntimeEvent::HeapBytes(bytes)));
        }
    }

    fn count_tasks(&mut self, is_last: bool, out: &mut Outlet) {
        let now = BootTime::now();
        let runtime = out.unwinder(out.pid).runtime_state().filter(|_| now >= self.next_count);
        let Some(runtime) = runtime.filter(|it| it.has_tasks()) else { return };
        let cpu_time = read_clock(ThreadCPUTime);
        let count = runtime.count_tasks(now + if is_last { SECOND } else { LONGEST_TURN });
        self.counted_for += read_clock(ThreadCPUTime) - cpu_time;
        let Some(TaskCount { noun, by_stack }) = count else { return };
        self.next_count = now
            + (std::mem::take(&mut self.counted_for) * PAUSE_PER_WORK).clamp(SECOND, 30 * SECOND);
        let counts = by_stack.iter().map(|(stack, count)| (out.stack(stack), *count)).collect();
        out.events.push(Event::Runtime(RuntimeEvent::Counted(noun.into(), counts)));
    }

    fn name_threads(&mut self, most: usize, out: &mut Outlet) {
        let now = BootTime::now();
        for (task, thread) in
            self.threads.iter_mut().filter(|(_, it)| it.next_look.0 <= now).take(most)
        {
            // A name that cannot be read during a collection is tried again, ever more seldom.
            let looks = thread.next_look.1;
            thread.next_look = (now + SECOND / 8 * (1 << looks.min(9)), looks + 1);
            let name = out
                .unwinder(task.pid)
                .runtime_state()
                .and_then(|it| it.thread_name(thread.own_tid));
            if let Some(name) = name.filter(|it| thread.name.as_ref() != Some(it)) {
                thread.name = Some(name.clone());
                out.tell(*task, now, ThreadEvent::NamedInFull(name));
            }
        }
    }
}
