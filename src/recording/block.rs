//! One block of a recording: a header in a skippable zstd frame, then a zstd frame of updates.

use super::version_1;
use anyhow::{Context, Result, ensure};
use profmon_units::WallTime;
use profmon_update::Update;
use profmon_update::stored;

pub const VERSION: u8 = 2;
/// The magic of a skippable frame, the length of the rest of the header, and our own magic.
pub const MAGIC: &[u8; 12] = b"\x5e\x2a\x4d\x18\x2b\0\0\0PMON";
pub const HEADER_BYTES: usize = 8 + 0x2b;
/// Of a block's content, compressed or not.
pub const LARGEST_BYTES: usize = 64 << 20;
/// Content unpacks to at most this many times its size, plus `FREE_BYTES`, so a small file cannot
/// fill the memory. The rare block that compresses better is padded.
const MOST_EXPANSION: usize = 64;
const FREE_BYTES: usize = 64 << 10;
const COMPRESSION_LEVEL: i32 = 3;
/// The other bits of a header's flags are zero, and a reader ignores them.
const HAS_LATE_TICKS: u8 = 1;
const HAS_SUMMARIES: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One update that holds all that was known when the recording began.
    Start = 0,
    Updates = 1,
    /// A snapshot of all blocks before it, from which reading can begin.
    Checkpoint = 2,
    /// The recorder has closed this stream. It holds the process and its heap's peak, so that
    /// thousands of processes can be listed quickly. In version 1 it was empty.
    End = 3,
    /// What the file is, for the files of `profmon watch`. It belongs to no stream.
    Tag = 4,
    /// A kind that a later profmon has added. A reader passes over the block.
    Unknown = 255,
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub version: u8,
    pub kind: Kind,
    pub has_late_ticks: bool,
    pub has_summaries: bool,
    /// Numbers the processes of a recording. One pid has several streams if it calls `exec`.
    pub stream: u32,
    pub pid: u32,
    /// The time of the last update, since the process's start.
    pub until_ns: u64,
    /// The same moment by the wall clock. Version 1 did not store it.
    pub wall_time: Option<WallTime>,
    /// The size and the CRC-32 of the compressed content.
    pub bytes: u32,
    pub checksum: u32,
}

impl Default for Header {
    fn default() -> Self {
        Self {
            version: VERSION,
            kind: Kind::Start,
            has_late_ticks: false,
            has_summaries: false,
            stream: 0,
            pid: 0,
            until_ns: 0,
            wall_time: None,
            bytes: 0,
            checksum: 0,
        }
    }
}

pub enum Parsed {
    Header(Header),
    OtherVersion(u8),
    Damaged,
}

pub fn starts_like_a_recording(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

fn least_content(plain_bytes: usize) -> usize {
    plain_bytes.saturating_sub(FREE_BYTES).div_ceil(MOST_EXPANSION)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

impl Header {
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Parsed {
        let (checked, checksum) = bytes.split_at(HEADER_BYTES - 4);
        match checked.strip_prefix(MAGIC) {
            _ if checksum != crc32fast::hash(checked).to_le_bytes() => Parsed::Damaged,
            Some(fields @ [1..=VERSION, ..]) => Self::of_fields(fields)
                .filter(|header| header.bytes as usize <= LARGEST_BYTES)
                .map_or(Parsed::Damaged, Parsed::Header),
            Some([version, ..]) => Parsed::OtherVersion(*version),
            _ => Parsed::Damaged,
        }
    }

    /// From the bytes between the magic and the header's own checksum.
    pub fn of_fields(mut fields: &[u8]) -> Option<Self> {
        let fields = &mut fields;
        let [version, kind, flags] = take(fields)?;
        let kinds = [Kind::Start, Kind::Updates, Kind::Checkpoint, Kind::End, Kind::Tag];
        let mut header = Self {
            version,
            kind: kinds.into_iter().find(|it| *it as u8 == kind).unwrap_or(Kind::Unknown),
            has_late_ticks: flags & HAS_LATE_TICKS != 0,
            has_summaries: flags & HAS_SUMMARIES != 0,
            stream: u32::from_le_bytes(take(fields)?),
            pid: u32::from_le_bytes(take(fields)?),
            until_ns: u64::from_le_bytes(take(fields)?),
            bytes: u32::from_le_bytes(take(fields)?),
            ..Self::default()
        };
        if version == 1 {
            // This was the unpacked size, which the zstd frame states too.
            take::<4>(fields)?;
        }
        header.checksum = u32::from_le_bytes(take(fields)?);
        if version > 1 {
            header.wall_time = Some(WallTime(i64::from_le_bytes(take(fields)?)));
        }
        Some(header)
    }

    pub fn encode(self) -> Vec<u8> {
        let flags = (u8::from(self.has_late_ticks) * HAS_LATE_TICKS)
            | (u8::from(self.has_summaries) * HAS_SUMMARIES);
        let mut bytes = [&MAGIC[..], &[self.version, self.kind as u8, flags]].concat();
        bytes.extend(self.stream.to_le_bytes());
        bytes.extend(self.pid.to_le_bytes());
        bytes.extend(self.until_ns.to_le_bytes());
        bytes.extend(self.bytes.to_le_bytes());
        bytes.extend(self.checksum.to_le_bytes());
        bytes.extend(self.wall_time.unwrap_or_default().0.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// The whole block for `plain`, which are encoded updates.
    pub fn seal(mut self, plain: &[u8]) -> Result<Vec<u8>> {
        let mut content = zstd::bulk::compress(plain, COMPRESSION_LEVEL)?;
        if let padding @ 1.. = least_content(plain.len()).saturating_sub(content.len()) {
            let skippable_frame = [&MAGIC[..4], &(padding as u32).to_le_bytes(), &vec![0; padding]];
            content.extend(skippable_frame.concat());
        }
        ensure!(
            plain.len().max(content.len()) <= LARGEST_BYTES,
            "the target has more than the {} MiB of detail that a block can hold; \
             attach anew, or use `profmon record`, which begins with less history",
            LARGEST_BYTES >> 20
        );
        (self.bytes, self.checksum) = (content.len() as u32, crc32fast::hash(&content));
        Ok([self.encode(), content].concat())
    }

    pub(super) fn unpack(content: &[u8]) -> Result<Vec<u8>> {
        let stated = zstd::zstd_safe::get_frame_content_size(content).ok().flatten();
        let plain_bytes = stated.context("it does not state its size")? as usize;
        ensure!(
            plain_bytes <= LARGEST_BYTES && content.len() >= least_content(plain_bytes),
            "its {} bytes would unpack to {plain_bytes}",
            content.len()
        );
        Ok(zstd::bulk::decompress(content, plain_bytes)?)
    }

    pub fn open(self, content: &[u8]) -> Result<Vec<Update>> {
        let plain = Self::unpack(content)?;
        if self.version == 1 { version_1::decode(&plain) } else { stored::decode(&plain) }
    }
}
