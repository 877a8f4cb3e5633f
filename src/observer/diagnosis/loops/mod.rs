//! Inferred ticks: the passes of each thread's event loop, or the calls of the function of `--tick`.

mod event_loop;
mod finder;
mod lane;
mod polling;
mod publisher;
mod scouts;
mod stopwatch;

pub use finder::Loops;
pub use publisher::Publisher;
pub use scouts::Scouts;
