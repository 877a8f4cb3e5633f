//! Reads the JVM's threads: their names, the locks that they wait for, and who holds those.

use super::objects::Objects;
use super::vm::Vm;
use crate::runtimes::peek::Peek;
use crate::runtimes::state::Lock;
use profmon_units::{BootTime, MILLISECOND, read_clock};
use profmon_update::WaitKind;
use rustix::time::ClockId::ThreadCPUTime;
use std::ops::Range;

const MOST_THREADS: usize = 1 << 15;
/// A monitor has this owner if the lock was taken before anyone had to wait for it.
const ANONYMOUS: u64 = 1;
const MOST_LOCKS_ON_STACK: u64 = 8;

struct Thread {
    address: u64,
    /// As the process knows it.
    tid: u32,
    stack: Range<u64>,
}

#[derive(Default)]
pub struct Threads {
    all: Vec<Thread>,
    next_scan: BootTime,
    objects: Option<Objects>,
}

impl Threads {
    pub fn name(&mut self, tid: u32, vm: &Vm) -> Option<String> {
        let (object, objects) = self.object_of(tid, vm)?;
        // The name is the only text in a `Thread`, and the fields of a subclass come later.
        objects.text(objects.field(object, |class| class == "java.lang.String", vm)?, vm)
    }

    /// The frame pointer that a thread has left behind on its way from Java into native code.
    pub fn last_frame(&mut self, stack_pointer: u64, vm: &Vm) -> Option<u64> {
        let thread = self.find(vm, |it| it.stack.contains(&stack_pointer))?.address;
        let anchor = vm.field(thread, "JavaThread::_anchor")?;
        (vm.pointer(anchor, "JavaFrameAnchor::_last_Java_sp")? == stack_pointer).then_some(())?;
        vm.pointer(anchor, "JavaFrameAnchor::_last_Java_fp")
    }

    pub fn awaited_lock(&mut self, tid: u32, vm: &Vm) -> Option<Lock> {
        let thread = self.find(vm, |it| it.tid == tid)?.address;
        let pending = "JavaThread::_current_pending_monitor Thread::_current_pending_monitor";
        let Some(monitor) = vm.pointer(thread, pending) else {
            return self.awaited_object(tid, vm);
        };
        let object = Objects::held_by(monitor, "ObjectMonitor::_object", vm);
        let class = object.and_then(|it| self.objects(vm).class_name(it, vm));
        let holder = self.owner(monitor, object, vm).filter(|it| *it != tid);
        Some(Lock { kind: WaitKind::Monitor, address: monitor, name: class, holder })
    }

    /// A thread that is parked on a lock of `java.util.concurrent` refers to it, and the lock to its owner.
    fn awaited_object(&mut self, tid: u32, vm: &Vm) -> Option<Lock> {
        let (thread, objects) = self.object_of(tid, vm)?;
        let is_lock = |class: &str| {
            class.starts_with("java.util.concurrent.locks.Reentrant") && class.ends_with("Sync")
        };
        let lock = objects.field(thread, is_lock, vm)?;
        let (class, fields) = (objects.class_name(lock, vm)?, objects.references(lock, vm));
        let is_owner = |it: &Thread| {
            Objects::held_by(it.address, "JavaThread::_threadObj", vm)
                .is_some_and(|it| fields.contains(&it))
        };
        let holder = self.find(vm, is_owner).map(|it| it.tid).filter(|it| *it != tid);
        let name = class.rsplit('.').next()?.split('$').next()?;
        Some(Lock { kind: WaitKind::Mutex, address: lock, name: Some(name.into()), holder })
    }

    /// Depending on the version and on how the lock was taken, a monitor has its owner's address, its
    /// id, an address on its stack, or nothing, and the owner then lists the object.
    fn owner(&mut self, monitor: u64, object: Option<u64>, vm: &Vm) -> Option<u32> {
        let mut owner = vm.pointer(monitor, "ObjectMonitor::_owner")?;
        if owner == ANONYMOUS {
            owner = vm.pointer(monitor, "ObjectMonitor::_stack_locker").unwrap_or(ANONYMOUS);
        }
        let lists_object = |thread: u64| {
            let locks = vm.field(thread, "JavaThread::_lock_stack")?;
            let first = vm.field(locks, "LockStack::_base[0]")?;
            let end = thread.checked_add(vm.number(locks, "LockStack::_top")?)?;
            let count = (end.checked_sub(first)? / 8).min(MOST_LOCKS_ON_STACK);
            Some(vm.memory.array(first, count)?.contains(&object?))
        };
        let is_owner = |it: &Thread| match owner {
            ANONYMOUS => lists_object(it.address) == Some(true),
            _ if it.address == owner || it.stack.contains(&owner) => true,
            _ => vm.pointer(it.address, "JavaThread::_monitor_owner_id") == Some(owner),
        };
        self.find(vm, is_owner).map(|it| it.tid)
    }

    fn object_of(&mut self, tid: u32, vm: &Vm) -> Option<(u64, Objects)> {
        let thread = self.find(vm, |it| it.tid == tid)?.address;
        Some((Objects::held_by(thread, "JavaThread::_threadObj", vm)?, self.objects(vm)))
    }

    fn objects(&mut self, vm: &Vm) -> Objects {
        *self.objects.get_or_insert_with(|| Objects::new(vm))
    }

    fn find(&mut self, vm: &Vm, is_wanted: impl Fn(&Thread) -> bool) -> Option<&Thread> {
        let search = |all: &[Thread]| {
            all.iter().position(|it| is_wanted(it) && tid_of(it.address, vm) == Some(it.tid))
        };
        let index = search(&self.all).or_else(|| {
            let started = Some(BootTime::now()).filter(|now| *now >= self.next_scan)?;
            let cpu_time = read_clock(ThreadCPUTime);
            self.all = addresses(vm)?.into_iter().filter_map(|it| read(it, vm)).collect();
            // The JVM's own workers are on no list, and must not have it read again and again.
            self.next_scan =
                started + ((read_clock(ThreadCPUTime) - cpu_time) * 200).max(10 * MILLISECOND);
            search(&self.all)
        });
        self.all.get(index?)
    }
}

fn addresses(vm: &Vm) -> Option<Vec<u64>> {
    let Some(list) = vm.pointer(0, "ThreadsSMRSupport::_java_thread_list") else {
        let first = vm.pointer(0, "Threads::_thread_list");
        let all = std::iter::successors(first, |it| vm.pointer(*it, "JavaThread::_next"));
        return Some(all.take(MOST_THREADS).collect());
    };
    let count = vm.number(list, "ThreadsList::_length")?.min(MOST_THREADS as u64);
    vm.memory.array(vm.pointer(list, "ThreadsList::_threads")?, count)
}

fn tid_of(thread: u64, vm: &Vm) -> Option<u32> {
    vm.get(vm.pointer(thread, "JavaThread::_osthread Thread::_osthread")?, "OSThread::_thread_id")
}

fn read(address: u64, vm: &Vm) -> Option<Thread> {
    let end = vm.pointer(address, "JavaThread::_stack_base Thread::_stack_base")?;
    let start = end.checked_sub(vm.get(address, "JavaThread::_stack_size Thread::_stack_size")?)?;
    Some(Thread { address, tid: tid_of(address, vm)?, stack: start..end })
}
