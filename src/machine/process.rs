//! Reads the counters of one process. One that has not run costs a single system call.

use foldhash::HashMap;
use procfs::FromRead;
use procfs::process::{Io, Stat, StatFlags, StatM};
use profmon_proc::task;
use profmon_units::{BootTime, Nanos};
use profmon_update::TaskId;

/// A process that has not run is read all the same in one of this many scans. It may have been woken
/// and be waiting for a CPU, or have lost memory to swap.
const REREAD_EVERY: u32 = 16;
/// Of a larger process, only this many threads are read.
const MOST_THREADS: usize = 512;

/// What a process has done between two scans.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub cpu: Nanos,
    /// That of its worst thread.
    pub cpu_wait: Nanos,
    /// The bytes read and written. None for a process of another user.
    pub transferred: Option<[u64; 2]>,
    pub major_faults: u64,
}

#[derive(Default)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts from the kernel")]
pub struct Process {
    pub started: BootTime,
    pub parent: u32,
    /// The kernel's name for it.
    pub name: String,
    /// Whether it runs the program that it was forked from.
    pub is_fork: bool,
    /// Whether it is a thread of the kernel, or a zombie.
    pub is_hidden: bool,
    pub is_uninterruptible: bool,
    pub resident_bytes: u64,
    pub anonymous_bytes: u64,
    /// Since the scan before.
    pub activity: Activity,
    /// The threads that have run since then, and the first one if it is not asleep.
    pub active_threads: Vec<u32>,
    is_awake: bool,
    totals: Activity,
    /// By thread, its count of time slices and its total wait for a CPU.
    threads: HashMap<u32, (u64, Nanos)>,
}

fn read<T: FromRead>(pid: u32, file: &str) -> Option<T> {
    T::from_file(format!("/proc/{pid}/{file}")).ok()
}

/// Any user may read this clock of any process, and it is far cheaper than a file of `/proc`.
#[allow(unsafe_code)]
fn cpu_time(pid: u32) -> Option<Nanos> {
    const SCHEDULER_CLOCK: libc::clockid_t = 2;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`. The id is the one that `clock_getcpuclockid` would give.
    let result =
        unsafe { libc::clock_gettime(!(pid as i32) << 3 | SCHEDULER_CLOCK, &raw mut time) };
    (result == 0).then(|| Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64))
}

pub fn waits_for_disk(task: TaskId) -> bool {
    Stat::from_file(task::path(task, "stat")).is_ok_and(|stat| stat.state == 'D')
}

impl Process {
    /// `scan` counts the scans from 0. None if the process has ended.
    pub fn read(&mut self, pid: u32, scan: u32) -> Option<()> {
        let (cpu, is_known) =
            (cpu_time(pid)?, self.started > BootTime::ZERO || !self.name.is_empty());
        let is_due = pid.wrapping_add(scan).is_multiple_of(REREAD_EVERY);
        self.active_threads.clear();
        self.activity = Activity {
            transferred: self.totals.transferred.map(|_| [0; 2]),
            ..Activity::default()
        };
        if is_known && !is_due && (self.is_hidden || cpu == self.totals.cpu && !self.is_awake) {
            return Some(());
        }
        let stat: Stat = read(pid, "stat")?;
        let started = BootTime::ZERO + profmon_proc::ticks_to_ns(stat.starttime);
        let is_new = !is_known || started != self.started;
        if is_new {
            *self = Self { started, ..Self::default() };
        }
        let flags = StatFlags::from_bits_truncate(stat.flags);
        self.is_hidden =
            flags.contains(StatFlags::PF_KTHREAD) || stat.state == 'Z' && stat.num_threads == 1;
        (self.parent, self.is_fork) = (stat.ppid as u32, flags.contains(StatFlags::PF_FORKNOEXEC));
        (self.is_awake, self.is_uninterruptible) =
            (matches!(stat.state, 'R' | 'D'), stat.state == 'D');
        self.name = stat.comm;
        if self.is_hidden {
            return Some(());
        }
        let pages: StatM = read(pid, "statm")?;
        self.resident_bytes = pages.resident * procfs::page_size();
        self.anonymous_bytes = pages.resident.saturating_sub(pages.shared) * procfs::page_size();
        let transferred = read::<Io>(pid, "io").map(|it| [it.read_bytes, it.write_bytes]);
        let totals =
            Activity { cpu, transferred, major_faults: stat.majflt, cpu_wait: Nanos::ZERO };
        let before = std::mem::replace(&mut self.totals, totals);
        // All that a process has done is new if it began after the scan before.
        let before = if is_new && scan == 0 { totals } else { before };
        let had_transferred = before.transferred.unwrap_or_default();
        self.activity = Activity {
            cpu: cpu - before.cpu,
            transferred: transferred
                .map(|now| [0, 1].map(|it| now[it].saturating_sub(had_transferred[it]))),
            major_faults: stat.majflt.saturating_sub(before.major_faults),
            cpu_wait: Nanos::ZERO,
        };
        if self.activity.cpu > Nanos::ZERO || self.is_awake {
            self.read_threads(pid, stat.num_threads == 1);
        }
        Some(())
    }

    fn read_threads(&mut self, pid: u32, is_alone: bool) {
        let tasks: Vec<TaskId> = if is_alone {
            vec![TaskId { pid, tid: pid }]
        } else {
            task::all_of(pid).take(MOST_THREADS).collect()
        };
        let before = std::mem::take(&mut self.threads);
        for task in tasks {
            let text = task::read(task, "schedstat").unwrap_or_default();
            let figures: Vec<u64> = text.split_whitespace().flat_map(str::parse).collect();
            let [_, wait, slices] = figures[..] else { continue };
            let known = before.get(&task.tid);
            let waited = known.map_or(Nanos::ZERO, |it| Nanos(wait) - it.1);
            self.activity.cpu_wait = self.activity.cpu_wait.max(waited);
            if known.is_none_or(|it| it.0 != slices) || task.tid == pid && self.is_awake {
                self.active_threads.push(task.tid);
            }
            self.threads.insert(task.tid, (slices, Nanos(wait)));
        }
    }
}
