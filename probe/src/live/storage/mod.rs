//! The segment's file, and the allocation of blocks in it.

pub mod arena;
pub mod quick_view;
pub mod segment_file;
