//! A segment's file: its name, and the lock that says whether its process lives.
//!
//! A pid cannot say that: pids are reused, differ between namespaces and survive `exec`. The probe
//! holds a lock on an open file description that only one page of mapping keeps open. No child
//! inherits that page and no `close` reaches it, so the lock ends exactly when the program does.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

pub const FOLDER: &str = "/dev/shm";

/// What a file name `profmon.<pid>.<unique>[.run<collector>]` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileName {
    /// In the process's own pid namespace.
    pub pid: u32,
    pub unique: u64,
    /// The pid of the `profmon run` that will read and remove the segment.
    pub collector: Option<u32>,
}

impl FileName {
    pub fn parse(name: &str) -> Option<Self> {
        let (pid, rest) = name.strip_prefix("profmon.")?.split_once('.')?;
        let (unique, collector) = match rest.split_once(".run") {
            Some((unique, collector)) => (unique, Some(collector.parse().ok()?)),
            None => (rest, None),
        };
        Some(Self {
            pid: pid.parse().ok()?,
            unique: u64::from_str_radix(unique, 16).ok()?,
            collector,
        })
    }

    /// Whether a `profmon run` is still there to collect the segment.
    pub fn awaits_collector(self) -> bool {
        self.collector.is_some_and(process_exists)
    }
}

pub(crate) fn process_exists(pid: u32) -> bool {
    // SAFETY: signal 0 only asks. It is refused for a process of another user, which so exists.
    pid as i32 > 0
        && (unsafe { libc::kill(pid as i32, 0) } == 0
            || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM))
}

impl std::fmt::Display for FileName {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "profmon.{}.{:x}", self.pid, self.unique)?;
        self.collector.map_or(Ok(()), |collector| write!(out, ".run{collector}"))
    }
}

/// Opens for reading, without following a symlink or waiting on a FIFO.
///
/// # Errors
/// Those of `open`.
pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

pub(crate) fn lock(file: &File) -> io::Result<()> {
    whole_file_lock(file, libc::F_OFD_SETLK).map(drop)
}

/// Whether the segment's program still runs. Asking takes no lock, so it disturbs nobody.
pub fn is_locked(file: &File) -> bool {
    whole_file_lock(file, libc::F_OFD_GETLK)
        .is_ok_and(|found| i32::from(found.l_type) != libc::F_UNLCK)
}

/// Whether the segment may be removed: its program has ended, and is not just about to lock it.
pub fn is_dead(file: &File) -> bool {
    // The magic is written after the lock is taken, so it is read before the lock is asked for.
    let mut magic = [0; 8];
    let complete = file.read_exact_at(&mut magic, 0).is_ok() && magic != [0; 8];
    let age =
        file.metadata().and_then(|about| about.modified()).ok().and_then(|at| at.elapsed().ok());
    (complete || age.is_some_and(|age| age > Duration::from_secs(60))) && !is_locked(file)
}

fn whole_file_lock(file: &File, command: libc::c_int) -> io::Result<libc::flock> {
    let mut lock =
        libc::flock { l_type: libc::F_WRLCK as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: the descriptor is open, and both commands take a `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock),
        _ => Err(io::Error::last_os_error()),
    }
}
