//! Counts the heap, keeps its history, and samples its call sites.

pub mod counts;
pub mod early;
pub mod flaws;
mod history;
pub mod region;
pub mod sites;
