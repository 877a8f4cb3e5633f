//! Lists the processes that there are to follow, living and dead.

use super::find;
use super::reader::ProcessReader;
use super::segment::Segment;
use super::segment_file::{SegmentFile, identity, named_in, shown};
use anyhow::{Context, Result, bail};
use profmon_probe::segment::file::{self, FOLDER, FileName};
use profmon_proc::Proc;
use profmon_units::Nanos;
use profmon_update::State;
use profmon_update::label::Label;
use rustix::thread::{CapabilitySet, capabilities};
use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Listing {
    pub pid: u32,
    /// The best first; never empty.
    pub names: Vec<Label>,
    pub state: State,
    /// When its probe started, in nanoseconds since 1970. None without one that can be read.
    pub started_wall_ns: Option<i64>,
    pub segments: Vec<PathBuf>,
    /// Zero for a process that has ended.
    pub cpu_ns: Nanos,
}

impl Listing {
    pub fn open(&self) -> Result<ProcessReader> {
        if self.state == State::Running {
            return ProcessReader::of_process(self.pid)?
                .with_context(|| format!("process {} has just ended", self.pid));
        }
        ProcessReader::of_files(
            self.segments.iter().map(|path| SegmentFile::open(path)).collect::<Result<_>>()?,
        )
    }
}

fn procs() -> Vec<Proc> {
    let pids = procfs::process::all_processes().into_iter().flatten().flatten();
    let others = pids.map(|process| process.pid as u32).filter(|&pid| pid != std::process::id());
    others.filter_map(|pid| Proc::open(pid).ok().flatten()).collect()
}

/// The segments in our own `/dev/shm`, and in that of each container which we may look into.
fn named_anywhere(procs: &[Proc]) -> Vec<(FileName, PathBuf)> {
    let mut seen = HashSet::new();
    let folders =
        [FOLDER.into()].into_iter().chain(procs.iter().map(|it| find::folder_of(it.pid())));
    folders
        .filter(|folder| folder.metadata().is_ok_and(|about| seen.insert(identity(&about))))
        .flat_map(|folder| named_in(&folder))
        .collect()
}

fn living(proc: &Proc, segments: Vec<SegmentFile>) -> Listing {
    let paths = segments.iter().map(|segment| segment.path.clone()).collect();
    let about = segments.into_iter().find_map(|file| Some(Segment::open(file).ok()?.about()));
    let started_wall_ns = about.as_ref().map(|about| about.started_wall_ns);
    let mut names: Vec<Label> = about.map(|about| about.program).into_iter().collect();
    names.extend(proc.names());
    names.push(proc.pid().to_string().as_str().into());
    Listing {
        pid: proc.pid(),
        names,
        state: State::Running,
        started_wall_ns,
        segments: paths,
        cpu_ns: proc.cpu_ns(),
    }
}

/// With or without a probe. The kernel's own threads have no memory to show.
pub fn all_processes() -> Vec<Listing> {
    procs().iter().filter(|proc| proc.runs_on()).map(|proc| living(proc, Vec::new())).collect()
}

/// The living by pid, and then the dead, the latest first.
pub fn probed_processes() -> Vec<Listing> {
    let procs = procs();
    let named = named_anywhere(&procs);
    [living_among(&procs, &named), dead(&named)].concat()
}

/// Only the pids that `is_wanted` are looked into, since that can delay their page faults.
pub fn living_probed(is_wanted: impl Fn(u32) -> bool) -> Vec<Listing> {
    let procs: Vec<Proc> = procs().into_iter().filter(|proc| is_wanted(proc.pid())).collect();
    living_among(&procs, &named_anywhere(&procs))
}

fn living_among(procs: &[Proc], named: &[(FileName, PathBuf)]) -> Vec<Listing> {
    let pids: HashSet<u32> = named.iter().map(|(name, _)| name.pid).collect();
    let candidates = procs.iter().filter(|proc| pids.contains(&proc.own_pid));
    let listing = |proc| {
        let segments = find::new_segments(proc, &mut Vec::new()).ok()?;
        (!segments.is_empty()).then(|| living(proc, segments))
    };
    candidates.filter_map(listing).collect()
}

/// Anybody can put a file in `/dev/shm`, so only a user who may read all files looks at those of others.
fn is_ours(about: &Metadata) -> bool {
    let user = rustix::process::geteuid();
    let may_read_all =
        || capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::DAC_READ_SEARCH));
    user.is_root() || about.uid() == user.as_raw() || may_read_all()
}

fn open_dead(path: &Path) -> Option<SegmentFile> {
    SegmentFile::open(path).ok().filter(|it| is_ours(&it.about) && file::is_dead(&it.file))
}

fn dead(named: &[(FileName, PathBuf)]) -> Vec<Listing> {
    let mut runs: BTreeMap<_, Listing> = BTreeMap::new();
    for (name, path) in named {
        let Some(file) = open_dead(path) else { continue };
        let home = (file.about.dev(), file.about.uid());
        // One that cannot be read is listed too, so that opening it says why.
        let about = Segment::open(file).ok().map(|segment| segment.about());
        let run = about.as_ref().map_or(name.unique, |about| about.run);
        let listing = runs.entry((home, name.pid, run)).or_insert_with(|| Listing {
            pid: name.pid,
            state: about.as_ref().and_then(|about| about.exit).unwrap_or(State::Died),
            started_wall_ns: about.as_ref().map(|about| about.started_wall_ns),
            names: vec![about.map_or_else(|| "(unreadable)".into(), |about| about.program)],
            segments: Vec::new(),
            cpu_ns: Nanos::ZERO,
        });
        listing.segments.push(path.clone());
    }
    let mut listings: Vec<Listing> = runs.into_values().collect();
    listings.sort_by_key(|listing| std::cmp::Reverse(listing.started_wall_ns));
    listings
}

/// The latest of dead processes that go by the same pid or name, unless that would be a guess.
pub fn latest_of(dead: Vec<Listing>) -> Result<Option<Listing>> {
    let paths = || dead.iter().filter_map(|listing| listing.segments.first());
    let owners: HashSet<u32> = paths().filter_map(|it| Some(it.metadata().ok()?.uid())).collect();
    if owners.len() > 1 {
        let paths: Vec<String> = paths().map(|path| shown(path).to_string()).collect();
        bail!(
            "several users have left such a segment; give one of their paths: {}",
            paths.join(", ")
        );
    }
    Ok(dead.into_iter().next())
}

/// Whether there is a segment of this pid that only its owner and root may read.
pub fn has_foreign_segment(pid: u32) -> bool {
    let is_foreign = |path: &Path| path.symlink_metadata().is_ok_and(|about| !is_ours(&about));
    named_in(Path::new(FOLDER)).any(|(name, path)| name.pid == pid && is_foreign(&path))
}

/// Those in our own `/dev/shm` that no process writes and no `profmon run` is about to read.
pub fn dead_segments() -> Vec<(u32, PathBuf)> {
    let named = named_in(Path::new(FOLDER));
    let dead = named.filter(|(name, path)| !name.awaits_collector() && open_dead(path).is_some());
    dead.map(|(name, path)| (name.pid, path)).collect()
}
