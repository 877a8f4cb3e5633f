//! The source of a process's memory and CPU time. None of its files makes the target wait.

use super::stop::Stops;
use crate::source::interface::Source;
use crate::source::pending_update::PendingUpdate;
use procfs::process::Stat;
use profmon_proc::{Proc, Status, status_of, ticks_to_ns};
use profmon_update::System;
use std::sync::Arc;

pub struct Totals {
    proc: Arc<Proc>,
    stops: Stops,
    /// The kernel's name for the process, which an `exec` changes.
    command: String,
}

impl Source for Totals {
    fn read(&mut self, out: &mut PendingUpdate) {
        if !out.is_running() {
            return;
        }
        let stat = self.proc.read(|process| {
            // `stat` is read last, so it shows whether lines of `status` are missing due to an exit.
            let (status, stat) = (status_of(process), process.stat().ok());
            out.system = stat.as_ref().and_then(|stat| system(&status, stat)).unwrap_or(out.system);
            out.process.stop =
                self.stops.look(process, stat.as_ref().map(|it| it.state), out.now_ns);
            stat
        });
        // A probe gives the name itself.
        let own = stat.filter(|it| it.pid as u32 == self.proc.pid() && !out.process.has_probe);
        if let Some(Stat { comm, .. }) = own.filter(|it| it.comm != self.command) {
            self.command = comm;
            out.process.name =
                self.proc.names().into_iter().next().unwrap_or(out.process.name.clone());
        }
    }
}

impl Totals {
    pub fn new(proc: Arc<Proc>) -> Self {
        Self { proc, stops: Stops::default(), command: String::new() }
    }
}

/// None once the process has let go of its memory.
fn system(status: &Status, stat: &Stat) -> Option<System> {
    (stat.vsize > 0).then(|| System {
        runtime_heap_bytes: None,
        virtual_bytes: status.bytes("VmSize").or(Some(stat.vsize)),
        virtual_peak_bytes: status.bytes("VmPeak"),
        resident_bytes: status.bytes("VmRSS").or(Some(stat.rss * procfs::page_size())),
        resident_peak_bytes: status.bytes("VmHWM"),
        anonymous_bytes: status.bytes("RssAnon"),
        file_bytes: status.bytes("RssFile"),
        shared_bytes: status.bytes("RssShmem"),
        cpu_ns: Some(ticks_to_ns(stat.utime + stat.stime)),
    })
}
