//! The real binary against real processes, real shared memory and a real terminal.
#![warn(clippy::disallowed_methods)]

mod all_clear;
mod c_sdk;
mod causes;
mod clocks;
mod command;
mod compiler;
mod deadline;
mod exactness;
mod export;
mod finding;
mod fixtures;
mod gate;
mod heap_pitfalls;
mod host;
mod host_processes;
mod host_surroundings;
mod isolation;
mod manual;
mod monitor;
mod own_cost;
mod post_mortem;
mod program;
mod pty;
mod recording;
mod regions;
mod report;
mod run;
mod run_signals;
mod serve;
mod signal_state;
mod site_exports;
mod sites;
mod surface;
mod terminal;
mod untrusted;
