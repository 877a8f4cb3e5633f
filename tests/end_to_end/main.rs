//! The real binary against real processes, real shared memory and a real terminal.

mod c_sdk;
mod clocks;
mod command;
mod compiler;
mod exactness;
mod export;
mod finding;
mod gate;
mod heap_pitfalls;
mod host;
mod host_processes;
mod host_surroundings;
mod isolation;
mod post_mortem;
mod program;
mod recording;
mod regions;
mod report;
mod run;
mod serve;
mod site_exports;
mod sites;
mod untrusted;
