//! Unwind tables: how a caller's registers follow from those of its callee.

mod code;
mod derived;
mod frames;
mod registers;
mod rule;
mod table;

pub use code::Code;
pub use registers::{
    CODE_ADDRESS_MASK, FIRST_ARGUMENT, FRAME_POINTER, PERF_REGISTER_MASK, Registers, STACK_POINTER,
};
pub use rule::{Rule, StackCopy};
pub use table::Table;
