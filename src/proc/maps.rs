//! The lines of `/proc/PID/maps`.
//!
//! The `procfs` crate's parser is not used here, because it refuses a path that is not UTF-8.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

#[derive(Clone)]
pub struct Mapping {
    pub range: Range<u64>,
    /// As `rw-p`.
    pub rights: [u8; 4],
    pub file_offset: u64,
    /// It is 0 for anonymous memory.
    pub inode: u64,
    pub path: PathBuf,
}

impl Mapping {
    /// In ascending order.
    pub fn all_of(tid: u32) -> Vec<Self> {
        let text = std::fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
        text.split(|byte| *byte == b'\n').filter_map(Self::parse).collect()
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let [range, rights, offset, _device, inode] =
            std::array::from_fn(|_| str::from_utf8(fields.next()?).ok());
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = range?.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            rights: rights?.as_bytes().try_into().ok()?,
            file_offset: hex(offset?)?,
            inode: inode?.parse().ok()?,
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }

    /// Whether it is the kind of memory that allocators and stacks are made of.
    pub fn is_private_memory(&self) -> bool {
        self.inode == 0 && matches!(self.rights, [b'r', b'w', _, b'p'])
    }
}
