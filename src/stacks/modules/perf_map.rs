//! Names code that a JIT compiler has made, from the lines that it appends to `/tmp/perf-PID.map`.
//!
//! Each line has a start and a size in hexadecimal, and a name. Addresses are named when a stack is
//! unwound, because the compiler may later put other code in their place.

use profmon_proc::{Memory, living_id, task};
use profmon_units::{BootTime, MILLISECOND, Nanos};
use profmon_update::label::Label;
use profmon_update::{Module, TaskId};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

const TIME_BETWEEN_OPENS: Nanos = MILLISECOND.times(250);
/// A large file is read over several batches, so that the observer's rounds go on.
const MOST_BYTES_AT_ONCE: u64 = 1 << 20;
const LONGEST_NAME: usize = 1024;
const MOST_BYTES_KEPT: usize = 128 << 20;
/// Compilers check their assumptions before they make a frame.
const PROLOGUE_BYTES: u64 = 256;
/// Both encodings of `mov rbp, rsp`, or else `mov x29, sp`.
const SETS_FRAME_POINTER: &[&[u8]] = if cfg!(target_arch = "x86_64") {
    &[&[0x48, 0x89, 0xe5], &[0x48, 0x8b, 0xec]]
} else {
    &[&[0xfd, 0x03, 0x00, 0x91]]
};

#[derive(Default)]
pub struct PerfMap {
    pid: u32,
    file: Option<File>,
    next_open: BootTime,
    /// Why a file that exists is not used.
    refusal: Option<&'static str>,
    read_bytes: u64,
    read_in_batch: Option<BootTime>,
    /// Until the end of the file has been reached, later lines may replace the known ones.
    is_behind: bool,
    entries: Entries,
    /// Set once a stack has had code without a name.
    unnamed: Option<Arc<Module>>,
}

impl PerfMap {
    pub fn new(pid: u32) -> Self {
        Self { pid, ..Self::default() }
    }

    /// The function at this address and the line that it starts in, which is 0 if not known.
    pub fn frame(&mut self, address: u64, batch: BootTime) -> Option<(Arc<Module>, u64)> {
        if self.read_in_batch.replace(batch) != Some(batch) {
            self.read();
        }
        self.entries.frame(address).filter(|_| !self.is_behind)
    }

    /// Whether the function at this address visibly sets the frame pointer near its start.
    pub fn sets_frame_pointer(&mut self, address: u64, memory: Memory) -> bool {
        let Some((&start, entry)) = self.entries.by_start.range_mut(..=address).next_back() else {
            return false;
        };
        *entry.sets_frame_pointer.get_or_insert_with(|| {
            let mut prologue = vec![0; (entry.end - start).min(PROLOGUE_BYTES) as usize];
            let has =
                |code: &[u8], wanted: &[u8]| code.windows(wanted.len()).any(|it| it == wanted);
            memory.fill(start, &mut prologue)
                && SETS_FRAME_POINTER.iter().any(|it| has(&prologue, it))
        })
    }

    pub fn unnamed_frame(&mut self) -> (Arc<Module>, u64) {
        let unnamed = || Arc::new(Module::of_function("(JIT code)".into(), Module::JIT.into()));
        (self.unnamed.get_or_insert_with(unnamed).clone(), 0)
    }

    pub fn note(&self) -> Option<Label> {
        let note = match self.refusal {
            Some(reason) => {
                format!("The process's /tmp/perf-PID.map is not used, because {reason}.")
            }
            None if self.file.is_none() && self.unnamed.is_some() => "Code that is made at run time has no names. Have the process write /tmp/perf-PID.map.".into(),
            None => return None,
        };
        Some(note.as_str().into())
    }

    fn read(&mut self) -> Option<()> {
        if self.file.is_none() && BootTime::now() >= self.next_open {
            self.next_open = BootTime::now() + TIME_BETWEEN_OPENS;
            let opened = open(self.pid)?;
            (self.refusal, self.file) = (opened.as_ref().err().copied(), opened.ok());
        }
        let mut file = self.file.as_ref()?;
        let metadata = file.metadata().ok()?;
        // Some compilers write the whole file anew.
        if metadata.len() < self.read_bytes || metadata.nlink() == 0 {
            *self = Self::new(self.pid);
            return None;
        }
        self.is_behind = metadata.len() - self.read_bytes > MOST_BYTES_AT_ONCE;
        file.seek(SeekFrom::Start(self.read_bytes)).ok()?;
        let (mut new, mut line) = (BufReader::new(file.take(MOST_BYTES_AT_ONCE)), Vec::new());
        // The last line may be only half written.
        while new.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.read_bytes += line.len() as u64;
            self.entries.add(&line);
            line.clear();
        }
        if line.len() as u64 == MOST_BYTES_AT_ONCE || self.entries.bytes > MOST_BYTES_KEPT {
            let refusal = Some("it is too large");
            *self = Self { refusal, next_open: BootTime::MAX, ..Self::new(self.pid) };
        }
        Some(())
    }
}

/// None if there is no such file. Anyone can write to `/tmp`, so the file has to prove its origin.
fn open(pid: u32) -> Option<Result<File, &'static str>> {
    let status = task::status(TaskId { pid, tid: pid });
    let path = format!("tmp/perf-{}.map", status.own_id().unwrap_or(pid));
    let root = format!("/proc/{}/root", living_id(pid));
    let root = rustix::fs::open(root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    // Opening a FIFO or a device could block or have effects, so the file is examined first.
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let found = rustix::fs::openat2(&root, &path, flags, Mode::empty(), ResolveFlags::IN_ROOT)
        .or_else(|_| rustix::fs::openat(&root, &path, flags, Mode::empty()));
    let found = File::from(found.ok()?);
    let metadata = found.metadata().ok()?;
    Some(if !metadata.is_file() {
        Err("it is not a regular file")
    } else if metadata.uid() != 0
        && !status.numbers("Uid").any(|uid| uid == u64::from(metadata.uid()))
    {
        Err("it belongs to another user")
    } else if start_second(pid).is_some_and(|start| metadata.mtime() + 2 < start) {
        Err("it is older than the process")
    } else {
        let link = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&found));
        File::open(link).map_err(|_| "the monitor may not read it")
    })
}

/// When the process started, in seconds since 1970.
fn start_second(pid: u32) -> Option<i64> {
    let stat = procfs::process::Process::new(pid as i32).ok()?.stat().ok()?;
    Some((procfs::boot_time_secs().ok()? + stat.starttime / procfs::ticks_per_second()) as i64)
}

struct Entry {
    end: u64,
    name: Box<str>,
    frame: Option<(Arc<Module>, u64)>,
    sets_frame_pointer: Option<bool>,
}

/// By their start. No two overlap.
#[derive(Default)]
struct Entries {
    by_start: BTreeMap<u64, Entry>,
    bytes: usize,
}

impl Entries {
    /// A line replaces all code that it overlaps. One that cannot be parsed is passed over.
    fn add(&mut self, line: &[u8]) -> Option<()> {
        let line = String::from_utf8_lossy(&line[..line.len().min(LONGEST_NAME)]);
        let mut fields = line.trim().splitn(3, ' ');
        let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
        let (start, size) = (number()?, number().filter(|size| *size > 0)?);
        let entry = Entry {
            end: start.checked_add(size)?,
            name: fields.next()?.into(),
            frame: None,
            sets_frame_pointer: None,
        };
        let cost = |entry: &Entry| 2 * size_of::<Entry>() + entry.name.len();
        while let Some((&old_start, old)) = self.by_start.range(..entry.end).next_back()
            && old.end > start
        {
            self.bytes -= cost(old);
            self.by_start.remove(&old_start);
        }
        self.bytes += cost(&entry);
        self.by_start.insert(start, entry);
        Some(())
    }

    fn frame(&mut self, address: u64) -> Option<(Arc<Module>, u64)> {
        let (_, entry) = self.by_start.range_mut(..=address).next_back()?;
        (address < entry.end)
            .then(|| entry.frame.get_or_insert_with(|| frame_of(&entry.name)).clone())
    }
}

/// V8 writes `JS:*load /srv/app.js:41:9`. The sign tells which of its compilers made the code, and is
/// left out so that a function has one name.
fn frame_of(name: &str) -> (Arc<Module>, u64) {
    let of_script = || {
        let kinds = ["JS:", "LazyCompile:", "Function:", "Script:", "Eval:"];
        let rest = kinds.iter().find_map(|kind| name.strip_prefix(kind))?;
        let rest = rest.trim_start_matches(['*', '~', '^', '+', '\'']);
        // Both a function's name and a path may hold spaces.
        let space = [" /", " file:"].iter().find_map(|start| rest.find(start));
        let (function, place) = rest.split_at(space.or_else(|| rest.rfind(' '))?);
        let (file, line) = place[1..].rsplit_once(':')?.0.rsplit_once(':')?;
        let function = if function.is_empty() { "(anonymous)" } else { function };
        Some((function, file.trim_start_matches("file://"), line.parse::<u32>().ok()?))
    };
    let (function, file, line) = of_script().unwrap_or((name, Module::JIT, 0));
    (Arc::new(Module::of_function(function.into(), file.into())), line.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text((module, line): (Arc<Module>, u64)) -> String {
        format!("{}|{}|{line}", module.function.as_ref().unwrap(), module.path)
    }

    #[test]
    fn later_lines_replace_what_they_overlap_and_bad_lines_are_passed_over() {
        let mut entries = Entries::default();
        let lines = "100 10 a\n110 10 b\n120 10 c\n0x118 0x4 d e\n\nzz 1 f\n100 0 g\n\
                     ffffffffffffffff 2 h\n100 10";
        lines.lines().for_each(|line| _ = entries.add(line.as_bytes()));
        let found = [0xff, 0x10f, 0x110, 0x118, 0x120, 0x130, u64::MAX];
        let found = found.map(|address| entries.frame(address).map(text).unwrap_or_default());
        assert_eq!(found, ["", "a|[jit]|0", "", "d e|[jit]|0", "c|[jit]|0", "", ""]);
    }

    #[test]
    fn a_name_from_v8_gives_the_function_its_file_and_its_first_line() {
        for (name, expected) in [
            ("JS:*load /srv/my app.js:41:9", "load|/srv/my app.js|41"),
            ("LazyCompile:~get size node:internal/url:7:1", "get size|node:internal/url|7"),
            ("JS:^ file:///srv/app.mjs:1:1", "(anonymous)|/srv/app.mjs|1"),
            ("Builtin:ArrayMap", "Builtin:ArrayMap|[jit]|0"),
        ] {
            assert_eq!(text(frame_of(name)), expected);
        }
    }
}
