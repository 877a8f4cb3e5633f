//! The segments that the processes under this `profmon run` leave for it.

use super::reader::ProcessReader;
use super::remains::left_for_us;
use super::segment::Segment;
use super::segment_file::SegmentFile;
use super::system::Proc;
use profmon_probe::segment::file;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Removes the segments of ended processes, a while after it has handed them out.
#[derive(Default)]
pub struct Children {
    /// Each with whether it was dead at the last look.
    known: HashMap<PathBuf, bool>,
    /// By pid and `About::run`.
    followed: HashSet<(u32, u64)>,
}

fn is_dead(path: &Path) -> bool {
    SegmentFile::open(path).is_ok_and(|it| file::is_dead(&it.file))
}

impl Children {
    /// The processes since the last call, oldest first. Each reader that was handed out has to be
    /// read between two calls.
    pub fn newcomers(&mut self) -> Vec<ProcessReader> {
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
    fn follow(&mut self, path: PathBuf) -> Option<ProcessReader> {
        let file = SegmentFile::open(&path).ok().filter(SegmentFile::is_complete)?;
        // Anybody can name a file, but only root's children can become another user.
        let user = rustix::process::geteuid();
        if !user.is_root() && file.about.uid() != user.as_raw() {
            return None;
        }
        let about = Segment::open(file).ok()?.about();
        // The reader of a process takes in the probe that its program links.
        let is_own_process =
            about.starts_with_program || !self.followed.contains(&(about.pid, about.run));
        let reader = if is_own_process {
            Some(ProcessReader::of_files(vec![SegmentFile::open(&path).ok()?]).ok()?.under_run())
        } else {
            None
        };
        self.followed.insert((about.pid, about.run));
        self.known.insert(path, false);
        reader
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        for (name, path) in left_for_us() {
            // A process may be killed before it has finished its segment.
            let is_unfinished = SegmentFile::open(&path).is_ok_and(|file| !file.is_complete());
            if is_dead(&path) || is_unfinished && matches!(Proc::open(name.pid), Ok(None)) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
