//! Works out what a blocked thread waits for, and who keeps it waiting.

mod calls;
mod descriptor;
mod file_lock;
mod futex;
mod syscall;

pub use calls::kind_by_kernel_function;
pub use syscall::Syscall;

use crate::events::{Blocked, Blocker, State};
use crate::providers::thread_ids::ThreadIds;
use calls::Shape;
use descriptor::Descriptors;
use file_lock::FileLock;
use futex::Futex;
use profmon_proc::{Memory, task};
use profmon_stacks::Lock;
use profmon_update::{Role, TaskId, Wait, WaitKind};
use std::os::unix::fs::FileExt;

/// Describes the waits of one process.
pub struct Waits {
    /// It is reached through the waiting thread, since the process's first thread may have ended.
    memory: Memory,
    thread_ids: ThreadIds,
    descriptors: Descriptors,
    /// A 32-bit process has other numbers for its system calls.
    pub knows_calls: bool,
    /// Set while a wait is described that is already over.
    past: Option<Snapshot>,
}

/// What the arguments of a system call led to when the thread blocked. The process has run on since,
/// so its memory says nothing about that wait any more.
#[derive(Clone, Copy)]
pub struct Snapshot {
    /// Of the descriptor that the thread waited on.
    pub inode: u64,
    pub mode: u32,
    /// The words around a futex. For `poll`, the first is its first descriptor.
    pub around: futex::Around,
}

pub fn is_32_bit(pid: u32) -> bool {
    let mut class = [0];
    let executable = std::fs::File::open(format!("/proc/{pid}/exe"));
    executable.and_then(|it| it.read_exact_at(&mut class, elf::abi::EI_CLASS as u64)).is_ok()
        && class == [elf::abi::ELFCLASS32]
}

fn process_or_its_only_thread(role: Role, pid: u32) -> Blocker {
    match task::all_of(pid).take(2).collect::<Vec<_>>()[..] {
        [only] => Blocker::Thread(role, only),
        _ => Blocker::Process(role, pid),
    }
}

impl Waits {
    pub fn new(pid: u32) -> Self {
        let (memory, thread_ids) = (Memory { pid }, ThreadIds::new(pid));
        Self {
            memory,
            thread_ids,
            descriptors: Descriptors::default(),
            knows_calls: !is_32_bit(pid),
            past: None,
        }
    }

    /// A socket's peer and the holder of a file lock take long to find, so only a description that
    /// `is_thorough` has them. Also returns whether one of them was left out.
    pub fn describe(
        &mut self,
        task: TaskId,
        call: &Syscall,
        state: State,
        is_thorough: bool,
        past: Option<Snapshot>,
    ) -> (Blocked, bool) {
        (self.memory, self.past) = (Memory { pid: task.tid }, past);
        self.descriptors.finds_peers = is_thorough;
        let mut found = Blocked::default();
        match call.number.map(|number| (number, calls::look_up(number))) {
            None if state == State::Sleeping => {}
            None => found.wait.kind = WaitKind::MajorFault,
            Some((number, None)) => {
                found.wait.call = Some(format!("system call {number}").as_str().into())
            }
            Some((_, Some((name, shape)))) => {
                found.wait.call = Some(name.into());
                self.add_subject(task, shape, call.arguments, state, &mut found);
            }
        }
        let is_partial =
            !is_thorough && matches!(found.wait.kind, WaitKind::Network | WaitKind::FileLock);
        (found, is_partial)
    }

    /// Puts a runtime's lock in the place of the futex that it is built on.
    pub fn add_lock(&mut self, lock: &Lock, found: &mut Blocked) {
        let holder = lock.holder.and_then(|tid| self.thread_ids.existing(tid));
        found.blocker = holder.map(|it| Blocker::Thread(Role::Holder, it));
        (found.wait.kind, found.futex) = (lock.kind, Some(lock.address));
        found.wait.on = Some(format!("{:#x}", lock.address).as_str().into());
        // A thread that waits for a monitor wakes up now and then, but it never gives up.
        found.has_timeout &= lock.kind != WaitKind::Monitor;
    }

    fn add_subject(
        &mut self,
        task: TaskId,
        shape: Shape,
        arguments: [u64; 6],
        state: State,
        found: &mut Blocked,
    ) {
        let [first, second, ..] = arguments;
        match shape {
            Shape::Plain(kind) => found.wait.kind = kind,
            Shape::Descriptor => self.on_descriptor(first, &mut found.wait),
            Shape::Path(index) => {
                // Opening a FIFO sleeps too, but signals can end that sleep.
                found.wait.kind =
                    if state == State::Uninterruptible { WaitKind::Disk } else { WaitKind::Other };
                found.wait.on = self.present().and_then(|it| it.path(arguments[index]));
            }
            Shape::Futex => self.on_futex(Futex::new(arguments), found),
            Shape::Poll if second == 0 => found.wait.kind = WaitKind::Sleep,
            Shape::Select if first as u32 == 0 => found.wait.kind = WaitKind::Sleep,
            Shape::Poll | Shape::Select => {
                found.wait.kind = WaitKind::Poll;
                let polled =
                    self.past.map(|it| [it.around[0]]).or_else(|| self.memory.words(first));
                if let (Shape::Poll, 1, Some([descriptor])) = (shape, second, polled) {
                    self.on_descriptor(descriptor.into(), &mut found.wait);
                }
            }
            Shape::Flock | Shape::Fcntl => self.on_file_lock(task.pid, shape, arguments, found),
            Shape::Child(index) => {
                found.wait.kind = WaitKind::Child;
                let child =
                    self.present().and_then(|_| awaited_child(task, arguments[index] as i32));
                found.blocker = child.map(|pid| process_or_its_only_thread(Role::Awaited, pid));
            }
        }
    }

    /// The process's memory, if the wait is still going on.
    fn present(&self) -> Option<Memory> {
        self.past.is_none().then_some(self.memory)
    }

    fn on_descriptor(&mut self, descriptor: u64, wait: &mut Wait) {
        let inode = self.past.map(|it| it.inode);
        let described = self.descriptors.describe(self.memory.pid, descriptor as i32, inode);
        let closed = || Some((descriptor::kind_by_mode(self.past?.mode)?, None));
        if let Some(described) = described.or_else(closed) {
            (wait.kind, wait.on) = described;
        }
    }

    fn on_futex(&mut self, futex: Futex, found: &mut Blocked) {
        (found.futex, found.has_timeout) = (Some(futex.address), futex.has_timeout);
        found.wait.on = Some(format!("{:#x}", futex.address).as_str().into());
        // A lock at the very start of a mapping has nothing readable before it.
        let around = (self.past.map(|it| it.around))
            .or_else(|| self.memory.words(futex.address.wrapping_sub(futex::BYTES_BEFORE)))
            .or_else(|| {
                let [word, count, owner, users, kind] = self.memory.words(futex.address)?;
                Some([0, 0, 0, word, count, owner, users, kind])
            });
        found.wait.kind = WaitKind::Futex;
        let joined =
            || Some((WaitKind::Join, Role::Awaited, futex.joined_thread(self.present()?)?));
        let Some((kind, role, tid)) = around.and_then(|around| futex.owner(around)).or_else(joined)
        else {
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
        pid: u32,
        shape: Shape,
        [descriptor, command, argument, ..]: [u64; 6],
        found: &mut Blocked,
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
        let is_worth_a_search = self.descriptors.finds_peers && self.past.is_none();
        let holder = wanted.filter(|_| is_worth_a_search).and_then(|wanted| {
            file_lock::holder(TaskId { pid, tid: self.memory.pid }, descriptor as u32, wanted)
        });
        found.blocker = holder.map(|pid| process_or_its_only_thread(Role::Holder, pid));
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
    let children = profmon_proc::task::children(task.pid);
    match children[..] {
        [only] => Some(only),
        _ => children.into_iter().find(|&pid| {
            profmon_proc::task::own_tid(TaskId { pid, tid: pid }) == Some(wanted as u32)
        }),
    }
}
