//! The code that a process has mapped: its executable, its libraries, and what a JIT compiler made.
//!
//! A module is what is mapped, and not what its path names now. Unwinding, naming and the runtimes
//! all read it as an `ElfFile`.

mod copy;
mod elf_file;
mod image;
mod mapped;
mod perf_map;
mod region;
mod space;

pub use elf_file::{ElfFile, Stamp};
pub use mapped::{Mapped, MemoryMap};
pub use space::AddressSpace;
