//! The files of one thread, in `/proc/PID/task/TID`.

use super::status::{Status, Text};
use profmon_update::TaskId;
use profmon_update::label::Label;
use std::fs;

pub fn path(task: TaskId, file: &str) -> String {
    format!("/proc/{}/task/{}/{file}", task.pid, task.tid)
}

pub fn read(task: TaskId, file: &str) -> Option<String> {
    fs::read(path(task, file)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

pub fn name(task: TaskId) -> Option<Label> {
    Some(read(task, "comm")?.trim_end_matches('\n').into())
}

/// The thread's id as its own process knows it, which differs inside a container.
pub fn own_tid(task: TaskId) -> Option<u32> {
    Some(Status(Text(read(task, "status")?)).own_id().unwrap_or(task.tid))
}

/// The status of a thread that has ended has no lines.
pub fn status(task: TaskId) -> Status {
    Status(Text(read(task, "status").unwrap_or_default()))
}

pub fn all_of(pid: u32) -> impl Iterator<Item = TaskId> {
    numbered_entries(&format!("/proc/{pid}/task")).map(move |tid| TaskId { pid, tid })
}

/// The child processes of all of a process's threads.
pub fn children(pid: u32) -> Vec<u32> {
    let lists: String = all_of(pid).filter_map(|thread| read(thread, "children")).collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}

/// The entries of a folder whose names are numbers.
pub fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
