//! The files of a thread that are polled. For a followed thread they are kept open.

use crate::events::{Progress, Schedstat, Stat, State};
use crate::providers::quota::{DESCRIPTORS, Share};
use crate::providers::waits::Syscall;
use procfs::FromRead;
use profmon_proc::task;
use profmon_units::Nanos;
use profmon_update::TaskId;
use profmon_update::label::Label;
use std::fs::File;
use std::os::unix::fs::FileExt;

const NAMES: [&str; 3] = ["stat", "schedstat", "syscall"];

pub struct TaskFiles {
    pub task: TaskId,
    open: Option<([Option<File>; 3], Share)>,
}

impl TaskFiles {
    pub fn new(task: TaskId) -> Self {
        Self { task, open: None }
    }

    /// Without descriptors to spare, each read opens its file anew.
    pub fn keep_open(&mut self, keeps: bool) {
        if keeps != self.open.is_some() {
            let share = keeps.then(|| DESCRIPTORS.take(NAMES.len(), false)).flatten();
            self.open = share.map(|share| {
                (NAMES.map(|name| File::open(task::path(self.task, name)).ok()), share)
            });
        }
    }

    fn read<T>(&self, index: usize, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        match &self.open {
            Some((files, _)) => reread(files[index].as_ref()?, parse),
            None => reread(&File::open(task::path(self.task, NAMES[index])).ok()?, parse),
        }
    }

    /// The thread's name and state. None if it has ended.
    pub fn stat(&self) -> Option<(Label, Stat)> {
        let stat = self.read(0, |text| procfs::process::Stat::from_read(text.as_bytes()).ok())?;
        let state = match stat.state {
            'R' => State::Ready,
            'D' => State::Uninterruptible,
            'T' | 't' => State::Stopped,
            'Z' | 'X' => return None,
            _ => State::Sleeping,
        };
        let real_time = [libc::SCHED_FIFO, libc::SCHED_RR, libc::SCHED_DEADLINE];
        let summary = Stat {
            state,
            minor_faults: stat.minflt,
            major_faults: stat.majflt,
            cpu_ticks: [stat.utime, stat.stime],
            cpu: stat.processor.unwrap_or(0) as u32,
            is_real_time: stat.policy.is_some_and(|policy| real_time.contains(&(policy as i32))),
            threads: stat.num_threads as u32,
        };
        Some((stat.comm.as_str().into(), summary))
    }

    pub fn schedstat(&self) -> Option<Schedstat> {
        let totals =
            self.read(1, |text| procfs::process::Schedstat::from_read(text.as_bytes()).ok())?;
        Some(Schedstat {
            run: Nanos(totals.sum_exec_runtime),
            delay: Nanos(totals.run_delay),
            slices: totals.pcount,
        })
    }

    pub fn syscall(&self) -> Option<Syscall> {
        self.read(2, Syscall::parse)
    }

    pub fn may_read_syscall(&self) -> bool {
        self.read(2, |_| Some(())).is_some()
    }

    pub fn progress(&self) -> Option<Progress> {
        let io = task::read(self.task, "io")
            .and_then(|text| procfs::process::Io::from_read(text.as_bytes()).ok());
        Some(Progress {
            sleeps: task::status(self.task).numbers("voluntary_ctxt_switches").next()?,
            transfers: io.map_or(0, |io| io.syscr + io.syscw),
        })
    }
}

/// Parses the present content of a small file that the kernel makes up at each read.
pub fn reread<T>(file: &File, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut bytes = [0; 1024];
    let length = file.read_at(&mut bytes, 0).ok()?;
    parse(&String::from_utf8_lossy(&bytes[..length]))
}
