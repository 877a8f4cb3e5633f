//! Works out what a blocked thread waits for, and who keeps it waiting.

mod calls;
mod descriptor;
mod file_lock;
mod futex;

pub use calls::kind_by_kernel_function;

use super::task::{State, Syscall, TaskId};
use super::thread_ids::ThreadIds;
use crate::proc::Memory;
use crate::update::{Role, Wait, WaitKind};
use calls::Shape;
use descriptor::Descriptors;
use file_lock::FileLock;
use futex::Futex;

/// Who keeps a thread waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    Thread(Role, TaskId),
    /// A process of which it is not known which thread matters.
    Process(Role, u32),
    /// Another thread of the same process has to end the wait, but the lock does not say which.
    AnyThread,
}

impl Blocker {
    fn process(role: Role, pid: u32) -> Self {
        match crate::proc::task::all_of(pid).take(2).collect::<Vec<_>>()[..] {
            [only] => Self::Thread(role, only),
            _ => Self::Process(role, pid),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnosis {
    pub wait: Wait,
    pub blocker: Option<Blocker>,
    /// The address of the lock or the condition variable.
    pub futex: Option<u64>,
    pub has_timeout: bool,
}

/// Diagnoses the waits of one process.
pub struct Waits {
    memory: Memory,
    pub thread_ids: ThreadIds,
    descriptors: Descriptors,
}

impl Waits {
    pub fn new(pid: u32) -> Self {
        Self {
            memory: Memory::of(pid),
            thread_ids: ThreadIds::new(pid),
            descriptors: Descriptors::default(),
        }
    }

    /// Whether the call can name a holder, which is all that a search for deadlocks needs to know.
    pub fn is_for_a_lock(call: &Syscall) -> bool {
        matches!(call.number.and_then(calls::look_up), Some((_, Shape::Futex | Shape::Flock)))
    }

    pub fn diagnose(&mut self, task: TaskId, call: &Syscall, state: State) -> Diagnosis {
        let mut found = Diagnosis::default();
        let Some(number) = call.number else {
            found.wait.kind =
                if state == State::Sleeping { WaitKind::Other } else { WaitKind::MajorFault };
            return found;
        };
        let Some((name, shape)) = calls::look_up(number) else {
            found.wait.call = Some(format!("system call {number}").as_str().into());
            return found;
        };
        found.wait.call = Some(name.into());
        let [first, second, ..] = call.arguments;
        match shape {
            Shape::Plain(kind) => found.wait.kind = kind,
            Shape::Descriptor => self.on_descriptor(first, &mut found.wait),
            Shape::Path(index) => {
                // Opening a FIFO sleeps too, but signals can end that sleep.
                found.wait.kind =
                    if state == State::Uninterruptible { WaitKind::Disk } else { WaitKind::Other };
                found.wait.on = self.memory.path(call.arguments[index]);
            }
            Shape::Futex => self.on_futex(Futex::new(call.arguments), &mut found),
            Shape::Poll if second == 0 => found.wait.kind = WaitKind::Sleep,
            Shape::Select if first as u32 == 0 => found.wait.kind = WaitKind::Sleep,
            Shape::Poll | Shape::Select => {
                found.wait.kind = WaitKind::Poll;
                if let (Shape::Poll, 1, Some([descriptor])) =
                    (shape, second, self.memory.words(first))
                {
                    self.on_descriptor(descriptor.into(), &mut found.wait);
                }
            }
            Shape::Flock | Shape::Fcntl => self.on_file_lock(shape, call.arguments, &mut found),
            Shape::Child(index) => {
                found.wait.kind = WaitKind::Child;
                let child = awaited_child(task, call.arguments[index] as i32);
                found.blocker = child.map(|pid| Blocker::process(Role::Awaited, pid));
            }
        }
        found
    }

    fn on_descriptor(&mut self, descriptor: u64, wait: &mut Wait) {
        if let Some(described) = self.descriptors.describe(self.memory.pid, descriptor as i32) {
            (wait.kind, wait.on) = described;
        }
    }

    fn on_futex(&mut self, futex: Futex, found: &mut Diagnosis) {
        (found.futex, found.has_timeout) = (Some(futex.address), futex.has_timeout);
        found.wait.on = Some(format!("{:#x}", futex.address).as_str().into());
        // A lock at the very start of a mapping has nothing readable before it.
        let around =
            self.memory.words(futex.address.wrapping_sub(futex::BYTES_BEFORE)).or_else(|| {
                let [word, count, owner, users, kind] = self.memory.words(futex.address)?;
                Some([0, 0, 0, word, count, owner, users, kind])
            });
        found.wait.kind = WaitKind::Futex;
        let Some((kind, role, tid)) = around.and_then(|around| futex.owner(around)) else {
            found.blocker =
                (futex.is_private() && !futex.has_timeout).then_some(Blocker::AnyThread);
            return;
        };
        // The owner of a mutex in shared memory can be in another process.
        let is_shared = !futex.is_private() && kind != WaitKind::Join;
        let owner = self
            .thread_ids
            .existing(tid)
            .or_else(|| self.thread_ids.foreign(tid).filter(|_| is_shared));
        if let Some(owner) = owner {
            (found.wait.kind, found.blocker) = (kind, Some(Blocker::Thread(role, owner)));
        }
    }

    fn on_file_lock(
        &mut self,
        shape: Shape,
        [descriptor, command, argument, ..]: [u64; 6],
        found: &mut Diagnosis,
    ) {
        self.on_descriptor(descriptor, &mut found.wait);
        let whole =
            FileLock { is_flock: true, is_exclusive: true, first_byte: 0, last_byte: u64::MAX };
        let wanted = match (shape, command as i32) {
            (Shape::Flock, operation) => {
                Some(FileLock { is_exclusive: operation == libc::LOCK_EX, ..whole })
            }
            (_, libc::F_SETLKW | libc::F_OFD_SETLKW) => self.byte_range_lock(argument),
            _ => return,
        };
        found.wait.kind = WaitKind::FileLock;
        let holder =
            wanted.and_then(|wanted| file_lock::holder(self.memory.pid, descriptor as u32, wanted));
        found.blocker = holder.map(|pid| Blocker::process(Role::Holder, pid));
    }

    /// Reads a `struct flock`. None if its range counts from the file's position or end.
    fn byte_range_lock(&self, address: u64) -> Option<FileLock> {
        let [kind_and_origin, _, start_low, start_high, length_low, length_high] =
            self.memory.words(address)?;
        let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let (first_byte, length) = (join(start_low, start_high), join(length_low, length_high));
        (kind_and_origin >> 16 == libc::SEEK_SET as u32).then(|| FileLock {
            is_flock: false,
            is_exclusive: kind_and_origin == libc::F_WRLCK as u32,
            first_byte,
            last_byte: first_byte.saturating_add(length.wrapping_sub(1)),
        })
    }
}

/// `wanted` is a pid as the waiting thread knows it. If it is none, an only child is meant.
fn awaited_child(task: TaskId, wanted: i32) -> Option<u32> {
    let children = crate::proc::task::children(task.pid);
    match children[..] {
        [only] => Some(only),
        _ => children.into_iter().find(|&pid| {
            crate::proc::task::own_tid(TaskId { pid, tid: pid }) == Some(wanted as u32)
        }),
    }
}
