//! A handle on one process in `/proc`.

use super::status::{Status, Text};
use anyhow::{Result, bail};
use procfs::process::{MemoryMaps, Process, Stat, StatFlags};
use procfs::{FromBufRead, ProcError};
use profmon_probe::segment::program_name;
use profmon_units::{BootTime, Nanos, SECOND};
use profmon_update::label::Label;

/// An open `/proc/PID`, which never turns into another process when the pid is used again.
pub struct Proc {
    pub process: Process,
    pub started_ns: BootTime,
    /// The pid as the process knows it, in its own namespace.
    pub own_pid: u32,
    /// The real user first. It is never empty.
    pub uids: Vec<u32>,
}

pub fn ticks_to_ns(ticks: u64) -> Nanos {
    ticks * (SECOND / procfs::ticks_per_second())
}

/// The id under which `/proc` and the kernel show the process's memory and files. That is its pid,
/// unless its first thread has ended before the others.
pub fn living_id(pid: u32) -> u32 {
    let process = Process::new(pid as i32).ok();
    process.as_ref().and_then(other_thread).map_or(pid, |thread| thread.pid as u32)
}

/// None while the first thread lives.
fn other_thread(process: &Process) -> Option<Process> {
    process.stat().ok().filter(|stat| stat.state == 'Z')?;
    let other = process.tasks().ok()?.flatten().find(|task| task.tid != process.pid)?;
    Process::new(other.tid).ok()
}

pub fn status_of(process: &Process) -> Status {
    Status(process.read("status").unwrap_or_default())
}

impl Proc {
    /// None if there is no such process, or nothing but a zombie. A thread's id gives its process.
    pub fn open(pid: u32) -> Result<Option<Self>> {
        let read = |pid| {
            let process = Process::new(pid)?;
            Ok((status_of(&process), process.uid()?, process.stat()?, process))
        };
        let (status, owner, stat, process) = match read(pid as i32) {
            Ok(found) => found,
            Err(ProcError::PermissionDenied(_)) => {
                bail!("process {pid} belongs to another user; try again with sudo")
            }
            Err(_) => return Ok(None),
        };
        if let Some(leader) = status.numbers("Tgid").next().filter(|&it| it != u64::from(pid)) {
            return Self::open(leader as u32);
        }
        let uids: Vec<u32> = status.numbers("Uid").map(|uid| uid as u32).collect();
        Ok((!is_ending(&stat)).then(|| Self {
            process,
            started_ns: BootTime::ZERO + ticks_to_ns(stat.starttime),
            own_pid: status.own_id().unwrap_or(pid),
            uids: if uids.is_empty() { vec![owner] } else { uids },
        }))
    }

    pub fn pid(&self) -> u32 {
        self.process.pid as u32
    }

    /// Reads the process through a thread that lives.
    pub fn read<T>(&self, read: impl FnOnce(&Process) -> T) -> T {
        read(other_thread(&self.process).as_ref().unwrap_or(&self.process))
    }

    pub fn cpu_ns(&self) -> Nanos {
        self.process.stat().map_or(Nanos::ZERO, |stat| ticks_to_ns(stat.utime + stat.stime))
    }

    pub fn is_alive(&self) -> bool {
        self.process.stat().is_ok_and(|stat| !is_ending(&stat))
    }

    /// After its program has let go of its memory, only a process that called `exec` has some.
    pub fn runs_on(&self) -> bool {
        self.process.stat().is_ok_and(|stat| !is_ending(&stat) && stat.vsize > 0)
    }

    /// The names that the process goes by, the best first.
    pub fn names(&self) -> Vec<Label> {
        let Text(words) = self.read(|it| it.read("cmdline")).unwrap_or_default();
        let executable = self.read(Process::exe).unwrap_or_default();
        let kernels = self.process.stat().map(|stat| stat.comm).unwrap_or_default();
        let command = words.split('\0').next().unwrap_or_default();
        let executable = executable.to_string_lossy();
        let names = [
            program_name::best(command, &executable, &kernels),
            program_name::of_executable(&executable),
            program_name::of_kernel(&kernels),
            command,
        ];
        names.into_iter().filter(|name| !name.is_empty()).map(Label::from).collect()
    }

    pub fn status(&self) -> Status {
        self.read(status_of)
    }

    /// None if the process hides its memory map. Reading it can delay the process's page faults.
    pub fn maps(&self) -> Option<MemoryMaps> {
        let Text(maps) = self.read(|it| it.read("maps")).ok()?;
        MemoryMaps::from_buf_read(maps.as_bytes()).ok()
    }
}

/// A process whose first thread has ended lives on in its others.
fn is_ending(stat: &Stat) -> bool {
    let is_exiting = stat.flags & StatFlags::PF_EXITING.bits() != 0;
    (is_exiting || matches!(stat.state, 'Z' | 'X')) && stat.num_threads <= 1
}

/// The inode and the descriptor of each socket among a process's first `most` descriptors.
pub fn socket_inodes(pid: u32, most: usize) -> impl Iterator<Item = (u32, u32)> {
    let folder = format!("/proc/{}/fd", living_id(pid));
    super::task::numbered_entries(&folder).take(most).filter_map(move |descriptor| {
        let link = std::fs::read_link(format!("{folder}/{descriptor}")).ok()?;
        let inode = link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()?;
        Some((inode, descriptor))
    })
}
