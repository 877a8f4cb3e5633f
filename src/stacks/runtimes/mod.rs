//! The runtimes whose functions are not those of the native stack. Each has a folder of its own.

mod interface;
mod jit;
mod python;

pub use interface::FrameReader;
pub use jit::jit_advice;

use crate::update::Module;
use interface::Runtime;

pub const RUNTIMES: &[&dyn Runtime] = &[&python::Python];

/// Whether the module's functions are the same whichever script it runs.
pub fn is_interpreter(module: &Module) -> bool {
    RUNTIMES.iter().any(|runtime| runtime.is_interpreter(module))
}

/// Whether a frame with this source file is in an interpreter or in its standard library.
pub fn is_runtime_code(module: &Module, source: &str) -> bool {
    is_interpreter(module) || RUNTIMES.iter().any(|it| it.is_library_code(module, source))
}

/// How a process of this name can have the objects of its runtime counted in the heap.
pub fn heap_advice(process_name: &str) -> Option<&'static str> {
    RUNTIMES.iter().find_map(|runtime| runtime.heap_advice(process_name))
}
