//! Opens a recording, and notes where the good blocks of each stream are.

use super::block::{Header, Kind, MAGIC};
use super::folder::{HISTORY, own_files};
use super::scan::BlockFile;
use super::tag::{Incident, Tag};
use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use profmon_units::WallTime;
use profmon_update::Update;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind::NotFound};
use std::ops::{Range, RangeInclusive};
use std::path::Path;

pub struct Recording {
    /// The history of `profmon watch` has several.
    files: Vec<BlockFile>,
    /// In the order that they began; never empty.
    pub(super) streams: Vec<Stream>,
    tags: Vec<Tag>,
    damaged_parts: u64,
    /// The files and offsets of the blocks that have a good checksum, and turned out not to decode.
    undecodable: Mutex<BTreeSet<(usize, u64)>>,
}

#[derive(Default)]
pub(super) struct Stream {
    pub pid: u32,
    /// Never empty, and without the block of kind `End`.
    pub blocks: Vec<Entry>,
    /// None unless the recorder has closed the stream.
    pub end: Option<Entry>,
    damaged_parts_seen: u64,
    /// As in `Tag`.
    watch: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub header: Header,
    pub follows_damage: bool,
    file: usize,
    content_offset: u64,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        let about = path.metadata().with_context(|| format!("cannot open {name}"))?;
        ensure!(about.is_file(), "{name} is not a regular file, so it is no recording");
        ensure!(about.len() > 0, "{name} is empty, so it is no recording");
        let recording = Self::of_files(vec![(path, File::open(path))])?;
        if recording.streams.is_empty() {
            let start = recording.files[0].bytes_at(0, MAGIC.len())?;
            ensure!(!MAGIC.starts_with(&start), "{name} holds no whole block of a recording");
            bail!("{name} is not a profmon recording; `profmon record` makes one");
        }
        Ok(recording)
    }

    /// The history in a folder of `profmon watch`, as one recording.
    pub fn of_history(folder: &Path) -> Result<Self> {
        // Every file stays open, since `watch` may replace or remove it at any moment.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let own = own_files(folder, HISTORY);
        let files = own.iter().map(|it| (it.path.as_path(), File::open(&it.path)));
        let files = files.filter(|(_, file)| !file.as_ref().is_err_and(|it| it.kind() == NotFound));
        let recording = Self::of_files(files.collect())?;
        ensure!(
            !recording.streams.is_empty(),
            "{} holds no history that this user may read; `profmon watch` writes it once a process runs",
            folder.display()
        );
        Ok(recording)
    }

    fn of_files(opened: Vec<(&Path, io::Result<File>)>) -> Result<Self> {
        let (mut files, mut tags, mut damaged_parts) = (Vec::new(), Vec::<Tag>::new(), 0);
        // By the `watch` that wrote them, and their numbers.
        let mut streams: BTreeMap<(i64, u32), Stream> = BTreeMap::new();
        for (path, file) in opened {
            let file = BlockFile(file.with_context(|| format!("cannot open {}", path.display()))?);
            let (index, mut watch) = (files.len(), 0);
            let add =
                |header: Header, content_offset, content: &[u8], damaged: u64| match header.kind {
                    Kind::Unknown => {}
                    Kind::Tag => {
                        let tag = Tag::open(content);
                        watch = tag.as_ref().map_or(watch, |tag| tag.watch);
                        tags.extend(tag);
                    }
                    _ => {
                        let entry =
                            Entry { header, follows_damage: false, file: index, content_offset };
                        streams
                            .entry((watch, header.stream))
                            .or_insert_with(|| Stream { watch, ..Stream::default() })
                            .add(entry, damaged_parts + damaged);
                    }
                };
            let scanned = file.scan(file.0.metadata()?.len(), add);
            damaged_parts += scanned.with_context(|| format!("cannot read {}", path.display()))?;
            files.push(file);
        }
        let streams = streams.into_values().filter(|stream| !stream.blocks.is_empty()).collect();
        Ok(Self { files, streams, tags, damaged_parts, undecodable: Mutex::default() })
    }

    /// The count can rise while blocks are read.
    pub fn damaged_parts(&self) -> u64 {
        self.damaged_parts + self.undecodable.lock().len() as u64
    }

    /// The pid of each stream.
    pub fn pids(&self) -> Vec<u32> {
        self.streams.iter().map(|stream| stream.pid).collect()
    }

    pub fn has_several_pids(&self) -> bool {
        self.streams.iter().any(|stream| stream.pid != self.streams[0].pid)
    }

    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.tags.iter().filter_map(|tag| tag.incident.as_ref())
    }

    /// In a history, the times from the last block of one `watch` to the start of the next.
    pub fn unwatched(&self) -> impl Iterator<Item = Range<WallTime>> {
        let mut ends: BTreeMap<i64, Option<WallTime>> = BTreeMap::new();
        for stream in &self.streams {
            let end = ends.entry(stream.watch).or_default();
            *end = (*end).max(stream.blocks.last().and_then(|last| last.header.wall_time));
        }
        let starts: Vec<i64> = ends.keys().skip(1).copied().collect();
        ends.into_values().zip(starts).filter_map(|(end, start)| Some(end?..WallTime(start)))
    }

    /// From the first update of any process to the last. Version 1 did not store these times.
    pub fn wall_span(&self) -> Option<RangeInclusive<WallTime>> {
        let times =
            || self.streams.iter().flat_map(|it| &it.blocks).filter_map(|it| it.header.wall_time);
        Some(times().min()?..=times().max()?)
    }

    pub fn is_of_watch(&self) -> bool {
        !self.tags.is_empty()
    }

    /// Whether it is history of `profmon watch`, which may be growing.
    pub fn is_history(&self) -> bool {
        self.tags.iter().any(|tag| tag.incident.is_none())
    }

    pub(super) fn updates(&self, entry: Entry) -> Result<Vec<Update>> {
        let content = self.files[entry.file].content(entry.header, entry.content_offset)?;
        let updates = entry.header.open(&content);
        updates
            .inspect_err(|_| _ = self.undecodable.lock().insert((entry.file, entry.content_offset)))
            .context("the recording has a block that profmon did not write")
    }
}

impl Stream {
    fn add(&mut self, mut entry: Entry, damaged_parts: u64) {
        self.pid = entry.header.pid;
        self.end = (entry.header.kind == Kind::End).then_some(entry);
        if self.end.is_some() {
            return;
        }
        if let Some(last) = self.blocks.last() {
            // Searching by time needs them in order.
            entry.header.until_ns = entry.header.until_ns.max(last.header.until_ns);
            // Each file of a history starts anew.
            if entry.header.kind == Kind::Start {
                entry.header.kind = Kind::Checkpoint;
            }
        }
        entry.follows_damage = damaged_parts > self.damaged_parts_seen;
        self.damaged_parts_seen = damaged_parts;
        self.blocks.push(entry);
    }
}
