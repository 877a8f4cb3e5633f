//! Finds who had the CPU or the disk that a thread was waiting for.

use super::spans::{Span, overlap};
use crate::history::History;
use profmon_units::{BootTime, MILLISECOND, Nanos, SECOND};
use profmon_update::label::Label;
use profmon_update::{Activity, Competitor, DiskUser, TaskId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const MOST_COMPETITORS: usize = 16;
const MOST_DISK_USERS: usize = 3;
/// What was handed to a disk this long before a wait may still be ahead in its queue.
const QUEUED_FOR: Nanos = MILLISECOND.times(100);
/// Any disk moves this much in a few milliseconds.
const FEWEST_BYTES: u64 = 1 << 20;

/// Who ran during the spans in which `waiting` was runnable, the busiest first.
pub fn competitors(history: &History, waiting: TaskId, spans: &[Span]) -> Vec<Competitor> {
    let waits: Vec<&Span> =
        spans.iter().filter(|span| span.activity == Activity::Runnable).collect();
    let Some(start) = waits.first().map(|span| span.time.start) else { return Vec::new() };
    let mut totals: BTreeMap<(u32, &Label), Nanos> = BTreeMap::new();
    for run in history.runs.iter().filter(|run| run.time.end > start && run.task != waiting) {
        let touched = waits[waits.partition_point(|span| span.time.end <= run.time.start)..].iter();
        let touched = touched.take_while(|span| span.time.start < run.time.end);
        let on_its_cpu = touched.filter(|span| span.cpu == Some(run.cpu));
        let shared: Nanos = on_its_cpu.map(|span| overlap(&span.time, &run.time)).sum();
        if shared > Nanos::ZERO {
            *totals.entry((run.task.pid, &run.name)).or_default() += shared.min(run.cpu_ns);
        }
    }
    let all = totals.into_iter().map(|((pid, name), cpu_ns)| Competitor {
        name: name.clone(),
        pid,
        cpu_ns,
    });
    let mut competitors: Vec<Competitor> = all.collect();
    competitors.sort_by_key(|it| Reverse(it.cpu_ns));
    competitors.truncate(MOST_COMPETITORS);
    competitors
}

/// The other processes that did much on the disks that `pid` was using, the busiest first.
pub fn disk_users(history: &History, pid: u32, time: &Range<BootTime>) -> Vec<DiskUser> {
    let lately = history.disk_uses.during(&(time.start - SECOND..time.end));
    let disks: BTreeSet<u32> =
        lately.filter(|(_, (_, user))| user.pid == pid).map(|(_, (disk, _))| *disk).collect();
    let mut totals = BTreeMap::<(u32, u32), DiskUser>::new();
    let uses = history.disk_uses.during(&(time.start - QUEUED_FOR..time.end));
    for (_, (disk, user)) in uses.filter(|(_, (disk, _))| disks.contains(disk)) {
        let total = totals.entry((user.pid, *disk)).or_default();
        // A process that is only starting still has its parent's name.
        *total = DiskUser { bytes: total.bytes + user.bytes, ..user.clone() };
    }
    let mut users: Vec<DiskUser> = totals.into_values().collect();
    users.sort_by_key(|user| Reverse(user.bytes));
    let least = users.first().map_or(0, |busiest| busiest.bytes / 4).max(FEWEST_BYTES);
    // The same bytes pass through each layer of a stacked device, so only a process's largest total counts.
    let mut seen = BTreeSet::from([pid]);
    users.retain(|user| user.bytes >= least && seen.insert(user.pid));
    users.truncate(MOST_DISK_USERS);
    users
}
