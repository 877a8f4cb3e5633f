//! The file that holds a segment, before anything in it is believed.

use anyhow::{Context, Result, ensure};
use profmon_probe::segment::MAGIC;
use profmon_probe::segment::file::{self, FileName};
use profmon_update::label::Label;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// An open regular file that should hold a segment.
pub struct SegmentFile {
    pub path: PathBuf,
    pub(super) file: File,
    pub(super) about: Metadata,
}

/// A device and an inode.
pub(super) type Identity = (u64, u64);

pub(super) fn identity(about: &Metadata) -> Identity {
    (about.dev(), about.ino())
}

impl SegmentFile {
    pub fn open(path: &Path) -> Result<Self> {
        let is_link = fs::symlink_metadata(path).is_ok_and(|about| about.is_symlink());
        ensure!(!is_link, "{} is a symbolic link, and a segment never is", shown(path));
        Self::of(file::open(path), path)
    }

    pub(super) fn of(file: std::io::Result<File>, path: &Path) -> Result<Self> {
        let file = file.with_context(|| format!("cannot open {}", shown(path)))?;
        let about = file.metadata()?;
        ensure!(about.is_file(), "{} is not a regular file, so it is no segment", shown(path));
        Ok(Self { path: path.to_owned(), file, about })
    }

    pub(super) fn identity(&self) -> Identity {
        identity(&self.about)
    }

    /// False while the probe is still setting the segment up.
    pub(super) fn is_complete(&self) -> bool {
        let mut magic = [0; 8];
        self.file.read_exact_at(&mut magic, 0).is_ok() && magic != [0; 8]
    }

    pub fn is_alive(&self) -> bool {
        file::is_locked(&self.file)
    }
}

/// A segment is known by its name, and a copy of one by its first bytes.
pub fn is_segment(path: &Path) -> bool {
    let mut start = [0; 8];
    let _ = path
        .canonicalize()
        .and_then(|path| file::open(&path))
        .and_then(|mut file| file.read_exact(&mut start));
    start == MAGIC.to_ne_bytes()
        || path.file_name().and_then(|name| FileName::parse(name.to_str()?)).is_some()
}

/// Anybody can name a file in `/dev/shm`, so a path is escaped like any text from a target.
pub(super) fn shown(path: &Path) -> Label {
    Label::from(&*path.to_string_lossy())
}

/// The files in `folder` that are named like segments.
pub(super) fn named_in(folder: &Path) -> impl Iterator<Item = (FileName, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((FileName::parse(entry.file_name().to_str()?)?, entry.path())))
}
