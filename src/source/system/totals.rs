//! The source of a process's memory and CPU time. None of its files makes the target wait.

use super::stop::Stops;
use crate::proc::{Proc, ticks_to_ns};
use crate::source::interface::Source;
use crate::source::pending_update::PendingUpdate;
use crate::units::Nanos;
use crate::update::System;
use procfs::process::{Process, Stat};

use std::sync::Arc;

pub struct Totals {
    proc: Arc<Proc>,
    stops: Stops,
    /// The kernel's name for the process, which an `exec` changes.
    command: String,
}

fn cpu_ns(stat: &Stat) -> Nanos {
    ticks_to_ns(stat.utime + stat.stime)
}

impl Source for Totals {
    fn read(&mut self, out: &mut PendingUpdate) {
        if out.is_running() {
            self.follow_name(out);
            out.system = self.system().unwrap_or(out.system);
            out.process.stop = self.proc.read(|it| self.stops.look(it, out.now_ns));
        }
    }
}

impl Totals {
    pub fn new(proc: Arc<Proc>) -> Self {
        Self { proc, stops: Stops::default(), command: String::new() }
    }

    /// A probe gives the name itself.
    fn follow_name(&mut self, out: &mut PendingUpdate) -> Option<()> {
        let command = (!out.process.has_probe).then(|| self.proc.process.stat().ok())??.comm;
        if std::mem::replace(&mut self.command, command) != self.command {
            out.process.name = self.proc.names().into_iter().next()?;
        }
        Some(())
    }

    /// None once the process has let go of its memory.
    fn system(&self) -> Option<System> {
        // `stat` is read last, so it shows whether lines of `status` are missing due to an exit.
        let status = self.proc.status();
        let stat = self.proc.read(Process::stat).ok().filter(|stat| stat.vsize > 0)?;
        Some(System {
            runtime_heap_bytes: None,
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
}
