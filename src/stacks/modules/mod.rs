//! The code that a process has mapped: its executable, its libraries, and what a JIT compiler made.

mod image;
mod perf_map;
mod space;

pub use space::AddressSpace;
