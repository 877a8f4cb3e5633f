//! Looks at the blocked threads of one process.

use super::task::{State, TaskFiles, TaskId, briefly};
use super::wait::{Diagnosis, Waits, kind_by_kernel_function};
use crate::label::Label;
use crate::proc::Memory;
use crate::stacks::{Registers, Unwinder, Unwound as Stack};
use crate::units::BootTime;
use crate::update::WaitKind;
use std::sync::Arc;

const STACK_BYTES: usize = 32 << 10;

/// One wait of a thread, for as long as it was seen to last.
#[derive(Clone, Debug)]
pub struct Look {
    pub first_seen: BootTime,
    pub last_seen: BootTime,
    /// The thread's count of time slices, which tells this wait from the next.
    pub slices: Option<u64>,
    pub stack: Option<Arc<Stack>>,
    pub diagnosis: Diagnosis,
    /// The global variable that holds the lock, as a stack of one address.
    pub variable: Option<Arc<Stack>>,
}

pub struct Process {
    pub space: Unwinder,
    pub waits: Waits,
    memory: Memory,
    /// It is wiped after each use.
    stack_bytes: Vec<u8>,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        let memory = Memory::of(pid);
        Self {
            space: Unwinder::new(memory.pid),
            waits: Waits::new(pid),
            memory,
            stack_bytes: vec![0; STACK_BYTES],
        }
    }

    /// None unless the thread stays blocked for as long as it takes to copy its stack.
    pub fn look(&mut self, task: TaskId, files: &TaskFiles, state: State) -> Option<Look> {
        self.look_at(task, files, Some(state))
    }

    /// As `look`, but only for the stack. Finding out what a thread waits for can take long.
    pub fn glance(&mut self, task: TaskId, files: &TaskFiles) -> Option<Look> {
        self.look_at(task, files, None)
    }

    fn look_at(&mut self, task: TaskId, files: &TaskFiles, state: Option<State>) -> Option<Look> {
        let slices = || files.schedstat().map(|totals| totals.slices);
        let (before, at) = (slices(), BootTime::now());
        let mut look = Look {
            first_seen: at,
            last_seen: at,
            slices: before,
            stack: None,
            diagnosis: Diagnosis::default(),
            variable: None,
        };
        let Some(call) = files.syscall() else {
            look.diagnosis.wait.kind = kind_by_kernel_function(
                &crate::proc::task::read(task, "wchan").filter(|_| !files.shows_syscalls())?,
            )?;
            return (slices() == before).then_some(look);
        };
        let memory = self.memory;
        let copied = memory.read(call.stack_pointer, &mut self.stack_bytes).unwrap_or(0);
        let bytes = &mut self.stack_bytes[..copied];
        // A thread that has not had a CPU meanwhile has not changed its stack. In a burst of brief
        // waits, it is enough that one of the next few has the same registers.
        let again = briefly(|| files.syscall());
        let slices_since = slices().zip(before).map(|(after, before)| after.saturating_sub(before));
        if slices_since == Some(0) || again == Some(call) && slices_since.is_none_or(|it| it <= 3) {
            if let Some(state) = state {
                look.diagnosis = self.waits.diagnose(task, &call, state);
            }
            let registers = Registers::of_blocked_thread(call.stack_pointer, call.program_counter);
            let has_stayed = || slices() == before && files.syscall() == Some(call);
            look.stack =
                self.space.unwind_blocked(task, registers, bytes, has_stayed).map(Arc::new);
        }
        bytes.fill(0);
        look.stack.as_ref()?;
        let variable = look.diagnosis.futex.and_then(|address| self.space.variable(address));
        look.variable =
            variable.map(|frame| Arc::new(Stack { frames: vec![frame], is_cut: false }));
        Some(look)
    }

    /// Why some of its functions have no names.
    pub fn notes(&self) -> impl Iterator<Item = Label> {
        self.space.notes().into_iter()
    }

    /// A lock can pass from one holder to the next while a thread waits for it.
    pub fn look_again(
        &mut self,
        task: TaskId,
        files: &TaskFiles,
        before: &Look,
        at: BootTime,
    ) -> Option<Look> {
        before.diagnosis.futex?;
        let diagnosis = self.waits.diagnose(task, &files.syscall()?, State::Sleeping);
        let is_news = diagnosis.futex == before.diagnosis.futex
            && diagnosis.wait.kind != WaitKind::Futex
            && diagnosis.blocker != before.diagnosis.blocker;
        is_news.then(|| Look { first_seen: at, last_seen: at, diagnosis, ..before.clone() })
    }
}
