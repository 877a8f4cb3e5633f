//! The workers of a server are its children that run the same executable.

use super::task;
use profmon_update::TaskId;
use std::os::unix::fs::MetadataExt;

fn executable(pid: u32) -> Option<(u64, u64)> {
    std::fs::metadata(format!("/proc/{pid}/exe")).ok().map(|it| (it.dev(), it.ino()))
}

pub fn workers_of(parent: u32) -> Vec<u32> {
    let Some(own) = executable(parent) else { return Vec::new() };
    task::children(parent).into_iter().filter(|child| executable(*child) == Some(own)).collect()
}

/// None unless the process is a worker.
pub fn master_of(pid: u32) -> Option<u32> {
    let parent = task::status(TaskId { pid, tid: pid }).numbers("PPid").next()? as u32;
    (executable(parent)? == executable(pid)?).then_some(parent)
}
