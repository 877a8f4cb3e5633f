//! Which module lies at which address of a process, while libraries come and go.

use super::image::Image;
use super::perf_map::PerfMap;
use crate::label::Label;
use crate::units::{BootTime, MILLISECOND, Nanos};
use crate::update::Module;
use procfs::FromBufRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};
use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::Cursor;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Code made at run time is in no module, and must not have the memory map read for each sample.
const LEAST_TIME_BETWEEN_READS: Nanos = MILLISECOND.times(20);

pub struct AddressSpace {
    pid: u32,
    /// In ascending order.
    mappings: Vec<Mapping>,
    next_read: BootTime,
    /// Counts the batches of stacks. A mapping is checked once in each batch that uses it.
    batch: u64,
    /// Executable memory that comes from no file.
    anonymous: Vec<Range<u64>>,
    perf_map: PerfMap,
    has_new_modules: bool,
}

/// Executable memory that comes from a file.
struct Mapping {
    range: Range<u64>,
    file_offset: u64,
    inode: u64,
    /// None for the vDSO.
    path: Option<PathBuf>,
    /// Before this time, another library may have been at these addresses.
    known_since: BootTime,
    checked_in_batch: u64,
    is_executable: bool,
    /// The executable, the vDSO and the C library stay for the life of the program.
    is_permanent: bool,
    image: OnceCell<Option<Image>>,
}

impl AddressSpace {
    pub fn new(pid: u32) -> Self {
        let mut space = Self {
            pid,
            mappings: Vec::new(),
            next_read: BootTime::ZERO,
            batch: 0,
            anonymous: Vec::new(),
            perf_map: PerfMap::new(pid),
            has_new_modules: false,
        };
        space.read_map(BootTime::ZERO);
        space
    }

    /// To be called after stacks were copied, and before they are unwound.
    pub fn begin_batch(&mut self) {
        self.batch += 1;
    }

    /// The image that was at this address at this time, and the address as its file counts them.
    pub fn resolve(&mut self, address: u64, at: BootTime) -> Option<(&mut Image, u64)> {
        let is_stale = match self.index_of(address) {
            Some(index) => !self.is_still_mapped(index),
            None => BootTime::now() >= self.next_read,
        };
        if is_stale {
            self.read_map(BootTime::now());
        }
        let index = self.index_of(address)?;
        let mapping = Some(&mut self.mappings[index]).filter(|it| it.known_since <= at)?;
        mapping.image.get_or_init(|| mapping.load(self.pid));
        let image = mapping.image.get_mut()?.as_mut()?;
        self.has_new_modules |= image.is_new;
        let address = image.address_at(address - mapping.range.start + mapping.file_offset)?;
        Some((image, address))
    }

    /// The module that has a global variable at this address, among those that a stack went through.
    pub fn variable(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        self.mappings.iter().find_map(|mapping| {
            let image = mapping.image.get()?.as_ref()?;
            let own = address.wrapping_sub(mapping.bias()?);
            image.holds(own).then(|| (image.module.clone(), own))
        })
    }

    /// The file of a module that a stack went through, and what the process adds to its addresses.
    pub fn file_and_bias(&self, module: &Arc<Module>) -> Option<(File, u64)> {
        let mapping = self.mappings.iter().find(|mapping| {
            let image = mapping.image.get().and_then(Option::as_ref);
            image.is_some_and(|image| Arc::ptr_eq(&image.module, module))
        })?;
        Some((mapping.open(self.pid)?, mapping.bias()?))
    }

    /// The function that the process's JIT compiler says it has put at this address.
    pub fn jit_frame(&mut self, address: u64) -> Option<(Arc<Module>, u64)> {
        self.perf_map.frame(address, self.batch)
    }

    /// One frame stands for all code that was made at run time and has no name.
    pub fn unnamed_jit_frame(&mut self, address: u64) -> Option<(Arc<Module>, u64)> {
        self.is_made_at_run_time(address).then(|| self.perf_map.unnamed_frame())
    }

    pub fn jit_note(&self) -> Option<Label> {
        self.perf_map.note()
    }

    /// Each module, with what has to be added to an address in its file, and whether it is the executable.
    pub fn modules(&self) -> Vec<(Arc<Module>, u64, bool)> {
        let module = |mapping: &Mapping| {
            let image = mapping.image.get_or_init(|| mapping.load(self.pid)).as_ref()?;
            Some((image.module.clone(), mapping.bias()?, mapping.is_executable))
        };
        self.mappings.iter().filter_map(module).collect()
    }

    /// The modules that a stack has gone through for the first time since the last call.
    pub fn take_new_modules(&mut self) -> Vec<Arc<Module>> {
        if !std::mem::take(&mut self.has_new_modules) {
            return Vec::new();
        }
        let images = self.mappings.iter_mut().filter_map(|it| it.image.get_mut()?.as_mut());
        images.filter_map(|it| std::mem::take(&mut it.is_new).then(|| it.module.clone())).collect()
    }

    pub fn is_made_at_run_time(&self, address: u64) -> bool {
        self.anonymous.iter().any(|range| range.contains(&address))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.index_of(address).is_some()
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|mapping| mapping.range.end <= address);
        self.mappings.get(index)?.range.contains(&address).then_some(index)
    }

    /// Reading one link is far cheaper than reading the memory map.
    fn is_still_mapped(&mut self, index: usize) -> bool {
        let mapping = &mut self.mappings[index];
        mapping.is_permanent
            || std::mem::replace(&mut mapping.checked_in_batch, self.batch) == self.batch
            || fs::read_link(mapping.link(self.pid)).ok() == mapping.path
    }

    fn read_map(&mut self, known_since: BootTime) {
        let started = BootTime::now();
        let executable = fs::read_link(format!("/proc/{}/exe", self.pid)).ok();
        let mut before = std::mem::take(&mut self.mappings);
        self.anonymous.clear();
        for map in executable_maps(self.pid) {
            let path = match map.pathname {
                MMapPath::Path(path) => Some(path),
                MMapPath::Vdso => None,
                _ => {
                    self.anonymous.push(map.address.0..map.address.1);
                    continue;
                }
            };
            let range = map.address.0..map.address.1;
            let is_same = |old: &Mapping| {
                (&old.range, old.file_offset, old.inode) == (&range, map.offset, map.inode)
                    // The kernel adds " (deleted)" to the path of a file that was replaced.
                    && old.path.as_ref().zip(path.as_ref()).is_none_or(|(old, new)| {
                        new.as_os_str().as_encoded_bytes().starts_with(old.as_os_str().as_encoded_bytes())
                    })
            };
            let (known_since, image) = match before.iter().position(is_same) {
                Some(index) => {
                    let old = before.swap_remove(index);
                    (old.known_since, old.image)
                }
                None => (known_since, OnceCell::new()),
            };
            self.mappings.push(Mapping {
                range,
                file_offset: map.offset,
                inode: map.inode,
                is_executable: path == executable,
                is_permanent: path == executable
                    || path.as_ref().is_none_or(|it| it.ends_with("libc.so.6")),
                path,
                known_since,
                checked_in_batch: self.batch,
                image,
            });
        }
        let now = BootTime::now();
        self.next_read = now + LEAST_TIME_BETWEEN_READS.max((now - started) * 20);
    }
}

fn executable_maps(pid: u32) -> impl Iterator<Item = MemoryMap> {
    // Most lines are not executable, and a path need not be UTF-8.
    let bytes = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: String = text.split_inclusive('\n').filter(|line| line.contains("xp ")).collect();
    let maps = MemoryMaps::from_buf_read(lines.as_bytes());
    maps.into_iter().flatten().filter(|map| map.perms.contains(MMPermissions::EXECUTE))
}

impl Mapping {
    fn link(&self, pid: u32) -> String {
        format!("/proc/{pid}/map_files/{:x}-{:x}", self.range.start, self.range.end)
    }

    fn load(&self, pid: u32) -> Option<Image> {
        let Some(path) = &self.path else {
            return Image::read(Cursor::new(own_vdso()?), "[vdso]".into());
        };
        let text = path.to_string_lossy();
        let name = Label::from(text.strip_suffix(" (deleted)").unwrap_or(&text));
        Image::read(self.open(pid)?, name)
    }

    fn bias(&self) -> Option<u64> {
        let image = self.image.get()?.as_ref()?;
        // With some linkers the code starts in the middle of the mapping's first page.
        [rustix::param::page_size() as u64 - 1, 0].into_iter().find_map(|inside| {
            let known = image.address_at(self.file_offset + inside)?;
            Some((self.range.start + inside).wrapping_sub(known))
        })
    }

    fn open(&self, pid: u32) -> Option<File> {
        let path = self.path.as_ref()?;
        // The first place is open only to root, but it also has files that were deleted.
        let by_path = if self.is_executable {
            PathBuf::from(format!("/proc/{pid}/exe"))
        } else {
            Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?)
        };
        // The target chooses the path, and opening a FIFO or a device could block.
        let open = |path: PathBuf| {
            path.is_file().then(|| {
                File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
            })?
        };
        [self.link(pid).into(), by_path].into_iter().find_map(open)
    }
}

/// The kernel gives every 64-bit process the same vDSO.
fn own_vdso() -> Option<Vec<u8>> {
    let (start, end) =
        executable_maps(std::process::id()).find(|map| map.pathname == MMapPath::Vdso)?.address;
    let mut bytes = vec![0; (end - start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes)
}
