//! Steps from a stack frame to its caller by the unwind tables, so it needs no frame pointers.
//!
//! The C library's `backtrace` takes microseconds, allocates at first use, and may take the
//! loader's lock. This code follows three registers and caches each rule that it has read.

pub mod loader;
pub mod registers;
pub mod unwind_rule;
