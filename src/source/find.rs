//! Finds the segments of a living process, and refuses files that only look like them.

use super::segment_file::{Identity, SegmentFile, identity, named_in};
use anyhow::{Context, Result, ensure};
use procfs::process::{MMapPath, MemoryMap};
use profmon_probe::segment::file::{self, FOLDER, FileName};
use profmon_proc::Proc;
use std::cell::LazyCell;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// `/dev/shm` as that process sees it.
pub(super) fn folder_of(pid: u32) -> PathBuf {
    format!("/proc/{pid}/root{FOLDER}").into()
}

/// The living segments of `proc` that `known` does not list yet. It adds all that it has judged.
pub(super) fn new_segments(proc: &Proc, known: &mut Vec<Identity>) -> Result<Vec<SegmentFile>> {
    // A process that is not dumpable hides its root, and one in a chroot has another.
    let named = named_in(&folder_of(proc.pid())).chain(named_in(Path::new(FOLDER)));
    // Reading the maps can delay the target's page faults, so it happens once for a segment.
    let maps = LazyCell::new(|| mapped_segments(proc));
    let belongs = |name: FileName, about: &Metadata| match &*maps {
        // Each `/dev/shm` numbers its own inodes.
        Some(maps) => maps.iter().any(|it| (it.name, it.map.inode) == (name, about.ino())),
        // Root is where a daemon started before it gave up its rights.
        None => about.uid() == 0 || proc.uids.contains(&about.uid()),
    };
    let mut found = Vec::new();
    for (name, path) in named.filter(|(name, _)| name.pid == proc.own_pid) {
        let Ok(about) = fs::symlink_metadata(&path) else { continue };
        if known.contains(&identity(&about)) || !about.is_file() {
            continue;
        }
        match file::open(&path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                known.push(identity(&about));
                ensure!(!belongs(name, &about), another_users(proc));
            }
            file => {
                let Ok(segment) = SegmentFile::of(file, &path) else { continue };
                if segment.is_alive() && segment.is_complete() {
                    known.push(identity(&segment.about));
                    found.extend(belongs(name, &segment.about).then_some(segment));
                }
            }
        }
    }
    Ok(found)
}

fn another_users(proc: &Proc) -> String {
    let (pid, name) = (proc.pid(), proc.names().into_iter().next().unwrap_or_default());
    format!("process {pid} ({name}) belongs to another user; try `sudo profmon attach {pid}`")
}

struct Mapped {
    name: FileName,
    is_deleted: bool,
    map: MemoryMap,
}

/// None if the process hides its maps.
fn mapped_segments(proc: &Proc) -> Option<Vec<Mapped>> {
    let segment = |map: MemoryMap| {
        let MMapPath::Path(path) = &map.pathname else { return None };
        let text = path.file_name()?.to_str()?;
        let deleted = text.strip_suffix(" (deleted)");
        let (name, is_deleted) = (FileName::parse(deleted.unwrap_or(text))?, deleted.is_some());
        // A forked child may keep its parent's segment mapped.
        (name.pid == proc.own_pid).then_some(Mapped { name, is_deleted, map })
    };
    Some(proc.maps()?.into_iter().filter_map(segment).collect())
}

/// The segments that `proc` maps although they are in no folder. None if it hides its maps.
pub(super) fn deleted_segments(
    proc: &Proc,
    known: &mut Vec<Identity>,
) -> Result<Option<Vec<SegmentFile>>> {
    let Some(maps) = mapped_segments(proc) else {
        let user = rustix::process::geteuid();
        ensure!(user.is_root() || proc.uids[0] == user.as_raw(), another_users(proc));
        return Ok(None);
    };
    let mut found = Vec::new();
    for (start, end) in maps.iter().filter(|it| it.is_deleted).map(|it| it.map.address) {
        let pid = proc.pid();
        let path = PathBuf::from(format!("/proc/{pid}/map_files/{start:x}-{end:x}"));
        let segment = SegmentFile::of(File::open(&path), &path).with_context(|| {
            format!(
                "a segment of process {pid} was deleted from {FOLDER} (logind does so at logout, \
                 unless RemoveIPC=no), and only root can still read it; try `sudo profmon attach {pid}`"
            )
        })?;
        if !known.contains(&identity(&segment.about)) {
            known.push(identity(&segment.about));
            found.push(segment);
        }
    }
    Ok(Some(found))
}
