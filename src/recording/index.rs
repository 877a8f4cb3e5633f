//! Opens a recording: checks every block, and notes where the good ones are.

use super::block::{self, HEADER_BYTES, Header, Kind, MAGIC, Parsed};
use crate::update::Update;
use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A file with no block in its first so many bytes is something else.
const FIRST_BLOCK_WITHIN: u64 = block::LARGEST_BYTES as u64 + (1 << 10);
const CHUNK_BYTES: usize = 64 << 10;

pub struct Recording {
    file: File,
    /// In the order that they began; never empty.
    pub(super) streams: Vec<Stream>,
    damaged_parts: u64,
    /// The offsets of the blocks that have a good checksum, and turned out not to decode.
    undecodable: Mutex<BTreeSet<u64>>,
}

#[derive(Default)]
pub(super) struct Stream {
    pub pid: u32,
    /// Never empty, and without the block of kind `End`.
    pub blocks: Vec<Entry>,
    /// None unless the recorder has closed the stream.
    pub end: Option<Entry>,
    damaged_parts_seen: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub header: Header,
    pub follows_damage: bool,
    content_offset: u64,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        let about = path.metadata().with_context(|| format!("cannot open {name}"))?;
        ensure!(about.is_file(), "{name} is not a regular file, so it is no recording");
        ensure!(about.len() > 0, "{name} is empty, so it is no recording");
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        let mut recording =
            Self { file, streams: Vec::new(), damaged_parts: 0, undecodable: Mutex::default() };
        recording.scan(about.len()).with_context(|| format!("cannot read {name}"))?;
        if recording.streams.is_empty() {
            let start = recording.bytes_at(0, MAGIC.len())?;
            ensure!(!MAGIC.starts_with(&start), "{name} holds no whole block of a recording");
            bail!("{name} is not a profmon recording; `profmon record` makes one");
        }
        Ok(recording)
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

    fn scan(&mut self, file_bytes: u64) -> Result<()> {
        let mut streams: BTreeMap<u32, Stream> = BTreeMap::new();
        let (mut offset, mut is_in_damage) = (0, false);
        // Forged headers that each claim the rest of the file must not make this quadratic.
        let mut bytes_to_waste = file_bytes.saturating_mul(4).saturating_add(2 << 30);
        // A recorder may have added blocks since the size was taken.
        while offset < file_bytes
            && let Ok(bytes) = self.bytes_at(offset, HEADER_BYTES)?.try_into()
        {
            let content_offset = offset + HEADER_BYTES as u64;
            let header = match Header::parse(&bytes) {
                Parsed::Header(header) => Some(header),
                Parsed::OtherVersion(version) => bail!(
                    "it has format version {version}, and this profmon reads up to version {}; \
                     install a newer profmon",
                    block::VERSION
                ),
                Parsed::Damaged => None,
            };
            let end = content_offset + header.map_or(0, |it| it.bytes.into());
            if let Some(header) = header.filter(|_| end <= file_bytes)
                && header.checksum == crc32fast::hash(&self.content(header, content_offset)?)
            {
                if header.kind != Kind::Unknown {
                    let stream = streams.entry(header.stream).or_default();
                    stream.add(header, content_offset, self.damaged_parts);
                }
                (offset, is_in_damage) = (end, false);
                continue;
            }
            let wasted = CHUNK_BYTES as u64 + if end <= file_bytes { end - offset } else { 0 };
            bytes_to_waste = bytes_to_waste
                .checked_sub(wasted)
                .context("it has too many damaged blocks to search it; copy it again")?;
            // Bytes may be missing, so the next block can begin inside this one.
            let limit = if streams.is_empty() { FIRST_BLOCK_WITHIN } else { u64::MAX };
            let next =
                self.next_magic(offset + 1, limit.min(file_bytes))?.filter(|&at| at < file_bytes);
            // The recorder was stopped in the middle of its last block, or is still writing it.
            let is_cut = next.is_none() && end > file_bytes;
            self.damaged_parts += u64::from(!is_in_damage && !is_cut);
            (offset, is_in_damage) = (next.unwrap_or(file_bytes), true);
        }
        self.streams = streams.into_values().filter(|stream| !stream.blocks.is_empty()).collect();
        Ok(())
    }

    /// Fewer at the end of the file.
    fn bytes_at(&self, offset: u64, count: usize) -> std::io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        let mut filled = 0;
        while filled < count {
            match self.file.read_at(&mut bytes[filled..], offset + filled as u64)? {
                0 => break,
                read => filled += read,
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    fn next_magic(&self, from: u64, limit: u64) -> Result<Option<u64>> {
        for offset in (from..limit).step_by(CHUNK_BYTES) {
            let chunk = self.bytes_at(offset, CHUNK_BYTES + HEADER_BYTES)?;
            let is_header = |place: &usize| {
                let bytes = chunk[*place..].first_chunk();
                bytes.is_some_and(|bytes| !matches!(Header::parse(bytes), Parsed::Damaged))
            };
            if let Some(place) = memchr::memmem::find_iter(&chunk, MAGIC).find(is_header) {
                return Ok(Some(offset + place as u64));
            }
        }
        Ok(None)
    }

    pub(super) fn updates(&self, entry: Entry) -> Result<Vec<Update>> {
        let updates = entry.header.open(&self.content(entry.header, entry.content_offset)?);
        updates
            .inspect_err(|_| _ = self.undecodable.lock().insert(entry.content_offset))
            .context("the recording has a block that profmon did not write")
    }

    fn content(&self, header: Header, offset: u64) -> std::io::Result<Vec<u8>> {
        self.bytes_at(offset, header.bytes as usize)
    }
}

impl Stream {
    fn add(&mut self, mut header: Header, content_offset: u64, damaged_parts: u64) {
        self.pid = header.pid;
        let end = Entry { header, follows_damage: false, content_offset };
        self.end = (header.kind == Kind::End).then_some(end);
        if self.end.is_none() {
            // Searching by time needs them in order.
            header.until_ns =
                header.until_ns.max(self.blocks.last().map_or(0, |it| it.header.until_ns));
            let follows_damage = damaged_parts > self.damaged_parts_seen;
            self.damaged_parts_seen = damaged_parts;
            self.blocks.push(Entry { header, follows_damage, content_offset });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_grows_during_the_scan_is_not_damaged() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1/recording.pmon");
        let mut recording = Recording::open(path.as_ref()).unwrap();
        for size_at_first in (4000..8000).step_by(7) {
            recording.scan(size_at_first).unwrap();
            assert_eq!(recording.damaged_parts(), 0, "{size_at_first}");
        }
    }
}
