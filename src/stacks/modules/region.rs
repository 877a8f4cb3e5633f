//! The lines of `/proc/PID/maps` that map code or a file.
//!
//! The `procfs` crate's parser is not used here, because it refuses a path that is not UTF-8.

use crate::label::Label;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The kernel adds this to the path of a file that was deleted or replaced.
const DELETED: &[u8] = b" (deleted)";
/// Memory that the kernel shows as a file, although no disk has it.
const IN_MEMORY: [&str; 4] = ["/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV"];

#[derive(Clone)]
pub struct Region {
    pub range: Range<u64>,
    pub is_code: bool,
    pub file_offset: u64,
    /// It is 0 for anonymous memory.
    pub inode: u64,
    pub path: PathBuf,
}

impl Region {
    /// In ascending order.
    pub fn all_of(tid: u32) -> Vec<Self> {
        let text = std::fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
        let regions = text.split(|byte| *byte == b'\n').filter_map(Self::parse);
        regions.filter(|region| region.is_code || region.inode != 0).collect()
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let [range, rights, offset, _device, inode] =
            std::array::from_fn(|_| str::from_utf8(fields.next()?).ok());
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = range?.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            is_code: rights?.contains('x'),
            file_offset: hex(offset?)?,
            inode: inode?.parse().ok()?,
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }

    /// The path that the file had when it was mapped.
    pub fn name(&self) -> Label {
        let path = self.path.as_os_str().as_bytes();
        Label::from_bytes(path.strip_suffix(DELETED).unwrap_or(path))
    }

    pub fn is_deleted(&self) -> bool {
        self.path.as_os_str().as_bytes().ends_with(DELETED)
    }

    pub fn is_vdso(&self) -> bool {
        self.path.as_os_str() == "[vdso]"
    }

    pub fn is_on_disk(&self) -> bool {
        let path = self.path.as_os_str().as_bytes();
        self.inode != 0 && !IN_MEMORY.iter().any(|start| path.starts_with(start.as_bytes()))
    }

    /// Whether both map the same part of the same file, even if that was deleted in between.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.range, self.file_offset, self.inode)
            == (&other.range, other.file_offset, other.inode)
            && self.name() == other.name()
    }

    /// Anyone who may see the process can read this link, but only root can open it.
    pub fn link(&self, tid: u32) -> PathBuf {
        format!("/proc/{tid}/map_files/{:x}-{:x}", self.range.start, self.range.end).into()
    }

    /// The file's path, as seen from the process's root folder.
    pub fn path_in_root(&self, tid: u32) -> PathBuf {
        let inside = self.path.strip_prefix("/").unwrap_or(&self.path);
        PathBuf::from(format!("/proc/{tid}/root")).join(inside)
    }
}
