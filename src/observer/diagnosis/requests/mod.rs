//! Requests that are timed from sockets: their totals, and where the time of the slow ones went.

mod explain;
mod fibers;
mod parts;
mod publisher;
#[cfg(test)]
mod tests;
mod timeline;
mod tracker;
mod turns;

pub use tracker::{Requests, poll_every};
