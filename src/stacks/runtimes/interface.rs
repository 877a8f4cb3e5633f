//! What the monitor needs from the runtime of a language.

use super::heap::RuntimeHeap;
use super::state::RuntimeState;
use crate::modules::Mapped;
use crate::unwind::{Unwound, Walker};
use profmon_proc::{Memory, ResidentMemory};
use profmon_units::BootTime;
use profmon_update::{Module, TaskId, WaitKind};

/// A reader for one process, or else a sentence that tells the user why there is none.
pub type Recognised = Result<Box<dyn FrameReader>, String>;

/// Code that the program's authors have not written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    /// The runtime itself, and the standard library of its language.
    Standard,
    /// A package that the program depends on.
    Dependency,
}

/// What a thread is doing while a function of its runtime is on its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It collects garbage, or waits for that. The words are as `a full garbage collection`.
    Collection(&'static str),
    Wait(WaitKind),
    /// A scheduler of tasks has nothing for it to run.
    Idle,
}

/// What holds for every process with this runtime. Only `recognise` may look at a process, since
/// the other methods also serve recordings.
pub trait Runtime: Sync {
    /// As its users call it.
    fn name(&self) -> &'static str;

    /// None unless the module's symbols show that it holds this runtime.
    fn recognise(&self, mapped: &mut Mapped, memory: Memory) -> Option<Recognised>;

    /// What a census can read of its heap. None unless the module holds this runtime.
    fn heap(&self, _mapped: &mut Mapped, _memory: &mut ResidentMemory) -> Option<RuntimeHeap> {
        None
    }

    /// Whether the module's functions are the same whichever program the runtime runs.
    fn is_interpreter(&self, _module: &Module) -> bool {
        false
    }

    /// None for the program's own code, and for that of other runtimes. `source` is the frame's source
    /// file, if known.
    fn library_of(&self, module: &Module, source: &str) -> Option<Library>;

    fn purpose_of(&self, _function: &str) -> Option<Purpose> {
        None
    }

    /// How a process of this name can have its objects counted in the heap.
    fn heap_advice(&self, _process_name: &str) -> Option<&'static str> {
        None
    }
}

/// Adds a runtime's own frames to the stacks of one process. Frames that lie on the thread's stack are
/// added by its `Walker`. The methods here are for frames that are kept elsewhere.
pub trait FrameReader: Walker + RuntimeState + Send {
    /// Whether a sample lacks something that has to be read soon after it.
    fn has_frames_apart(&self) -> bool {
        false
    }

    /// Whether the process's event loops are native functions.
    fn has_native_loops(&self) -> bool {
        false
    }

    /// Is called in each round for a thread that is sampled, before its samples are unwound.
    fn note_running(&mut self, _task: TaskId) {}

    /// For a sample that was taken at the time `at`, while the thread ran. `depths` has the stack
    /// pointer of each native frame.
    fn add_to_sample(
        &mut self,
        _task: TaskId,
        _at: BootTime,
        native: Unwound,
        _depths: &[Option<u64>],
    ) -> Unwound {
        native
    }

    /// For any sample. `linked` has the return addresses that the frame pointers led to when it was taken.
    fn add_linked(&mut self, native: Unwound, _linked: &[u64]) -> Unwound {
        native
    }

    /// For a thread that is blocked now. None if there is nothing to add.
    fn add_to_blocked(&mut self, _task: TaskId, _native: &Unwound) -> Option<Unwound> {
        None
    }
}
