//! Finds the segments that a program under this `profmon run` made without being seen to.

use super::segment::Segment;
use super::segment_file::{SegmentFile, named_in};
use super::system::Proc;
use profmon_probe::segment::file::{FOLDER, FileName};
use std::path::{Path, PathBuf};

/// The segments that name this process as their collector, oldest first.
pub(super) fn left_for_us() -> Vec<(FileName, PathBuf)> {
    let named = named_in(Path::new(FOLDER));
    let mut ours: Vec<_> =
        named.filter(|(name, _)| name.collector == Some(std::process::id())).collect();
    ours.sort_by_key(|(name, _)| name.unique);
    ours
}

/// What else an ended program under this `run` has left behind.
pub(super) struct Remains {
    /// Of probes that it linked, and that `known` lacks.
    pub segments: Vec<Segment>,
    pub was_replaced: bool,
}

pub(super) fn remains(known: &[Segment]) -> Remains {
    let first = known.first().map(Segment::about).unwrap_or_default();
    let is_new =
        |file: &SegmentFile| known.iter().all(|it| it.file().identity() != file.identity());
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
