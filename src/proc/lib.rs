//! What `/proc` shows of any process, and that process's memory.
#![allow(missing_docs, clippy::missing_errors_doc, clippy::return_self_not_must_use)]

pub mod cgroup;
mod maps;
mod memory;
mod own_memory;
mod process;
mod resident;
mod scheduling;
mod status;
pub mod task;
mod workers;

pub use cgroup::cgroup_folders;
pub use maps::Mapping;
pub use memory::Memory;
pub use own_memory::{limit_kept_memory, resident_bytes, return_free_memory};
pub use process::{Proc, living_id, socket_inodes, status_of, ticks_to_ns};
pub use resident::{PAGE, ResidentMemory};
pub use scheduling::{Priority, ask_for_short_slices};
pub use status::{Status, Text};
pub use task::numbered_entries;
pub use workers::{master_of, workers_of};
