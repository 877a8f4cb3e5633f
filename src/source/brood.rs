//! The segments that the processes under this `profmon run` leave for it.

use super::find::{self, SegmentFile};
use super::segment::{Segment, is_complete};
use super::system::Proc;
use super::watch::Watch;
use profmon_probe::segment::file::{self, FOLDER, FileName};
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Removes the segments of ended processes, a while after it has handed them out.
#[derive(Default)]
pub struct Brood {
    /// Each with whether it was dead at the last look.
    known: HashMap<PathBuf, bool>,
    /// By pid and `About::run`.
    followed: HashSet<(u32, u64)>,
}

/// Oldest first.
fn left_for_us() -> Vec<(FileName, PathBuf)> {
    let named = find::named_in(Path::new(FOLDER));
    let mut ours: Vec<_> =
        named.filter(|(name, _)| name.collector == Some(std::process::id())).collect();
    ours.sort_by_key(|(name, _)| name.unique);
    ours
}

fn is_dead(path: &Path) -> bool {
    SegmentFile::open(path).is_ok_and(|it| file::is_dead(&it.file))
}

impl Brood {
    /// The processes since the last call, oldest first. Each watch that was handed out has to be
    /// read between two calls.
    pub fn newcomers(&mut self) -> Vec<Watch> {
        self.known.retain(|path, was_dead| {
            let is_gone = *was_dead && std::fs::remove_file(path).is_ok();
            *was_dead = !is_gone && is_dead(path);
            !is_gone
        });
        let mut new = left_for_us();
        new.retain(|(_, path)| !self.known.contains_key(path));
        new.into_iter().filter_map(|(_, path)| self.follow(path)).collect()
    }

    /// What cannot be opened yet is tried again at the next call.
    fn follow(&mut self, path: PathBuf) -> Option<Watch> {
        let file = SegmentFile::open(&path).ok().filter(is_complete)?;
        // Anybody can name a file, but only root's children can become another user.
        let user = rustix::process::geteuid();
        if !user.is_root() && file.about.uid() != user.as_raw() {
            return None;
        }
        let about = Segment::open(file).ok()?.about();
        // The watch of a process takes in the probe that its program links.
        let is_own_process =
            about.starts_with_program || !self.followed.contains(&(about.pid, about.run));
        let watch = if is_own_process {
            Some(Watch::of_files(vec![SegmentFile::open(&path).ok()?]).ok()?.under_run())
        } else {
            None
        };
        self.followed.insert((about.pid, about.run));
        self.known.insert(path, false);
        watch
    }
}

impl Drop for Brood {
    fn drop(&mut self) {
        for (name, path) in left_for_us() {
            // A process may be killed before it has finished its segment.
            let is_unfinished = SegmentFile::open(&path).is_ok_and(|file| !is_complete(&file));
            if is_dead(&path) || is_unfinished && matches!(Proc::open(name.pid), Ok(None)) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

/// What else an ended program under this `run` has left behind.
pub(super) struct Remains {
    /// Of probes that it linked, and that `known` lacks.
    pub segments: Vec<Segment>,
    pub was_replaced: bool,
}

pub(super) fn remains(known: &[Segment]) -> Remains {
    let first = known.first().map(Segment::about).unwrap_or_default();
    let is_new = |file: &SegmentFile| {
        known.iter().all(|it| find::identity(&it.file().about) != find::identity(&file.about))
    };
    let runs_on = |proc: Proc| proc.started_ns <= first.started_ns && proc.runs_on();
    // The process is asked first: by the time that it has gone, its next program's segment is there.
    let mut was_replaced = Proc::open(first.pid).ok().flatten().is_some_and(runs_on);
    let same_pid = left_for_us().into_iter().filter(|(name, _)| name.pid == first.pid);
    let files = same_pid.filter_map(|(_, path)| SegmentFile::open(&path).ok().filter(is_new));
    let mut segments: Vec<Segment> = files.filter_map(|file| Segment::open(file).ok()).collect();
    segments.retain(|segment| {
        let about = segment.about();
        was_replaced |= about.starts_with_program && about.started_ns > first.started_ns;
        !about.starts_with_program && about.run == first.run && !segment.file().is_alive()
    });
    Remains { segments, was_replaced }
}
