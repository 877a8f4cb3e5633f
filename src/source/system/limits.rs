//! The source of what a process can run out of: descriptors, and its cgroup's memory and CPU.

use crate::source::interface::Source;
use crate::source::pending_update::PendingUpdate;
use procfs::process::LimitValue;
use profmon_proc::Proc;
use profmon_proc::cgroup::{cgroup_folders, numbers};
use profmon_units::{Nanos, SECOND, Time};
use profmon_update::{Limit, Resource};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const READ_EVERY: Nanos = SECOND.times(2);
/// A process can be moved to another cgroup, but rarely is.
const FIND_FOLDERS_EVERY: Nanos = SECOND.times(30);
/// Version 1 of cgroups writes "no limit" as a number near 2^63.
const UNLIMITED_BYTES: u64 = 1 << 62;
/// Memory is rounded to this, so that a recording of an idle process does not grow with each page.
const STEP_BYTES: u64 = 1 << 20;

pub struct Limits {
    proc: Arc<Proc>,
    next_read: Time,
    next_search: Time,
    memory_folders: Vec<PathBuf>,
    cpu_folders: Vec<PathBuf>,
    /// For each cgroup with a quota, when it was read and the CPU time that it had used by then.
    cpu_used: HashMap<PathBuf, (Time, Nanos)>,
}

impl Source for Limits {
    fn read(&mut self, out: &mut PendingUpdate) {
        let now_ns = out.now_ns;
        // Under `run`, most processes of a build end before their limits could matter.
        let is_too_young = out.is_wanted_from_start && now_ns.age() < READ_EVERY;
        if !out.is_running() || now_ns < self.next_read || is_too_young {
            return;
        }
        self.next_read = now_ns + READ_EVERY;
        if now_ns >= self.next_search {
            // A process is most often moved just after its start.
            self.next_search = now_ns + FIND_FOLDERS_EVERY.min(now_ns.age() / 2);
            let folders =
                |controller| cgroup_folders(self.proc.pid(), controller).unwrap_or_default();
            (self.memory_folders, self.cpu_folders) = (folders("memory"), folders("cpu"));
        }
        let limits = [
            (Resource::Descriptors, self.descriptors()),
            (
                Resource::CgroupMemory,
                tightest(self.memory_folders.iter().filter_map(|it| memory_limit(it))),
            ),
            (Resource::CgroupCpu, self.cpu(now_ns)),
        ];
        out.update.limits =
            Some(limits.into_iter().filter_map(|(it, limit)| Some((it, limit?))).collect());
    }
}

impl Limits {
    pub fn new(proc: Arc<Proc>) -> Self {
        Self {
            proc,
            next_read: Time::ZERO,
            next_search: Time::ZERO,
            memory_folders: Vec::new(),
            cpu_folders: Vec::new(),
            cpu_used: HashMap::new(),
        }
    }

    fn descriptors(&self) -> Option<Limit> {
        let process = &self.proc.process;
        let LimitValue::Value(most) = process.limits().ok()?.max_open_files.soft_limit else {
            return None;
        };
        Some(Limit { used: process.fd_count().ok()? as u64, most })
    }

    fn cpu(&mut self, now_ns: Time) -> Option<Limit> {
        let limits = self.cpu_folders.iter().filter_map(|folder| {
            let (most, used_ns) = cpu(folder)?;
            let (before_ns, used_before_ns) =
                self.cpu_used.insert(folder.clone(), (now_ns, used_ns))?;
            let cores = (used_ns - used_before_ns).share_of(now_ns - before_ns);
            Some(Limit { used: (cores * 1000.0).round() as u64, most })
        });
        tightest(limits)
    }
}

/// Each cgroup above the process's own can have a limit, and the first to be reached counts.
fn tightest(limits: impl Iterator<Item = Limit>) -> Option<Limit> {
    limits.max_by(|left, right| left.share().total_cmp(&right.share()))
}

pub fn memory_limit(folder: &Path) -> Option<Limit> {
    let number = |file, key: &str| numbers(folder, file, key).first().copied();
    let versions = [
        ("memory.max", "memory.current", ""),
        ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    ];
    versions.into_iter().find_map(|(limit, usage, prefix)| {
        let most = number(limit, "").filter(|&bytes| bytes < UNLIMITED_BYTES)?;
        let cache = ["active_file ", "inactive_file "]
            .map(|key| number("memory.stat", &format!("{prefix}{key}")));
        let used = cache.into_iter().flatten().fold(number(usage, "")?, u64::saturating_sub);
        Some(Limit { used: used / STEP_BYTES * STEP_BYTES, most })
    })
}

/// The quota in thousandths of a core, and the CPU time used so far.
fn cpu(folder: &Path) -> Option<(u64, Nanos)> {
    let number = |file, key| numbers(folder, file, key).first().copied();
    let (quota, period, used_ns) = match numbers(folder, "cpu.max", "")[..] {
        [quota, period] => (quota, period, Nanos(number("cpu.stat", "usage_usec ")?) * 1000),
        _ => (
            number("cpu.cfs_quota_us", "")?,
            number("cpu.cfs_period_us", "")?,
            Nanos(number("cpuacct.usage", "")?),
        ),
    };
    Some((quota.saturating_mul(1000).checked_div(period)?, used_ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cgroup(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        folder
    }

    #[test]
    fn memory_leaves_out_the_page_cache_in_either_version() {
        let second = cgroup(&[
            ("memory.max", "10485760\n"),
            ("memory.current", "9437184\n"),
            ("memory.stat", "anon 1\ninactive_file 2097152\nactive_file 1048576\n"),
        ]);
        let first = cgroup(&[
            ("memory.limit_in_bytes", "10485760\n"),
            ("memory.usage_in_bytes", "9437184\n"),
            ("memory.stat", "inactive_file 5\ntotal_inactive_file 3145728\n"),
        ]);
        for folder in [first, second] {
            assert_eq!(memory_limit(folder.path()), Some(Limit { used: 6 << 20, most: 10 << 20 }));
        }
    }

    #[test]
    fn a_quota_is_in_thousandths_of_a_core_and_no_limit_is_none() {
        let second = cgroup(&[("cpu.max", "50000 100000\n"), ("cpu.stat", "usage_usec 7\n")]);
        let first = cgroup(&[
            ("cpu.cfs_quota_us", "50000\n"),
            ("cpu.cfs_period_us", "100000\n"),
            ("cpuacct.usage", "7000\n"),
        ]);
        assert_eq!([cpu(first.path()), cpu(second.path())], [Some((500, Nanos(7000))); 2]);
        let unlimited = cgroup(&[
            ("cpu.max", "max 100000\n"),
            ("cpu.cfs_quota_us", "-1\n"),
            ("memory.max", "max\n"),
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory.usage_in_bytes", "1\n"),
        ]);
        assert_eq!((cpu(unlimited.path()), memory_limit(unlimited.path())), (None, None));
    }
}
