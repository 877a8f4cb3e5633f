//! The lines of `/proc/PID/maps` that map code or a file.

use profmon_proc::Mapping;
use profmon_update::label::Label;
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
        let regions = Mapping::all_of(tid).into_iter().map(|mapping| {
            let Mapping { range, rights, file_offset, inode, path } = mapping;
            Self { range, is_code: rights[2] == b'x', file_offset, inode, path }
        });
        regions.filter(|region| region.is_code || region.inode != 0).collect()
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
