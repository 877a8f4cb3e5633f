//! Call stacks: from a thread's registers to frames, and from frames to names.
//!
//! Each folder imports only those before it: `tables`, `modules`, `names`, `unwind`, `runtimes`.
//! An `Unwinder` puts them together for one process.
#![allow(missing_docs, clippy::missing_errors_doc, clippy::return_self_not_must_use)]

mod modules;
mod names;
mod runtimes;
mod tables;
mod unwind;
mod unwinder;

pub use modules::{Mapped, MemoryMap};
pub use names::demangled;
pub use runtimes::{
    Content, Frames, Objects, PartlyUsed, Pool, ProfiledSite, Roots, RuntimeHeap, heap_of,
};

pub use names::{
    Namer, SymbolFolders, ask, functions_of, hurry, name_again, never_wait_for_downloads,
};
pub use runtimes::{Collection, Lock, RuntimeState, Task, TaskCount, TaskState};
pub use runtimes::{Library, Purpose, heap_advice, is_interpreter, library_of, purpose_of};
pub use tables::{FIRST_ARGUMENT, PERF_REGISTER_MASK, Registers, STACK_POINTER};
pub use unwind::{Unwound, WaitSite};
pub use unwinder::Unwinder;
