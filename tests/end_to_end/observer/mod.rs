//! The observer against real processes, at each level of privilege.

mod planted;
mod session;
