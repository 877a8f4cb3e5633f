//! Unwinds the stacks that the programs have copied: of waits, of wakers, of busy threads and of faults.

use super::records::{Fault, Header, Purpose, StackHead, Wait, Waker};
use crate::events::{self, Death, Event, Sample, SampleKind, State, ThreadEvent, Wishes};
use crate::providers::outlet::{FRAMES_EVERY, Outlet};
use crate::providers::waits::{Snapshot, Syscall, Waits};
use foldhash::{HashMap, HashSet};
use profmon_stacks::{Registers, STACK_POINTER};
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::{Stack, TaskId, WaitKind};

/// Only a wait this long is worth the search for its socket's peer.
const LONG_WAIT: Nanos = MILLISECOND.times(10);
/// A thread that has had a sample this recently is likely to have another soon.
const BUSY_FOR: Nanos = MILLISECOND.times(200);

#[derive(Default)]
pub struct Stacks {
    waits: HashMap<u32, Waits>,
    /// The threads that are overdue, or that keep such a thread waiting.
    urgent: HashSet<u32>,
    urgent_at: BootTime,
    /// The busy threads whose runtime has its frames read beside the samples, each with its latest sample's time.
    busy: HashMap<TaskId, BootTime>,
    /// For finding the peers of sockets, and for reading the tables of processes that are not observed.
    peers: Rest,
    strangers: Rest,
}

/// Work that can be slow is followed by a far longer pause.
#[derive(Default)]
struct Rest(BootTime);

impl Rest {
    fn is_over(&self) -> bool {
        BootTime::now() >= self.0
    }

    fn after_work_since(&mut self, start: BootTime) {
        const PAUSE_PER_WORK: u64 = 50;
        let now = BootTime::now();
        self.0 = self.0.max(now + ((now - start) * PAUSE_PER_WORK).min(SECOND));
    }
}

/// One copy of a stack.
struct Copy<'a> {
    task: TaskId,
    at: BootTime,
    registers: Registers,
    bytes: &'a [u8],
}

impl Copy<'_> {
    fn unwind(&self, is_running: bool, out: &mut Outlet) -> Stack {
        let unwound = out.unwinder(self.task.pid).unwind_sample(
            self.task,
            self.at,
            self.registers,
            (self.bytes, &[]),
            is_running,
        );
        out.stack(&unwound)
    }

    fn tell_sample(
        &self,
        kind: SampleKind,
        (stands_for, is_in_kernel): (Nanos, bool),
        out: &mut Outlet,
    ) {
        let stack = self.unwind(kind == SampleKind::Busy, out);
        let sample = Sample { kind, is_in_kernel, sees_kernel: true, stands_for, stack };
        out.tell(self.task, self.at, ThreadEvent::Sampled(sample));
    }
}

impl Stacks {
    /// A wait that began after the latest round may be the idle one that follows a stall.
    fn was_overdue(&self, waker: Waker) -> bool {
        self.urgent.contains(&waker.woken.tid) && BootTime(waker.wait_began) < self.urgent_at
    }

    /// The wishes are those of the round that began at `round_at`.
    pub fn obey(&mut self, wishes: &mut Wishes, round_at: BootTime, out: &mut Outlet) {
        self.urgent_at = round_at;
        self.urgent =
            wishes.threads.iter().filter(|it| it.1.is_urgent).map(|it| it.0.tid).collect();
        self.waits.retain(|pid, _| out.has_unwinder(*pid));
        self.busy.retain(|_, sampled_at| round_at - *sampled_at < BUSY_FOR);
        for task in self.busy.keys() {
            out.unwinder(task.pid).note_running(*task);
            wishes.pause = wishes.pause.min(FRAMES_EVERY);
        }
    }

    pub fn add(
        &mut self,
        header: Header,
        head: &StackHead,
        purpose: Purpose,
        (bytes, is_stranger): (&[u8], bool),
        out: &mut Outlet,
    ) {
        let (task, at, now) = (header.task(), header.at(), BootTime::now());
        out.tell(task, at, ThreadEvent::Called(head.thread_name.label()));
        if task.pid != out.pid {
            let first = TaskId { tid: task.pid, ..task };
            out.tell(first, at, ThreadEvent::Called(head.process_name.label()));
        }
        let Some(registers) = head.registers.for_unwinding() else { return };
        let copy = Copy { task, at, registers, bytes };
        out.tell(task, at, ThreadEvent::Faulted(head.page_faults));
        match purpose {
            Purpose::Wait(wait) => self.add_wait(&copy, head, wait, out),
            // Reading another program's tables can take a second. A client that ends an idle wait is not worth that.
            Purpose::Waker(waker)
                if is_stranger && !(self.was_overdue(waker) && self.strangers.is_over()) => {}
            Purpose::Waker(_) => copy.tell_sample(SampleKind::Wakeup, (Nanos::ZERO, false), out),
            Purpose::Sample(_) if out.sampler_holds.get(&task).is_some_and(|it| now - at < *it) => {
            }
            Purpose::Sample(sample) => {
                let figures = (Nanos(sample.stands_for), sample.is_in_kernel != 0);
                copy.tell_sample(SampleKind::Busy, figures, out);
                if task.pid == out.pid && out.unwinder(task.pid).reads_frames_apart() {
                    self.busy.insert(task, at);
                }
            }
            Purpose::Fault(fault) if task.pid == out.pid => add_fault(&copy, head, fault, out),
            Purpose::Fault(_) => {}
        }
        if is_stranger && self.strangers.is_over() {
            self.strangers.after_work_since(now);
        }
    }

    fn add_wait(&mut self, copy: &Copy<'_>, head: &StackHead, wait: Wait, out: &mut Outlet) {
        let (task, until) = (copy.task, BootTime(wait.until));
        let call = Syscall {
            number: head.registers.call_number(),
            arguments: head.registers.arguments(),
            ..Syscall::default()
        };
        let state =
            if wait.is_uninterruptible == 0 { State::Sleeping } else { State::Uninterruptible };
        let snapshot = Snapshot { inode: wait.inode, mode: wait.mode, around: wait.around };
        let waits = self.waits.entry(task.pid).or_insert_with(|| Waits::new(task.pid));
        let (start, is_thorough) =
            (BootTime::now(), self.peers.is_over() && until - copy.at >= LONG_WAIT);
        let mut blocked = waits.describe(task, &call, state, is_thorough, Some(snapshot)).0;
        if is_thorough && blocked.wait.kind == WaitKind::Network {
            self.peers.after_work_since(start);
        }
        blocked.stack = Some(copy.unwind(false, out));
        blocked.variable = out.variable(task.pid, blocked.futex);
        out.tell(task, copy.at, ThreadEvent::Waited(until, blocked));
    }
}

fn add_fault(copy: &Copy<'_>, head: &StackHead, fault: Fault, out: &mut Outlet) {
    /// A function's first access to its new frame is about this near to the stack pointer.
    const BELOW_AND_ABOVE: (u64, u64) = (64 << 10, 4 << 10);
    let pointer = copy.registers.get(STACK_POINTER).unwrap_or_default();
    let near = pointer.saturating_sub(BELOW_AND_ABOVE.0)..pointer.saturating_add(BELOW_AND_ABOVE.1);
    let address = (fault.has_address != 0).then_some(fault.address);
    let fault = events::Fault {
        signal: fault.signal as u8,
        address,
        thread: head.thread_name.label(),
        stack: copy.unwind(false, out),
        is_stack_overflow: fault.signal as i32 == libc::SIGSEGV
            && address.is_some_and(|it| near.contains(&it)),
        handles: (fault.handles_fault_at != 0).then_some(BootTime(fault.handles_fault_at)),
    };
    out.events.push(Event::Death(copy.at, Death::Fault(fault)));
}
