//! The real binary against real processes, real shared memory and a real terminal.

mod c_sdk;
mod command;
mod compiler;
mod program;
mod recording;
mod report;
