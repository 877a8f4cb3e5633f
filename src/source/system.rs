//! What `/proc` says of a process. None of these files makes the target wait.

use crate::label::Label;
use crate::units::{BootTime, Nanos, SECOND};
use crate::update::{OsThread, System};
use anyhow::{Result, bail};
use procfs::ProcError;
use procfs::process::{Process, Stat, StatFlags};
use std::collections::HashMap;
use std::path::Path;

/// An open `/proc/PID`, which never turns into another process when the pid is used again.
pub struct Proc {
    pub process: Process,
    pub started_ns: BootTime,
    /// As the process knows it, in its own namespace.
    pub own_pid: u32,
    pub uids: [u32; 4],
    tasks_read_ns: BootTime,
    task_cpu_ns: HashMap<u32, Nanos>,
}

fn ticks_to_ns(ticks: u64) -> Nanos {
    ticks * (SECOND / procfs::ticks_per_second())
}

fn cpu_ns(stat: &Stat) -> Nanos {
    ticks_to_ns(stat.utime + stat.stime)
}

impl Proc {
    /// None if there is no such process, or nothing but a zombie. A thread's id gives its process.
    pub fn open(pid: u32) -> Result<Option<Self>> {
        let read = |pid| {
            let process = Process::new(pid)?;
            Ok((process.stat()?, process.status()?, process))
        };
        let (stat, status, process) = match read(pid as i32) {
            Ok(found) => found,
            Err(ProcError::PermissionDenied(_)) => {
                bail!("process {pid} belongs to another user; try again with sudo")
            }
            Err(_) => return Ok(None),
        };
        if status.tgid != pid as i32 {
            return Self::open(status.tgid as u32);
        }
        Ok((!is_ending(&stat)).then(|| Self {
            process,
            started_ns: BootTime::ZERO + ticks_to_ns(stat.starttime),
            own_pid: status.nspid.and_then(|pids| pids.last().copied()).map_or(pid, |it| it as u32),
            uids: [status.ruid, status.euid, status.suid, status.fuid],
            tasks_read_ns: BootTime::ZERO,
            task_cpu_ns: HashMap::new(),
        }))
    }

    pub fn pid(&self) -> u32 {
        self.process.pid as u32
    }

    pub fn is_alive(&self) -> bool {
        self.process.stat().is_ok_and(|stat| !is_ending(&stat))
    }

    /// After its program has let go of its memory, only a process that called `exec` has some.
    pub fn runs_on(&self) -> bool {
        self.process.stat().is_ok_and(|stat| !is_ending(&stat) && stat.vsize > 0)
    }

    /// The names that it goes by, the best first. The kernel cuts its own at 15 bytes.
    pub fn names(&self) -> Vec<Label> {
        let command = self.process.cmdline().ok().and_then(|words| words.into_iter().next());
        let paths = command.map(Into::into).into_iter().chain(self.process.exe().ok());
        let file_name = |path: &Path| Some(Label::from(&*path.file_name()?.to_string_lossy()));
        let kernels = self.process.stat().ok().map(|stat| stat.comm.as_str().into());
        paths.filter_map(|path| file_name(&path)).chain(kernels).collect()
    }

    /// None once the process has let go of its memory.
    pub fn system(&self) -> Option<System> {
        let (stat, status) = (self.process.stat().ok()?, self.process.status().ok()?);
        let bytes = |kibibytes: Option<u64>| kibibytes.map(|amount| amount << 10);
        Some(System {
            virtual_bytes: Some(bytes(status.vmsize)?),
            virtual_peak_bytes: bytes(status.vmpeak),
            resident_bytes: bytes(status.vmrss),
            resident_peak_bytes: bytes(status.vmhwm),
            anonymous_bytes: bytes(status.rssanon),
            file_bytes: bytes(status.rssfile),
            shared_bytes: bytes(status.rssshmem),
            cpu_ns: Some(cpu_ns(&stat)),
        })
    }

    /// Once a second only: it takes a file for each thread, and they count in steps of 10 ms.
    pub fn tasks(&mut self, now_ns: BootTime) -> Option<Vec<OsThread>> {
        let elapsed_ns = Some(now_ns - self.tasks_read_ns).filter(|&ns| ns >= SECOND)?;
        let task = |stat: Stat| {
            let (tid, cpu_ns) = (stat.pid as u32, cpu_ns(&stat));
            let used_ns = self.task_cpu_ns.get(&tid).map(|before| cpu_ns - *before);
            let load = used_ns.map(|ns| ns.share_of(elapsed_ns) as f32);
            OsThread { tid, name: stat.comm.as_str().into(), cpu_ns, load }
        };
        let stats = self.process.tasks().ok()?.flatten().filter_map(|task| task.stat().ok());
        let tasks: Vec<OsThread> = stats.map(task).collect();
        self.tasks_read_ns = now_ns;
        self.task_cpu_ns = tasks.iter().map(|task| (task.tid, task.cpu_ns)).collect();
        (!tasks.is_empty()).then_some(tasks)
    }
}

/// A process whose first thread has ended lives on in its others.
fn is_ending(stat: &Stat) -> bool {
    stat.flags & StatFlags::PF_EXITING.bits() != 0 && stat.num_threads <= 1
}
