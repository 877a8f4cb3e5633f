//! The runtimes whose functions are not those of the native stack. Each has a folder of its own.

mod golang;
mod heap;
mod hotspot;
mod interface;
mod loops;
mod peek;
mod python;
mod recent;
mod state;
mod v8;

pub use heap::{Content, Frames, Objects, PartlyUsed, Pool, ProfiledSite, Roots, RuntimeHeap};
pub use interface::{FrameReader, Library, Purpose};
pub use state::{Collection, Lock, RuntimeState, Task, TaskCount, TaskState};

use interface::Runtime;
use profmon_update::Module;

pub const RUNTIMES: &[&dyn Runtime] = &[&python::Python, &golang::Go, &hotspot::HotSpot, &v8::V8];

/// Whether the module's functions are the same whichever script it runs.
pub fn is_interpreter(module: &Module) -> bool {
    RUNTIMES.iter().any(|runtime| runtime.is_interpreter(module))
}

/// None unless a frame with this source file is in a runtime, its standard library or a package for it.
pub fn library_of(module: &Module, source: &str) -> Option<Library> {
    let interpreter = is_interpreter(module).then_some(Library::Standard);
    interpreter.or_else(|| RUNTIMES.iter().find_map(|it| it.library_of(module, source)))
}

pub fn purpose_of(function: &str) -> Option<Purpose> {
    RUNTIMES.iter().find_map(|runtime| runtime.purpose_of(function))
}

/// How a process of this name can have the objects of its runtime counted in the heap.
pub fn heap_advice(process_name: &str) -> Option<&'static str> {
    RUNTIMES.iter().find_map(|runtime| runtime.heap_advice(process_name))
}

/// None unless the module holds a runtime whose heap can be read.
pub fn heap_of(
    mapped: &mut super::modules::Mapped,
    memory: &mut profmon_proc::ResidentMemory,
) -> Option<RuntimeHeap> {
    RUNTIMES.iter().find_map(|runtime| runtime.heap(mapped, memory))
}

#[cfg(test)]
mod damage;
