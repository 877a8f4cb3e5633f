//! The pieces that screens are made of. Each gets only the data that it draws.

pub mod axis;
pub mod bars;
pub mod chart;
pub mod findings;
pub mod flame;
pub mod graph;
pub mod grid;
pub mod hop;
pub mod list;
pub mod panel;
pub mod source;
pub mod states;
pub mod table;
pub mod tiles;
pub mod trace;
