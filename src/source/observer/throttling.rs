//! For how long the CPU quota of a process's cgroup, or of one above it, held the process back.

use super::task::reread;
use crate::proc::cgroup_folders;
use crate::units::{BootTime, Nanos};
use std::collections::VecDeque;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};

const MOST_READINGS: usize = 1 << 12;

#[derive(Default)]
pub struct Throttling {
    /// The folder and the `cpu.stat` of each cgroup that has a quota.
    limited: Vec<(PathBuf, File)>,
    /// Each with the total so far. The kernel adds to it when the quota is renewed.
    readings: VecDeque<(BootTime, Nanos)>,
}

impl Throttling {
    /// A process can be moved, and a quota can be set, at any time.
    pub fn find_quotas(&mut self, pid: u32) {
        let folders =
            cgroup_folders(pid, "cpu").unwrap_or_default().into_iter().filter(|it| has_quota(it));
        let limited: Vec<_> = folders
            .filter_map(|it| Some((it.clone(), File::open(it.join("cpu.stat")).ok()?)))
            .collect();
        if !limited.iter().map(|it| &it.0).eq(self.limited.iter().map(|it| &it.0)) {
            *self = Self { limited, readings: VecDeque::new() };
        }
    }

    pub fn read(&mut self) {
        if self.readings.len() == MOST_READINGS {
            self.readings.pop_front();
        }
        let totals = self.limited.iter().filter_map(|(_, file)| reread(file, throttled_total));
        let Some(total) = totals.reduce(|sum, more| sum + more) else { return };
        // Of a run of equal totals, only the first and the last say anything.
        if self.readings.len() > 1 && self.readings.iter().rev().take(2).all(|(_, it)| *it == total)
        {
            self.readings.pop_back();
        }
        self.readings.push_back((BootTime::now(), total));
    }

    pub fn during(&self, time: &Range<BootTime>) -> Nanos {
        let first = self.readings.partition_point(|(at, _)| *at <= time.start).saturating_sub(1);
        let last = self.readings.partition_point(|(at, _)| *at < time.end);
        let totals = self.readings.get(first).zip(self.readings.get(last).or(self.readings.back()));
        totals.map_or(Nanos::ZERO, |(first, last)| last.1 - first.1)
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
