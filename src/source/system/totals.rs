//! The source of a process's memory and CPU time. None of its files makes the target wait.

use super::proc::{Proc, ticks_to_ns};
use super::stop::Stops;
use crate::source::interface::Source;
use crate::source::pending_update::PendingUpdate;
use crate::units::{BootTime, Nanos, SECOND};
use crate::update::{OsThread, System};
use procfs::process::Stat;
use profmon_probe::segment::program_name;
use std::collections::HashMap;
use std::sync::Arc;

pub struct Totals {
    proc: Arc<Proc>,
    stops: Stops,
    threads_read_ns: BootTime,
    thread_cpu_ns: HashMap<u32, Nanos>,
}

fn cpu_ns(stat: &Stat) -> Nanos {
    ticks_to_ns(stat.utime + stat.stime)
}

impl Source for Totals {
    fn read(&mut self, out: &mut PendingUpdate) {
        if out.is_running() {
            out.system = self.system().unwrap_or(out.system);
            out.process.stop = self.stops.look(&self.proc.process, out.now_ns);
            out.update.os_threads = self.threads(BootTime::now());
        }
    }
}

impl Totals {
    pub fn new(proc: Arc<Proc>) -> Self {
        Self {
            proc,
            stops: Stops::default(),
            threads_read_ns: BootTime::ZERO,
            thread_cpu_ns: HashMap::new(),
        }
    }

    /// None once the process has let go of its memory.
    fn system(&self) -> Option<System> {
        // `stat` is read last, so it shows whether lines of `status` are missing due to an exit.
        let status = self.proc.status();
        let stat = self.proc.process.stat().ok().filter(|stat| stat.vsize > 0)?;
        Some(System {
            virtual_bytes: status.bytes("VmSize").or(Some(stat.vsize)),
            virtual_peak_bytes: status.bytes("VmPeak"),
            resident_bytes: status.bytes("VmRSS").or(Some(stat.rss * procfs::page_size())),
            resident_peak_bytes: status.bytes("VmHWM"),
            anonymous_bytes: status.bytes("RssAnon"),
            file_bytes: status.bytes("RssFile"),
            shared_bytes: status.bytes("RssShmem"),
            cpu_ns: Some(cpu_ns(&stat)),
        })
    }

    /// Threads are read once a second, since each takes a file and counts in steps of 10 ms.
    fn threads(&mut self, now_ns: BootTime) -> Option<Vec<OsThread>> {
        let elapsed_ns = Some(now_ns - self.threads_read_ns).filter(|&ns| ns >= SECOND)?;
        let thread = |stat: Stat| {
            let (tid, cpu_ns) = (stat.pid as u32, cpu_ns(&stat));
            let used_ns = self.thread_cpu_ns.get(&tid).map(|before| cpu_ns - *before);
            let load = used_ns.map(|ns| ns.share_of(elapsed_ns) as f32);
            OsThread { tid, name: program_name::of_kernel(&stat.comm).into(), cpu_ns, load }
        };
        let stats = self.proc.process.tasks().ok()?.flatten().filter_map(|task| task.stat().ok());
        let threads: Vec<OsThread> = stats.map(thread).collect();
        self.threads_read_ns = now_ns;
        self.thread_cpu_ns = threads.iter().map(|thread| (thread.tid, thread.cpu_ns)).collect();
        (!threads.is_empty()).then_some(threads)
    }
}
