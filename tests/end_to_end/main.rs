//! The real binary against real processes, real shared memory and a real terminal.

mod c_sdk;
mod clocks;
mod command;
mod compiler;
mod exactness;
mod export;
mod gate;
mod isolation;
mod post_mortem;
mod program;
mod recording;
mod report;
mod sites;
