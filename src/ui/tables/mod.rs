//! The tables and charts that several screens show.

pub mod durations;
pub mod findings;
pub mod functions;
pub mod lanes;
pub mod marks;
pub mod processes;
pub mod requests;
pub mod sites;
pub mod threads;
pub mod tracks;
pub mod traffic;
