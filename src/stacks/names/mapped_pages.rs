//! Gives back the pages of symbol files that have been read.
//!
//! blazesym and `DebugInfo` map a whole file, and each page that they touch then counts as the monitor's memory.
//! The kernel still has those pages in its cache, so touching one again is cheap.

use parking_lot::{RwLock, RwLockReadGuard};
use procfs::process::{MMPermissions, Process};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

static MAPPINGS: RwLock<()> = RwLock::new(());

/// Whoever calls into them or drops their objects holds this, since that may unmap a symbol file.
pub fn may_unmap() -> RwLockReadGuard<'static, ()> {
    MAPPINGS.read()
}

/// It does nothing while another thread reads symbols.
#[allow(unsafe_code)]
pub fn release(path: &Path) -> Option<()> {
    // A file in shared memory could also be mapped as a segment, without the lock.
    rustix::fs::statfs(path).ok().filter(|it| it.f_type != libc::TMPFS_MAGIC)?;
    let (file, _no_unmapping) = (path.metadata().ok()?, MAPPINGS.try_write()?);
    let device = (rustix::fs::major(file.dev()) as i32, rustix::fs::minor(file.dev()) as i32);
    let is_its = |map: &procfs::process::MemoryMap| {
        (map.inode, map.dev, map.perms)
            == (file.ino(), device, MMPermissions::READ | MMPermissions::SHARED)
    };
    for (start, end) in
        Process::myself().ok()?.maps().ok()?.into_iter().filter(is_its).map(|it| it.address)
    {
        // SAFETY: a shared mapping of a file reads the same afterwards. Only those two map
        // this file, and the lock keeps these addresses from being unmapped and used again.
        unsafe {
            libc::madvise(start as *mut libc::c_void, (end - start) as usize, libc::MADV_DONTNEED)
        };
    }
    Some(())
}
