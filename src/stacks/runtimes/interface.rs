//! What the monitor needs from the runtime of a language.

use crate::proc::Memory;
use crate::stacks::modules::Mapped;
use crate::stacks::unwind::Unwound;
use crate::units::BootTime;
use crate::update::{Module, TaskId};

/// A reader for one process, or else a sentence that tells the user why there is none.
pub type Recognised = Result<Box<dyn FrameReader>, String>;

/// What holds for every process with this runtime. Only `recognise` may look at a process, since
/// the other methods also serve recordings.
pub trait Runtime: Sync {
    /// None unless the module's symbols show that it holds this runtime.
    fn recognise(&self, mapped: &mut Mapped, memory: Memory) -> Option<Recognised>;

    /// Whether the module's functions are the same whichever program the runtime runs.
    fn is_interpreter(&self, module: &Module) -> bool;

    /// Whether a frame is in the runtime's standard library. `source` is its source file, if known.
    fn is_library_code(&self, module: &Module, source: &str) -> bool;

    /// How a process of this name can have its objects counted in the heap.
    fn heap_advice(&self, process_name: &str) -> Option<&'static str>;
}

/// Adds a runtime's own frames to the native stacks of one process.
pub trait FrameReader: Send {
    /// Is called in each round for a thread that is sampled, before its samples are unwound.
    fn note_running(&mut self, task: TaskId);

    /// For a sample that was taken at the time `at`, while the thread ran. `depths` has the stack
    /// pointer of each native frame.
    fn add_to_sample(
        &mut self,
        task: TaskId,
        at: BootTime,
        native: Unwound,
        depths: &[Option<u64>],
    ) -> Unwound;

    /// For a thread that is blocked now. None if it has no frames of this runtime.
    fn add_to_blocked(&mut self, task: TaskId, native: &Unwound) -> Option<Unwound>;
}
