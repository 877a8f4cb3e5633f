//! The folder of `profmon watch`: which of its files are profmon's, and what each holds.

use super::tag::{Incident, Tag};
use std::cmp::Reverse;
use std::path::{Path, PathBuf};

pub const INCIDENTS: &str = "incidents";
pub const HISTORY: &str = "history";

#[derive(Clone, Debug)]
pub struct OwnFile {
    pub path: PathBuf,
    pub bytes: u64,
    pub tag: Tag,
}

/// An incident, and the recording that holds it.
#[derive(Clone, Debug)]
pub struct FiledIncident {
    pub incident: Incident,
    pub path: PathBuf,
}

pub fn is_watch_folder(folder: &Path) -> bool {
    [INCIDENTS, HISTORY].iter().all(|part| folder.join(part).is_dir())
}

/// The files in one part of the folder that `watch` wrote, the oldest first.
pub fn own_files(folder: &Path, part: &str) -> Vec<OwnFile> {
    let entries = std::fs::read_dir(folder.join(part)).into_iter().flatten().flatten();
    let own = entries.filter_map(|entry| {
        let about = entry.metadata().ok().filter(std::fs::Metadata::is_file)?;
        let tag = Tag::of_file(&entry.path()).filter(|tag| *tag.file == entry.file_name())?;
        Some(OwnFile { path: entry.path(), bytes: about.len(), tag })
    });
    let mut own: Vec<OwnFile> = own.collect();
    // A name begins with a time in UTC.
    own.sort_by(|left, right| left.path.cmp(&right.path));
    own
}

pub fn incidents_in(folder: &Path) -> Vec<FiledIncident> {
    let files = own_files(folder, INCIDENTS).into_iter();
    worst_first(
        files.filter_map(|it| Some(FiledIncident { incident: it.tag.incident?, path: it.path })),
    )
}

/// Each gets the full count of its storm, which only the storm's latest file has.
pub fn worst_first(incidents: impl Iterator<Item = FiledIncident>) -> Vec<FiledIncident> {
    let mut all: Vec<FiledIncident> = incidents.collect();
    all.sort_by_key(|FiledIncident { incident: it, .. }| {
        (it.likeness.clone(), it.storm_ns, Reverse(it.count))
    });
    for storm in all.chunk_by_mut(|left, right| left.incident.is_in_storm_of(&right.incident)) {
        let count = storm[0].incident.count;
        for filed in storm.iter_mut() {
            filed.incident.count = count;
        }
    }
    all.sort_by_key(|it| Reverse((it.incident.badness(), it.incident.time_ns)));
    all
}
