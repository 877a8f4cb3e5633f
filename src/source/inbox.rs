//! The segments that the processes under this `profmon run` have left for it, until they are read.
//!
//! A build can start processes faster than they are read. So the segment of an ended process is
//! copied into the monitor's own memory and removed at once, which keeps `/dev/shm` nearly empty
//! and takes no descriptor.

use super::segment_file::{SegmentFile, named_in};
use profmon_probe::segment::file::{FOLDER, FileName};
use profmon_update::label::Label;
use rustix::fs::MemfdFlags;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Beyond this many bytes of copies, segments wait in `/dev/shm`.
const MOST_COPIED_BYTES: u64 = 512 << 20;
/// Any process of the user can claim a reason.
const MOST_REASONS: usize = 8;

/// A pid, and the time at which the segment was made.
pub(super) type Key = (u32, u64);

pub(super) struct Entry {
    path: PathBuf,
    /// The segment's used part, once the file is removed.
    copy: Option<Vec<u8>>,
    /// `About::run` of the reader that is responsible for it. None while it waits for a reader.
    pub reader: Option<u64>,
    /// The number of the first listing that began after the program had ended.
    complete_from_listing: u64,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub entries: BTreeMap<Key, Entry>,
    /// The entries without a reader, by their time and then their pid.
    waiting: BTreeSet<(u64, u32)>,
    listings: u64,
    copied_bytes: u64,
    /// How many processes could not make a segment, by the reason that they gave.
    pub unrecorded: BTreeMap<Label, u64>,
    /// The process that `run` started.
    pub first_pid: Option<u32>,
}

/// Anybody can name a file, but only root's children can become another user.
fn is_from_a_child(about: &fs::Metadata) -> bool {
    let user = rustix::process::geteuid();
    user.is_root() || about.uid() == user.as_raw()
}

/// The files that name this process as their collector.
pub(super) fn left_for_us() -> impl Iterator<Item = (FileName, PathBuf)> {
    let collector = Some(std::process::id());
    named_in(Path::new(FOLDER)).filter(move |(name, _)| name.collector == collector)
}

impl Inbox {
    /// Adds the files that are new in `/dev/shm`, and returns the keys of all that are there.
    pub fn list(&mut self) -> Vec<Key> {
        self.listings += 1;
        let mut keys = Vec::new();
        for (name, path) in left_for_us() {
            let key = (name.pid, name.unique);
            keys.push(key);
            let about = (!self.entries.contains_key(&key)).then(|| path.symlink_metadata().ok());
            let Some(about) = about.flatten().filter(is_from_a_child) else { continue };
            if about.is_symlink() {
                self.count_unrecorded(&path);
            } else if about.is_file() {
                let entry =
                    Entry { path, copy: None, reader: None, complete_from_listing: u64::MAX };
                self.entries.insert(key, entry);
                self.waiting.insert((name.unique, name.pid));
            }
        }
        keys
    }

    /// A process that cannot make a segment leaves a link, whose target is the reason.
    fn count_unrecorded(&mut self, link: &Path) {
        let Ok(reason) = fs::read_link(link) else { return };
        let mut reason = Label::from_bytes(reason.as_os_str().as_bytes());
        if self.unrecorded.len() >= MOST_REASONS && !self.unrecorded.contains_key(&reason) {
            reason = "other reasons".into();
        }
        *self.unrecorded.entry(reason).or_default() += u64::from(fs::remove_file(link).is_ok());
    }

    /// The entries without a reader, oldest first.
    pub fn waiting(&self) -> impl Iterator<Item = Key> {
        self.waiting.iter().map(|&(time, pid)| (pid, time))
    }

    /// Copies and removes the segment, if its program has ended and no reader has it yet.
    pub fn copy_if_ended(&mut self, key: Key) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        if entry.reader.is_some() || entry.copy.is_some() {
            return;
        }
        let Ok(file) = SegmentFile::open(&entry.path) else { return };
        if !file.is_complete() || file.is_alive() {
            return;
        }
        // The pages in use exist and come first. The file may have grown since it was opened.
        let Ok(about) = file.file.metadata() else { return };
        let bytes = about.blocks().saturating_mul(512).min(about.len());
        if self.copied_bytes + bytes <= MOST_COPIED_BYTES {
            let mut copy = vec![0; bytes as usize];
            if file.file.read_exact_at(&mut copy, 0).is_ok() && fs::remove_file(&entry.path).is_ok()
            {
                (entry.copy, entry.complete_from_listing) = (Some(copy), self.listings + 1);
                self.copied_bytes += bytes;
            }
        }
    }

    /// Whether every segment that this entry's program made is listed already.
    pub fn has_all_of(&self, key: Key) -> bool {
        self.entries.get(&key).is_some_and(|entry| entry.complete_from_listing <= self.listings)
    }

    pub fn keys_of(&self, pid: u32) -> Vec<Key> {
        self.entries.range((pid, 0)..=(pid, u64::MAX)).map(|(key, _)| *key).collect()
    }

    pub fn open(&self, key: Key) -> Option<SegmentFile> {
        let Entry { path, copy, .. } = self.entries.get(&key)?;
        let Some(copy) = copy else { return SegmentFile::open(path).ok() };
        let mut file = File::from(rustix::fs::memfd_create("segment", MemfdFlags::CLOEXEC).ok()?);
        file.write_all(copy).ok()?;
        SegmentFile::of(Ok(file), path).ok()
    }

    pub fn is_gone(&self, key: Key) -> bool {
        self.entries.get(&key).is_none_or(|entry| entry.copy.is_none() && !entry.path.exists())
    }

    pub fn assign(&mut self, key: Key, run: u64) {
        self.waiting.remove(&(key.1, key.0));
        self.entries.entry(key).and_modify(|entry| entry.reader = Some(run));
    }

    /// Forgets the entry, and removes its file. Whoever has the file open can still read it.
    pub fn remove(&mut self, key: Key) {
        self.waiting.remove(&(key.1, key.0));
        match self.entries.remove(&key) {
            Some(Entry { copy: Some(copy), .. }) => self.copied_bytes -= copy.len() as u64,
            Some(Entry { path, .. }) => _ = fs::remove_file(path),
            None => {}
        }
    }
}
