//! Finds out when a thread last ran, and so since when it has been in its wait.
//!
//! The scheduler notes that moment on a clock of the thread's CPU, which leaves out interrupts and
//! stolen time. The observer reads the same clock by looking at itself while it runs on that CPU.

use foldhash::HashMap;
use profmon_proc::task;
use profmon_units::{BootTime, MILLISECOND, Nanos, read_clock};
use profmon_update::TaskId;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// For each CPU, a moment and what the CPU's clock showed then.
#[derive(Default)]
pub struct CpuClocks(HashMap<u32, Option<(BootTime, Nanos)>>);

impl CpuClocks {
    pub fn last_run(&mut self, task: TaskId, cpu: u32) -> Option<BootTime> {
        let then = exec_start(&task::read(task, "sched")?)?;
        let (at, clock) = (*self.0.entry(cpu).or_insert_with(|| clock_of(cpu as usize)))?;
        Some(at - (clock - then)).filter(|_| then <= clock)
    }
}

fn clock_of(cpu: usize) -> Option<(BootTime, Nanos)> {
    // A CPU that the monitor may not use can be reserved for real-time work.
    let allowed =
        sched_getaffinity(None).ok().filter(|it| cpu < CpuSet::MAX_CPU && it.is_set(cpu))?;
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).ok()?;
    // Asking for its running time makes the scheduler note the present moment for this thread.
    read_clock(rustix::time::ClockId::ThreadCPUTime);
    let (own, at) = (std::fs::read_to_string("/proc/thread-self/sched"), BootTime::now());
    sched_setaffinity(None, &allowed).ok()?;
    Some((at, exec_start(&own.ok()?)?))
}

fn exec_start(sched: &str) -> Option<Nanos> {
    // The first line holds the thread's name, which can be anything.
    let line = sched.lines().rfind(|line| line.starts_with("se.exec_start"))?;
    let milliseconds: f64 = line.rsplit(' ').next()?.parse().ok()?;
    Some(Nanos((milliseconds * MILLISECOND.as_f64()) as u64)).filter(|it| *it > Nanos::ZERO)
}
