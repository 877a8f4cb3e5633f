//! The one loop that follows processes, for `attach`, `record`, `run` and `serve`.
//!
//! A `Follower` reads processes on a thread of its own and hands their updates to a `Sink`, so that
//! a slow terminal, a paused screen or a slow client loses nothing.

mod followed;
mod follower;
mod sink;

pub use followed::Followed;
pub use follower::{Follower, UPDATE_EVERY};
pub use sink::{Pace, Sink};
