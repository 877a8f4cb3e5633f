//! Reads one thread: its totals, its state, and if it is blocked, its stack and what it waits for.

use super::files::TaskFiles;
use super::last_run::CpuClocks;
use crate::events::{Blocked, Blocker, Depth, Reading, Schedstat, Site, Stat, State, ThreadEvent};
use crate::providers::outlet::Outlet;
use crate::providers::postgres::Backend;
use crate::providers::wait_sites::LoopWait;
use crate::providers::waits::{Syscall, Waits, kind_by_kernel_function};
use foldhash::HashMap;
use profmon_proc::{Memory, task};
use profmon_stacks::Registers;
use profmon_units::{BootTime, Nanos};
use profmon_update::label::Label;
use profmon_update::{Role, Stack, TaskId, WaitKind};
use std::cell::OnceCell;
use std::sync::Arc;

/// One frame can take much of this. That of Python's `select` has 48 KiB.
const STACK_BYTES: usize = 64 << 10;
/// Reading the system call of a thread that has only just blocked can itself take a scheduler tick,
/// so the time for attempts is limited and not their number.
const BRIEFLY: Nanos = Nanos(100_000);
const LONGEST_READ: Nanos = Nanos(500_000);

/// What to read about a thread.
#[derive(Clone, Copy)]
pub struct Request {
    pub depth: Depth,
    pub reads_progress: bool,
    /// Whether there is time to look up a socket's peer or the holder of a file lock.
    pub is_thorough: bool,
    /// A survey leaves out the state of a thread that has not run, and finds out since when it waits.
    pub survey: Option<Pass>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    First,
    Later,
}

pub struct Known {
    pub files: TaskFiles,
    name: Option<(Label, u32)>,
    /// The latest wait that was told, with its time, and whether a thorough look could add to it.
    wait: Option<(Blocked, BootTime, bool)>,
    /// A loop waits at the same site again and again, and finding a site takes several unwindings.
    site: Option<(u64, Option<Stack>, Arc<Site>)>,
    backend: OnceCell<Option<Backend>>,
}

#[derive(Default)]
pub struct Inspector {
    pub threads: HashMap<TaskId, Known>,
    pub waits: HashMap<u32, Waits>,
    clocks: CpuClocks,
}

fn briefly<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let end = BootTime::now() + BRIEFLY;
    attempt().or_else(|| {
        std::iter::from_fn(|| (BootTime::now() < end).then(&mut attempt)).flatten().next()
    })
}

impl Inspector {
    pub fn known(&mut self, task: TaskId) -> &mut Known {
        let new = || Known {
            files: TaskFiles::new(task),
            name: None,
            wait: None,
            site: None,
            backend: OnceCell::new(),
        };
        self.threads.entry(task).or_insert_with(new)
    }

    pub fn forget(&mut self, task: TaskId, out: &mut Outlet) {
        self.threads.remove(&task);
        out.tell(task, BootTime::now(), ThreadEvent::Ended);
    }

    pub fn read(&mut self, task: TaskId, request: Request, out: &mut Outlet) {
        let known = self.known(task);
        let early = request
            .survey
            .and_then(|_| known.files.schedstat())
            .filter(|it| known.is_still_in_wait(*it));
        let is_quick = known.name.is_some() && (early.is_some() || request.depth == Depth::Totals);
        let (started, stat) =
            (BootTime::now(), (!is_quick).then(|| known.read_stat(out)).flatten());
        // If the observer has lost its CPU meanwhile, the state is stale.
        let is_stale = stat.is_some() && BootTime::now() - started > LONGEST_READ;
        let stat = if is_stale { known.read_stat(out) } else { stat };
        let totals = early.or_else(|| known.files.schedstat());
        if stat.is_none() && (!is_quick || totals.is_none()) {
            return self.forget(task, out);
        }
        let (totals, progress) = (
            totals.unwrap_or_default(),
            request.reads_progress.then(|| known.files.progress()).flatten(),
        );
        let at = BootTime::now();
        out.tell(task, at, ThreadEvent::Read(Reading { totals, stat, progress }));
        let state = stat.map_or(State::Sleeping, |stat| stat.state);
        let is_same = known.is_still_in_wait(totals);
        if request.depth < Depth::Wait
            || state == State::Stopped
            || state == State::Ready && (is_same || request.depth < Depth::BriefWait)
        {
            return;
        }
        let (known, waits) = (self.threads.get_mut(&task), self.waits.entry(task.pid));
        let (Some(known), waits) = (known, waits.or_insert_with(|| Waits::new(task.pid))) else {
            return;
        };
        let found = match (is_same, request.depth) {
            (true, _) => known.inspect_again(waits, request.is_thorough, out),
            (false, Depth::BriefWait) => {
                briefly(|| known.inspect(waits, state, request.is_thorough, out))
            }
            (false, _) => known.inspect(waits, state, request.is_thorough, out),
        };
        let Some((mut blocked, at, is_partial)) = found else { return };
        if let Some(stat) = stat
            .filter(|_| request.survey == Some(Pass::First) && blocked.wait.kind != WaitKind::Sleep)
        {
            blocked.since = self.clocks.last_run(task, stat.cpu);
        }
        let blocker = blocked.blocker;
        known.wait = Some((blocked.clone(), at, is_partial));
        out.tell(task, at, ThreadEvent::Blocked(blocked));
        // The holder may end before it is followed, and its name has to be known by then.
        let holder = match blocker {
            Some(Blocker::Thread(_, holder)) => holder,
            Some(Blocker::Process(_, pid)) => TaskId { pid, tid: pid },
            _ => return,
        };
        self.known(holder).read_stat(out);
    }
}

impl Known {
    fn is_still_in_wait(&self, totals: Schedstat) -> bool {
        totals.slices > 0
            && self.wait.as_ref().is_some_and(|(wait, ..)| wait.slices == totals.slices)
    }

    /// It tells the thread's name whenever the history may lack it.
    fn read_stat(&mut self, out: &mut Outlet) -> Option<Stat> {
        let (task, (name, stat)) = (self.files.task, self.files.stat()?);
        if self.name.as_ref().is_none_or(|(known, _)| *known != name) || task.pid != out.pid {
            let own_tid = self.name.as_ref().map(|it| it.1).or_else(|| task::own_tid(task))?;
            self.name = Some((name.clone(), own_tid));
            out.tell(task, BootTime::now(), ThreadEvent::Named(name, own_tid));
        }
        Some(stat)
    }

    /// None unless the thread stays blocked for as long as it takes to copy its stack.
    fn inspect(
        &mut self,
        waits: &mut Waits,
        state: State,
        is_thorough: bool,
        out: &mut Outlet,
    ) -> Option<(Blocked, BootTime, bool)> {
        let (task, files) = (self.files.task, &self.files);
        let slices = || files.schedstat().unwrap_or_default().slices;
        let (before, at) = (slices(), BootTime::now());
        let Some(call) = files.syscall().filter(|_| waits.knows_calls) else {
            let is_hidden = !waits.knows_calls || !files.may_read_syscall();
            let mut blocked = Blocked { slices: before, ..Blocked::default() };
            blocked.wait.kind =
                kind_by_kernel_function(&task::read(task, "wchan").filter(|_| is_hidden)?)?;
            return (slices() == before).then_some((blocked, at, false));
        };
        let mut bytes = vec![0; STACK_BYTES];
        let copied = Memory { pid: task.tid }.read(call.stack_pointer, &mut bytes).unwrap_or(0);
        // A thread that has not had a CPU meanwhile has not changed its stack. In a burst of brief
        // waits, it is enough that one of the next few has the same registers.
        let (again, slices_since) = (briefly(|| files.syscall()), slices().saturating_sub(before));
        (slices_since == 0 && before > 0 || again == Some(call) && slices_since <= 3)
            .then_some(())?;
        let (mut blocked, is_partial) = waits.describe(task, &call, state, is_thorough, None);
        let registers = Registers::of_blocked_thread(call.stack_pointer, call.program_counter);
        let has_stayed = || slices() == before && files.syscall() == Some(call);
        let unwound =
            out.unwinder(task.pid).unwind_blocked(task, registers, &bytes[..copied], has_stayed);
        blocked.variable = out.variable(task.pid, blocked.futex);
        self.add_own_lock(&mut blocked, waits, out);
        // Without the target's memory, the one frame that is known says nothing about the program.
        (blocked.slices, blocked.stack) =
            (before, unwound.filter(|_| copied > 0).map(|it| out.stack(&it)));
        blocked.site = self.site_of(&call, blocked.stack.as_ref(), &bytes[..copied], out);
        Some((blocked, at, is_partial))
    }

    /// Adds a lock that the kernel does not know of.
    fn add_own_lock(&mut self, blocked: &mut Blocked, waits: &mut Waits, out: &mut Outlet) {
        let task = self.files.task;
        if blocked.wait.kind == WaitKind::Poll && task.tid == task.pid {
            self.backend.get_or_init(|| Backend::of(task.pid, out));
            let holder = self.backend.get_mut().and_then(|it| it.as_mut()?.lock_holder());
            let holder = holder.map(|pid| Blocker::Thread(Role::Holder, TaskId { pid, tid: pid }));
            blocked.blocker = holder.or(blocked.blocker);
        }
        let own_tid = self.name.as_ref().filter(|_| blocked.wait.kind == WaitKind::Futex);
        let runtime = out.unwinder(self.files.task.pid).runtime_state();
        if let Some(lock) = own_tid.zip(runtime).and_then(|((_, tid), it)| it.awaited_lock(*tid)) {
            blocked.variable = lock.name.as_deref().map(|name| out.name_as_stack(name));
            waits.add_lock(&lock, blocked);
        }
    }

    fn site_of(
        &mut self,
        call: &Syscall,
        stack: Option<&Stack>,
        bytes: &[u8],
        out: &mut Outlet,
    ) -> Option<Arc<Site>> {
        let (task, wait) = (self.files.task, LoopWait::of(call.number?, call.arguments)?);
        let is_known = |(pointer, known, site): &&(u64, Option<Stack>, Arc<Site>)| {
            (*pointer, known.as_ref(), site.class) == (call.stack_pointer, stack, wait.class)
                && site.queue.is_none_or(|queue| queue == call.arguments[0] as u32)
        };
        if !self.site.iter().any(|it| is_known(&it)) && task.pid == out.pid {
            let registers = Registers::of_blocked_thread(call.stack_pointer, call.program_counter);
            let site = wait.site(task.pid, call.arguments[0], &registers, (bytes, stack), out);
            self.site = site.map(|site| (call.stack_pointer, stack.cloned(), site));
        }
        self.site.as_ref().map(|(.., site)| site.clone())
    }

    /// A lock can pass from one holder to the next while a thread waits for it.
    fn inspect_again(
        &mut self,
        waits: &mut Waits,
        is_thorough: bool,
        out: &mut Outlet,
    ) -> Option<(Blocked, BootTime, bool)> {
        // At the first look, a runtime may not have known a thread that is new.
        let unclear =
            self.wait.as_ref().filter(|it| is_thorough && it.0.wait.kind == WaitKind::Futex);
        if let Some((mut blocked, first_seen, _)) = unclear.cloned() {
            self.add_own_lock(&mut blocked, waits, out);
            if blocked.wait.kind != WaitKind::Futex {
                blocked.since.get_or_insert(first_seen);
                return Some((blocked, BootTime::now(), false));
            }
        }
        let (before, _, is_partial) = self.wait.as_mut()?;
        let is_held = before.futex.is_some() && matches!(before.blocker, Some(Blocker::Thread(..)))
            || before.wait.kind == WaitKind::Monitor
            || before.wait.kind == WaitKind::Poll && before.has_holder();
        let completes = is_thorough && std::mem::take(is_partial);
        let (at, call) = (BootTime::now(), (is_held || completes).then(|| self.files.syscall())??);
        let (mut now, _) = waits.describe(self.files.task, &call, State::Sleeping, true, None);
        self.add_own_lock(&mut now, waits, out);
        let (Blocked { wait, blocker, futex, .. }, (before, first_seen, _)) =
            (now, self.wait.as_ref()?);
        let is_news = futex == before.futex
            && wait.kind != WaitKind::Futex
            && (completes || blocker != before.blocker);
        let since = before.since.or(Some(*first_seen));
        (is_news && wait.call == before.wait.call)
            .then(|| (Blocked { since, wait, blocker, ..before.clone() }, at, false))
    }
}
