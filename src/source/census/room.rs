//! How much more memory the monitor can take before its cgroup, or the system, runs out.

use crate::source::system::memory_limit;
use profmon_proc::cgroup::{cgroup_folders, numbers};
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const READ_EVERY: Duration = Duration::from_millis(50);

pub struct Room {
    folders: Vec<PathBuf>,
    latest: Cell<Option<(Instant, u64)>>,
}

impl Room {
    pub fn new() -> Self {
        let folders = cgroup_folders(std::process::id(), "memory").unwrap_or_default();
        Self { folders, latest: Cell::default() }
    }

    pub fn bytes(&self) -> u64 {
        if let Some((_, bytes)) = self.latest.get().filter(|it| it.0.elapsed() < READ_EVERY) {
            return bytes;
        }
        let system = numbers(Path::new("/proc"), "meminfo", "MemAvailable:");
        let system = system.first().map_or(u64::MAX, |kibibytes| kibibytes.saturating_mul(1024));
        let limits = self.folders.iter().filter_map(|folder| memory_limit(folder));
        let bytes = limits.map(|it| it.most.saturating_sub(it.used)).fold(system, u64::min);
        self.latest.set(Some((Instant::now(), bytes)));
        bytes
    }
}
