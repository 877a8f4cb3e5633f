//! Finds the process that holds a file lock.
//!
//! `/proc/locks` would tell, but reading it waits tens of milliseconds for the kernel and holds up
//! every file lock on the machine. So the descriptors of other processes are searched instead.

use profmon_proc::numbered_entries;
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::TaskId;
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use std::fs;

const LONGEST_SEARCH: Nanos = MILLISECOND.times(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileLock {
    /// Locks from `flock` and from `fcntl` do not conflict with each other.
    pub is_flock: bool,
    pub is_exclusive: bool,
    pub first_byte: u64,
    pub last_byte: u64,
}

impl FileLock {
    fn conflicts_with(self, other: Self) -> bool {
        self.is_flock == other.is_flock
            && (self.is_exclusive || other.is_exclusive)
            && self.first_byte <= other.last_byte
            && other.first_byte <= self.last_byte
    }

    /// From a line of `fdinfo`, with the pid that took the lock if the kernel knows it.
    fn parse(line: &str) -> Option<(Self, Option<u32>)> {
        let fields: Vec<&str> = line.strip_prefix("lock:")?.split_whitespace().collect();
        let &[_, class, _, access, pid, _, first, last] = &fields[..] else { return None };
        let lock = Self {
            is_flock: class == "FLOCK",
            is_exclusive: access == "WRITE",
            first_byte: first.parse().ok()?,
            last_byte: last.parse().unwrap_or(u64::MAX),
        };
        Some((lock, pid.parse().ok()))
    }
}

/// The device and the inode of an open file. The same path can be another file in another container.
fn identity(pid: u32, descriptor: u32) -> Option<(u32, u32, u64)> {
    // The file's server may be what hangs, so it must not be asked.
    let link = format!("/proc/{pid}/fd/{descriptor}");
    let about = statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::INO).ok()?;
    Some((about.stx_dev_major, about.stx_dev_minor, about.stx_ino))
}

/// The process that keeps this thread from taking `wanted` on its `descriptor`.
pub fn holder(TaskId { pid, tid }: TaskId, descriptor: u32, wanted: FileLock) -> Option<u32> {
    let file = identity(tid, descriptor)?;
    let give_up = BootTime::now() + LONGEST_SEARCH;
    // Processes that share a file were often started together.
    let mut others: Vec<u32> = numbered_entries("/proc").collect();
    others.sort_by_key(|other| other.abs_diff(pid));
    let descriptors = others.into_iter().flat_map(|other| {
        numbered_entries(&format!("/proc/{other}/fd")).map(move |number| (other, number))
    });
    let mut on_same_file =
        descriptors.take_while(|_| BootTime::now() < give_up).filter(|&(other, number)| {
            (other, number) != (pid, descriptor) && identity(other, number) == Some(file)
        });
    on_same_file.find_map(|(other, number)| {
        let info = fs::read_to_string(format!("/proc/{other}/fdinfo/{number}")).ok()?;
        let (_, taker) = info
            .lines()
            .filter_map(FileLock::parse)
            .find(|(held, _)| held.conflicts_with(wanted))?;
        // A child inherits a lock with the descriptor, and keeps it when the taker has ended.
        let taker = taker.filter(|taker| fs::exists(format!("/proc/{taker}")).unwrap_or(false));
        // A process's own `fcntl` locks never block it.
        Some(taker.unwrap_or(other)).filter(|&holder| holder != pid || wanted.is_flock)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_overlapping_lock_of_the_same_class_conflicts() {
        let (held, pid) =
            FileLock::parse("lock:\t1: POSIX  ADVISORY  READ 4711 fe:00:77 100 EOF").unwrap();
        let wanted =
            FileLock { is_flock: false, is_exclusive: true, first_byte: 0, last_byte: 100 };
        assert_eq!(pid, Some(4711));
        assert!(held.conflicts_with(wanted));
        assert!(!held.conflicts_with(FileLock { last_byte: 99, ..wanted }));
        assert!(!held.conflicts_with(FileLock { is_exclusive: false, ..wanted }));
        assert!(!held.conflicts_with(FileLock { is_flock: true, ..wanted }));
    }
}
