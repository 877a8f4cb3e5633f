//! The real binary against real processes, real shared memory and a real terminal.

mod command;
mod program;
mod recording;
mod report;
