//! The segment's file, and the allocation of blocks in it.

pub mod arena;
pub mod octaves;
pub mod segment_file;
