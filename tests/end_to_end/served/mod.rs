//! Requests that are timed from the sockets of servers without a probe. The clients' timings are the truth.

mod calm;
mod causes;
mod client;
mod postgres;
mod servers;
mod watcher;

pub use client::Client;
pub use servers::Shop;
pub use watcher::isolated_ahead;
