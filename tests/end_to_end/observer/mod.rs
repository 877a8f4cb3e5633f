//! The observer against real processes, at each level of privilege.

mod answers;
mod chains;
mod harmless;
mod jit;
mod planted;
mod profile;
mod python;
mod session;
mod stacks;

pub use session::compile;
