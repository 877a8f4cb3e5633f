//! The observer against real processes, at each level of privilege.

mod answers;
mod harmless;
mod planted;
mod profile;
mod session;
mod stacks;
