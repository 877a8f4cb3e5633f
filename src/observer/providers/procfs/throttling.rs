//! For how long the CPU quota of a process's cgroup, or of one above it, has held the process back.

use super::files::reread;
use crate::events::Event;
use crate::providers::outlet::Outlet;
use profmon_proc::cgroup_folders;
use profmon_units::{BootTime, Nanos, SECOND};
use std::fs::{self, File};
use std::path::Path;

/// A process can be moved, and a quota can be set, at any time.
const SEARCH_EVERY: Nanos = SECOND.times(2);

#[derive(Default)]
pub struct Throttling {
    /// The `cpu.stat` of each cgroup that has a quota, with its latest total.
    limited: Vec<(File, Nanos)>,
    next_search: BootTime,
    total: Nanos,
}

impl Throttling {
    pub fn read(&mut self, out: &mut Outlet) {
        for (file, known) in &mut self.limited {
            let total = reread(file, throttled_total).unwrap_or(*known);
            self.total += total - std::mem::replace(known, total);
        }
        let now = BootTime::now();
        if now >= self.next_search {
            let folders = cgroup_folders(out.pid, "cpu")
                .unwrap_or_default()
                .into_iter()
                .filter(|it| has_quota(it));
            let files = folders.filter_map(|folder| File::open(folder.join("cpu.stat")).ok());
            self.limited = files
                .filter_map(|file| reread(&file, throttled_total).map(|total| (file, total)))
                .collect();
            self.next_search = now + SEARCH_EVERY;
        }
        out.events.extend((!self.limited.is_empty()).then_some(Event::Throttled(now, self.total)));
    }
}

/// Version 2 of cgroups counts in microseconds, and version 1 in nanoseconds.
fn throttled_total(stat: &str) -> Option<Nanos> {
    stat.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_usec", value) => Some(Nanos(value.parse().ok()?) * 1000),
        ("throttled_time", value) => Some(Nanos(value.parse().ok()?)),
        _ => None,
    })
}

fn has_quota(folder: &Path) -> bool {
    let mut settings = ["cpu.max", "cpu.cfs_quota_us"]
        .into_iter()
        .flat_map(|name| fs::read_to_string(folder.join(name)));
    settings.any(|text| text.starts_with(|first: char| first.is_ascii_digit()))
}
