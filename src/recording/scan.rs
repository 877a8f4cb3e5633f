//! Checks every block of a file, and finds the next one after damage.

use super::block::{self, HEADER_BYTES, Header, MAGIC, Parsed};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// A file with no block in its first so many bytes is something else.
const FIRST_BLOCK_WITHIN: u64 = block::LARGEST_BYTES as u64 + (1 << 10);
const CHUNK_BYTES: usize = 64 << 10;

pub struct BlockFile(pub File);

impl BlockFile {
    /// Gives `visit` each good block: its header, its content's offset, its content, and the number
    /// of damaged parts before it. Returns the number of all damaged parts.
    pub fn scan(
        &self,
        file_bytes: u64,
        mut visit: impl FnMut(Header, u64, &[u8], u64),
    ) -> Result<u64> {
        let (mut damaged_parts, mut has_block) = (0, false);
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
                && let content = self.content(header, content_offset)?
                && header.checksum == crc32fast::hash(&content)
            {
                visit(header, content_offset, &content, damaged_parts);
                (offset, is_in_damage, has_block) = (end, false, true);
                continue;
            }
            let wasted = CHUNK_BYTES as u64 + if end <= file_bytes { end - offset } else { 0 };
            bytes_to_waste = bytes_to_waste
                .checked_sub(wasted)
                .context("it has too many damaged blocks to search it; copy it again")?;
            // Bytes may be missing, so the next block can begin inside this one.
            let limit = if has_block { u64::MAX } else { FIRST_BLOCK_WITHIN };
            let next =
                self.next_magic(offset + 1, limit.min(file_bytes))?.filter(|&at| at < file_bytes);
            // The recorder was stopped in the middle of its last block, or is still writing it.
            let is_cut = next.is_none() && end > file_bytes;
            damaged_parts += u64::from(!is_in_damage && !is_cut);
            (offset, is_in_damage) = (next.unwrap_or(file_bytes), true);
        }
        Ok(damaged_parts)
    }

    /// Fewer at the end of the file.
    pub fn bytes_at(&self, offset: u64, count: usize) -> std::io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        let mut filled = 0;
        while filled < count {
            match self.0.read_at(&mut bytes[filled..], offset + filled as u64)? {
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

    pub fn content(&self, header: Header, offset: u64) -> std::io::Result<Vec<u8>> {
        self.bytes_at(offset, header.bytes as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_grows_during_the_scan_is_not_damaged() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1/recording.pmon");
        let file = BlockFile(File::open(path).unwrap());
        for size_at_first in (4000..8000).step_by(7) {
            assert_eq!(file.scan(size_at_first, |_, _, _, _| {}).unwrap(), 0, "{size_at_first}");
        }
    }
}
