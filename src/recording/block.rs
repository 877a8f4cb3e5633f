//! One block of a recording: a header in a skippable zstd frame, then a zstd frame of updates.

use crate::update::Update;
use anyhow::{Result, ensure};
use postcard::fixint::le;
use serde::{Deserialize, Serialize};

pub const VERSION: u8 = 1;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// One update that holds all that was known when the recording began.
    Start,
    Updates,
    /// A snapshot of all blocks before it, from which reading can begin.
    Checkpoint,
    /// Empty. The recorder has closed this stream.
    End,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Header {
    pub kind: Kind,
    pub has_late_ticks: bool,
    /// Numbers the processes of a recording. One pid has several streams if it calls `exec`.
    #[serde(with = "le")]
    pub stream: u32,
    #[serde(with = "le")]
    pub pid: u32,
    /// The time of the last update.
    #[serde(with = "le")]
    pub until_ns: u64,
    #[serde(with = "le")]
    pub bytes: u32,
    #[serde(with = "le")]
    pub plain_bytes: u32,
    #[serde(with = "le")]
    pub checksum: u32,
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

impl Header {
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Parsed {
        let (checked, checksum) = bytes.split_at(HEADER_BYTES - 4);
        match checked.strip_prefix(MAGIC) {
            _ if checksum != crc32fast::hash(checked).to_le_bytes() => Parsed::Damaged,
            Some([VERSION, fields @ ..]) => match postcard::from_bytes::<Self>(fields) {
                Ok(it) if it.bytes.max(it.plain_bytes) as usize <= LARGEST_BYTES => {
                    Parsed::Header(it)
                }
                _ => Parsed::Damaged,
            },
            Some([version, ..]) => Parsed::OtherVersion(*version),
            _ => Parsed::Damaged,
        }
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
        (self.bytes, self.plain_bytes) = (content.len() as u32, plain.len() as u32);
        self.checksum = crc32fast::hash(&content);
        Ok([self.encode()?, content].concat())
    }

    pub fn encode(self) -> Result<Vec<u8>> {
        let mut block = postcard::to_extend(&self, [&MAGIC[..], &[VERSION]].concat())?;
        block.resize(HEADER_BYTES - 4, 0);
        block.extend(crc32fast::hash(&block).to_le_bytes());
        Ok(block)
    }

    pub fn open(self, content: &[u8]) -> Result<Vec<Update>> {
        /// A recorder puts three in a block. Far more would only be a way to fill the memory.
        const MOST_UPDATES: usize = 4096;
        ensure!(
            content.len() >= least_content(self.plain_bytes as usize),
            "its {} bytes would unpack to {}",
            content.len(),
            self.plain_bytes
        );
        let plain = zstd::bulk::decompress(content, self.plain_bytes as usize)?;
        let (mut rest, mut updates) = (plain.as_slice(), Vec::new());
        while !rest.is_empty() {
            ensure!(updates.len() < MOST_UPDATES, "a block holds too many updates");
            let (update, after) = postcard::take_from_bytes(rest)?;
            updates.push(update);
            rest = after;
        }
        Ok(updates)
    }
}
