//! Creates the segment's file, maps it, and sweeps away old dead ones.

use crate::error::Failure;
use crate::live::system::pages::PAGE;
use crate::live::system::settings::{SMALLEST_SEGMENT, Settings, from_environment};
use crate::segment::clock;
use crate::segment::file::{self, FOLDER, FileName};
use shared_memory::{ShmemConf, ShmemError};
use std::fs::{self, File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::{io, ptr};

/// How many dead segments of one user stay for a post-mortem, while there is room for one more.
const DEAD_KEPT: usize = 16;

pub struct Created {
    pub name: FileName,
    pub words: &'static [AtomicU64],
    pub lock_page: usize,
}

pub fn path(name: FileName) -> PathBuf {
    Path::new(FOLDER).join(name.to_string())
}

/// Leaves no descriptor open.
pub fn segment(settings: &Settings) -> Result<Created, Failure> {
    let size = settings.size.min(file_size_limit()) as usize / PAGE * PAGE;
    if (size as u64) < SMALLEST_SEGMENT {
        return Err(Failure::FileSizeLimit);
    }
    let unique = clock::read_ns(libc::CLOCK_REALTIME).0;
    let name = FileName { pid: std::process::id(), unique, collector: settings.collector };
    // `shared_memory` owns its mapping together with a descriptor, which a daemon would close and
    // reuse. So it only creates the file, and removes it again if anything below fails.
    let mut shared =
        ShmemConf::new().os_id(format!("/{name}")).size(size).create().map_err(|error| {
            let errno = match error {
                ShmemError::MapCreateFailed(errno) | ShmemError::UnknownOsError(errno) => {
                    errno as i32
                }
                _ => libc::EEXIST,
            };
            Failure::System { action: "create a segment in /dev/shm", errno }
        })?;
    let mapped = hold_lock(&path(name)).and_then(|page| Ok((page, map(&path(name), size)?)));
    let (lock_page, words) = mapped.map_err(|error| Failure::System {
        action: "map the segment",
        errno: error.raw_os_error().unwrap_or(0),
    })?;
    shared.set_owner(false);
    Ok(Created { name, words, lock_page })
}

/// Tells `profmon run` why this process has no segment, with a link whose target is the reason. A
/// short link needs neither a descriptor nor a free page.
pub fn leave_reason(failure: Failure) {
    const LONGEST_WITHOUT_A_PAGE: usize = 127;
    let collector =
        from_environment("PROFMON_COLLECTOR").and_then(|pid| pid.to_str()?.parse().ok());
    let unique = clock::read_ns(libc::CLOCK_REALTIME).0;
    let name = FileName { pid: std::process::id(), unique, collector };
    let reason = crate::StartError(failure).to_string();
    if name.awaits_collector() {
        let reason = reason.get(..LONGEST_WITHOUT_A_PAGE).unwrap_or(&reason);
        let _ = std::os::unix::fs::symlink(reason, path(name));
    }
}

/// Occupies those of the descriptors 0 to 2 that are closed, so that the host's output cannot land
/// in a file that the probe opens. Reading or writing them fails, as it did before.
pub fn plug_standard_streams() -> Vec<File> {
    let plug = || OpenOptions::new().read(true).custom_flags(libc::O_PATH).open("/").ok();
    std::iter::from_fn(plug).take_while(|file| file.as_raw_fd() <= 2).collect()
}

/// Sizing a file beyond this raises `SIGXFSZ`.
fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)
}

/// The lock lasts as long as the page at the address that this returns.
fn hold_lock(path: &Path) -> io::Result<usize> {
    let file = open(path)?;
    file::lock(&file)?;
    let page = map_shared(&file, PAGE, libc::PROT_NONE)?;
    // SAFETY: nothing reads this page, so no child misses it.
    unsafe { libc::madvise(page, PAGE, libc::MADV_DONTFORK) };
    Ok(page.expose_provenance())
}

fn map(path: &Path, size: usize) -> io::Result<&'static [AtomicU64]> {
    let address = map_shared(&open(path)?, size, libc::PROT_READ | libc::PROT_WRITE)?;
    // SAFETY: leaving the mapping out of a core dump changes no memory. A dump would fill its holes.
    unsafe { libc::madvise(address, size, libc::MADV_DONTDUMP) };
    // SAFETY: the mapping is aligned, `size` long, lasts as long as the probe, and is only accessed atomically.
    Ok(unsafe { std::slice::from_raw_parts(address.cast(), size / 8) })
}

fn map_shared(file: &File, size: usize, access: libc::c_int) -> io::Result<*mut libc::c_void> {
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    match unsafe {
        libc::mmap(ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
    } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        address => Ok(address),
    }
}

/// The free bytes in `/dev/shm`.
pub fn room() -> u64 {
    // SAFETY: the struct is all integers and valid for the write, and the path ends with a zero.
    let about = unsafe {
        let mut about: libc::statvfs = std::mem::zeroed();
        libc::statvfs(c"/dev/shm".as_ptr(), &raw mut about);
        about
    };
    // A tmpfs without a size has no blocks.
    if about.f_blocks == 0 { u64::MAX } else { about.f_bavail.saturating_mul(about.f_frsize) }
}

/// Removes this user's oldest dead segments, so that a crash loop cannot fill the machine.
pub fn sweep(settings: &Settings) {
    let kept = if room() < settings.size { 1 } else { DEAD_KEPT };
    let entries = fs::read_dir(FOLDER).into_iter().flatten().flatten();
    let mut names: Vec<FileName> =
        entries.filter_map(|entry| FileName::parse(entry.file_name().to_str()?)).collect();
    if names.len() <= kept {
        return;
    }
    // SAFETY: it takes no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    let is_ours = |file: &File| file.metadata().is_ok_and(|about| about.uid() == user);
    names.retain(|&name| {
        !name.awaits_collector()
            && file::open(&path(name)).is_ok_and(|file| is_ours(&file) && file::is_dead(&file))
    });
    // The unique part is the time of creation.
    names.sort_by_key(|name| std::cmp::Reverse(name.unique));
    for name in names.into_iter().skip(kept) {
        let _ = fs::remove_file(path(name));
    }
}
