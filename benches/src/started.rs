//! A process that a row has started, and what it has cost.

use anyhow::{Context, Result, ensure};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

/// Dropping it kills the process and its children.
pub struct Started {
    child: Child,
    is_reaped: bool,
}

/// With the process's children.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu: Duration,
    pub peak_mib: f64,
}

impl Started {
    pub fn new(command: &mut Command) -> Result<Self> {
        Self::spawn(command.stdout(Stdio::null()))
    }

    /// For a process whose output is read through `pipes`.
    pub fn talking(command: &mut Command) -> Result<Self> {
        Self::spawn(command.stdout(Stdio::piped()))
    }

    fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn();
        let child = child.with_context(|| {
            format!("cannot run {}; is it installed?", command.get_program().display())
        })?;
        Ok(Self { child, is_reaped: false })
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn pipes(&mut self) -> Result<(&mut ChildStdin, &mut ChildStdout)> {
        self.child
            .stdin
            .as_mut()
            .zip(self.child.stdout.as_mut())
            .context("the process has no pipes")
    }

    /// The process and its children.
    fn family(&self) -> Vec<i32> {
        let pid = self.child.id().cast_signed();
        let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        children.unwrap_or_default().split_whitespace().flat_map(str::parse).chain([pid]).collect()
    }

    /// With that of its living children.
    pub fn cpu_time(&self) -> Duration {
        let of_process = |pid| {
            let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
            // SAFETY: both pointers are valid for their calls.
            unsafe {
                if libc::clock_getcpuclockid(pid, &raw mut clock) == 0 {
                    libc::clock_gettime(clock, &raw mut time);
                }
            }
            Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
        };
        self.family().into_iter().map(of_process).sum()
    }

    /// Ends it as Ctrl-C would.
    pub fn interrupt(self) -> Result<Cost> {
        // SAFETY: the process has not been waited for, so the pid is still its own.
        unsafe { libc::kill(self.child.id().cast_signed(), libc::SIGINT) };
        self.wait()
    }

    pub fn wait(mut self) -> Result<Cost> {
        let (pid, mut status) = (self.child.id().cast_signed(), 0);
        // SAFETY: zeros are a valid `rusage`, and both pointers are valid for the call.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            self.is_reaped = libc::wait4(pid, &raw mut status, 0, &raw mut usage) == pid;
            usage
        };
        let is_fine =
            status == 0 || libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGINT;
        ensure!(self.is_reaped && is_fine, "a process has failed, with the wait status {status}");
        let time =
            |it: libc::timeval| Duration::from_micros((it.tv_sec * 1_000_000 + it.tv_usec) as u64);
        Ok(Cost {
            cpu: time(usage.ru_utime) + time(usage.ru_stime),
            peak_mib: usage.ru_maxrss as f64 / 1024.0,
        })
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if !self.is_reaped {
            for pid in self.family().into_iter().rev() {
                // SAFETY: it takes no pointer.
                unsafe { libc::kill(pid, libc::SIGKILL) };
            }
            let _ = self.child.wait();
        }
    }
}
