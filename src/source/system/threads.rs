//! The source of each thread's totals. None of its files makes the target wait.

use crate::source::interface::Source;
use crate::source::pending_update::PendingUpdate;
use procfs::process::Task;
use profmon_probe::segment::program_name;
use profmon_proc::{Proc, ticks_to_ns};
use profmon_proc::{Status, Text};
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::OsThread;
use std::collections::HashMap;
use std::sync::Arc;

/// Among more threads than this, each has its switches, faults and I/O read only every few seconds.
const MOST_READ_IN_FULL: usize = 32;
const LONGEST_TURN: usize = 8;

pub struct Threads {
    proc: Arc<Proc>,
    read_ns: BootTime,
    known: HashMap<u32, OsThread>,
    readings: usize,
}

impl Source for Threads {
    /// Threads are read once a second, since each takes several files, and again at the end.
    fn read(&mut self, out: &mut PendingUpdate) {
        let now_ns = BootTime::now();
        let elapsed_ns = now_ns - self.read_ns;
        if !out.is_running() || elapsed_ns < SECOND && !out.is_closing {
            return;
        }
        let turns = if out.is_last() {
            1
        } else {
            self.known.len().div_ceil(MOST_READ_IN_FULL).clamp(1, LONGEST_TURN)
        };
        let is_turn_of = |task: &Task| (task.tid as usize + self.readings).is_multiple_of(turns);
        let tasks = self.proc.process.tasks().into_iter().flatten().flatten();
        let threads: Vec<OsThread> =
            tasks.filter_map(|task| self.thread(&task, elapsed_ns, is_turn_of(&task))).collect();
        self.readings += 1;
        self.read_ns = now_ns;
        self.known = threads.iter().map(|thread| (thread.tid, thread.clone())).collect();
        out.update.os_threads = Some(threads).filter(|threads| !threads.is_empty());
    }
}

impl Threads {
    pub fn new(proc: Arc<Proc>) -> Self {
        Self { proc, read_ns: BootTime::ZERO, known: HashMap::new(), readings: 0 }
    }

    fn thread(&self, task: &Task, elapsed_ns: Nanos, is_its_turn: bool) -> Option<OsThread> {
        let before = self.known.get(&(task.tid as u32));
        // A kernel without the scheduler's statistics gives zeros.
        let scheduler = task.schedstat().ok().filter(|it| it.pcount > 0);
        let cpu_ns = scheduler.as_ref().map(|it| Nanos(it.sum_exec_runtime));
        let runnable_ns = scheduler.map(|it| Nanos(it.run_delay));
        let mut thread = match before {
            // Most threads of a large process have not run, and so their counts have not changed.
            Some(before) if cpu_ns == Some(before.cpu_ns) => before.clone(),
            Some(before) if !is_its_turn && cpu_ns.is_some() && before.load > Some(0.0) => {
                OsThread { cpu_ns: cpu_ns?, ..before.clone() }
            }
            _ => totals(task, cpu_ns)?,
        };
        // A share of the short time before the last reading would be mostly noise.
        if elapsed_ns < SECOND {
            (thread.load, thread.runnable_share) =
                before.map(|it| (it.load, it.runnable_share)).unwrap_or_default();
            return Some(OsThread { runnable_ns, ..thread });
        }
        let share = |now: Nanos, before: Nanos| (now - before).share_of(elapsed_ns).min(1.0) as f32;
        thread.load = before.map(|before| share(thread.cpu_ns, before.cpu_ns));
        thread.runnable_share = before.and_then(|it| Some(share(runnable_ns?, it.runnable_ns?)));
        Some(OsThread { runnable_ns, ..thread })
    }
}

fn totals(task: &Task, cpu_ns: Option<Nanos>) -> Option<OsThread> {
    let stat = task.stat().ok()?;
    let status = Status(task.read::<_, Text>("status").unwrap_or_default());
    let io = task.io().ok();
    Some(OsThread {
        tid: stat.pid as u32,
        name: program_name::of_kernel(&stat.comm).into(),
        cpu_ns: cpu_ns.unwrap_or_else(|| ticks_to_ns(stat.utime + stat.stime)),
        waits: status.numbers("voluntary_ctxt_switches").next(),
        preemptions: status.numbers("nonvoluntary_ctxt_switches").next(),
        minor_faults: Some(stat.minflt),
        major_faults: Some(stat.majflt),
        read_bytes: io.map(|io| io.rchar),
        written_bytes: io.map(|io| io.wchar),
        ..OsThread::default()
    })
}
