//! The files in `/proc/PID/task/TID` that the observer polls.
//!
//! They are read up to a thousand times a second, so they are kept open, and only the few fields
//! that matter are parsed.

pub use crate::proc::numbered_entries;
use crate::units::{BootTime, Nanos};
pub use crate::update::TaskId;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The scheduler's running totals. It adds to `run` at each of its own ticks and context switches,
/// and to `delay` when the thread gets a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedstat {
    pub run: Nanos,
    pub delay: Nanos,
    /// How often the thread has got a CPU.
    pub slices: u64,
}

impl Schedstat {
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split_whitespace().map(|field| field.parse().ok());
        Some(Self {
            run: Nanos(fields.next()??),
            delay: Nanos(fields.next()??),
            slices: fields.next()??,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Running, or waiting for a CPU.
    Ready,
    Sleeping,
    /// A sleep that signals do not end, as for a disk.
    Uninterruptible,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub state: State,
    pub minor_faults: u64,
    pub major_faults: u64,
    /// Where it last ran, or is waiting to.
    pub cpu: u32,
    pub is_real_time: bool,
}

impl Stat {
    /// None for a thread that has ended.
    pub fn parse(text: &str) -> Option<Self> {
        // The name may hold spaces and parentheses. The first field after it is number 3 in proc(5).
        let fields: Vec<&str> = text.rsplit_once(") ")?.1.splitn(40, ' ').collect();
        let field = |number: usize| fields.get(number - 3)?.trim_end().parse::<u64>().ok();
        let state = match *fields.first()? {
            "R" => State::Ready,
            "D" => State::Uninterruptible,
            "T" | "t" => State::Stopped,
            "Z" | "X" => return None,
            _ => State::Sleeping,
        };
        let real_time = [libc::SCHED_FIFO, libc::SCHED_RR, libc::SCHED_DEADLINE];
        let is_real_time = field(41).is_some_and(|policy| real_time.contains(&(policy as i32)));
        Some(Self {
            state,
            minor_faults: field(10)?,
            major_faults: field(12)?,
            cpu: field(39)? as u32,
            is_real_time,
        })
    }
}

/// Where a blocked thread entered the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Syscall {
    /// None outside a system call, as in a page fault.
    pub number: Option<i64>,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    pub program_counter: u64,
}

/// Makes attempts for a moment, until one succeeds. Reading the system call of a thread that has
/// only just blocked can itself take a scheduler tick, so the time is limited and not the number.
pub fn briefly<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    const LONGEST: Nanos = Nanos(100_000);
    let end = BootTime::now() + LONGEST;
    attempt().or_else(|| {
        std::iter::from_fn(|| (BootTime::now() < end).then(&mut attempt)).flatten().next()
    })
}

impl Syscall {
    /// None for a thread that is not blocked.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split_whitespace();
        let number: i64 = fields.next()?.parse().ok()?;
        let hex = |field: &str| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok();
        let words: Vec<u64> = fields.map(hex).collect::<Option<_>>()?;
        let (arguments, &[stack_pointer, program_counter]) = words.split_last_chunk()?;
        let arguments = arguments.try_into().unwrap_or_default();
        Some(Self {
            number: (number >= 0).then_some(number),
            arguments,
            stack_pointer,
            program_counter,
        })
    }
}

/// An open file stays with its thread, even when the id is used again.
pub struct TaskFiles {
    stat: File,
    schedstat: Option<File>,
    syscall: Option<File>,
}

impl TaskFiles {
    pub fn open(task: TaskId) -> Option<Self> {
        let open = |name| File::open(crate::proc::task::path(task, name)).ok();
        // The permission is checked at each read, and not when the file is opened.
        let syscall = open("syscall").filter(|file| reread(file, |_| Some(())).is_some());
        Some(Self { stat: open("stat")?, schedstat: open("schedstat"), syscall })
    }

    pub fn shows_syscalls(&self) -> bool {
        self.syscall.is_some()
    }

    pub fn stat(&self) -> Option<Stat> {
        reread(&self.stat, Stat::parse)
    }

    pub fn schedstat(&self) -> Option<Schedstat> {
        reread(self.schedstat.as_ref()?, Schedstat::parse)
    }

    pub fn syscall(&self) -> Option<Syscall> {
        reread(self.syscall.as_ref()?, Syscall::parse)
    }
}

/// Parses the present content of a small file that the kernel makes up at each read.
pub fn reread<T>(file: &File, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut bytes = [0; 1024];
    let length = file.read_at(&mut bytes, 0).ok()?;
    parse(&String::from_utf8_lossy(&bytes[..length]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_of_stat() {
        let text = "7 (a) R (b) D 1 7 7 0 -1 4194304 91 0 0 0 0 0 0 0 -51 0 1 0 5 2 3 4 5 6 7 0 0 0 0 0 0 0 0 0 17 3 50 1 0 0\n";
        let expected = Stat {
            state: State::Uninterruptible,
            minor_faults: 91,
            major_faults: 0,
            cpu: 3,
            is_real_time: true,
        };
        assert_eq!(Stat::parse(text), Some(expected));
    }

    #[test]
    fn syscall_has_three_forms() {
        let call = Syscall::parse("230 0x0 0x0 0x7f00 0x7f40 0x0 0x0 0x7fe8 0x5503\n").unwrap();
        assert_eq!(
            (call.number, call.arguments[2], call.stack_pointer),
            (Some(230), 0x7f00, 0x7fe8)
        );
        let fault = Syscall::parse("-1 0x7fe8 0x5503\n").unwrap();
        assert_eq!((fault.number, fault.program_counter), (None, 0x5503));
        assert_eq!(Syscall::parse("running\n"), None);
    }
}
