//! Which module lies at which address of a process, while libraries come and go.

use super::elf_file::Stamp;
use super::image::Image;
use super::mapped::{Mapped, MemoryMap};
use super::perf_map::PerfMap;
use super::region::Region;
use profmon_proc::Memory;
use profmon_units::{BootTime, MILLISECOND, Nanos, read_clock};
use profmon_update::Module;
use profmon_update::label::Label;
use rustix::time::ClockId::ThreadCPUTime;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Code made at run time is in no module, and must not have the memory map read for each sample.
const LEAST_TIME_BETWEEN_READS: Nanos = MILLISECOND.times(20);
const MOST_NOTES: usize = 3;

pub struct AddressSpace {
    pid: u32,
    map: MemoryMap,
    /// The executable regions, in ascending order.
    mappings: Vec<Mapping>,
    next_read: BootTime,
    /// Whether someone vouches that no code has been mapped or unmapped since the map was read.
    is_vouched_for: bool,
    /// When the present batch of stacks began. A mapping is checked once in each batch that uses it.
    batch: BootTime,
    pub perf_map: PerfMap,
    /// Whether the runtime of a language runs the program, even one whose frames cannot be read.
    pub has_runtime: bool,
    /// An address in each module that was loaded since `take_new_modules`.
    new_modules: Vec<u64>,
    /// Why some modules lack names.
    pub notes: BTreeSet<Label>,
}

struct Mapping {
    region: Region,
    /// Before this time, another library may have been at these addresses.
    known_since: BootTime,
    checked_in_batch: BootTime,
    is_main: bool,
    /// What the path named when the image was loaded.
    stamp: Option<Stamp>,
    image: OnceCell<Option<Image>>,
}

impl AddressSpace {
    pub fn new(pid: u32) -> Self {
        let mut space = Self {
            pid,
            map: MemoryMap::read(pid),
            mappings: Vec::new(),
            next_read: BootTime::ZERO,
            is_vouched_for: false,
            batch: BootTime::ZERO,
            perf_map: PerfMap::new(pid),
            has_runtime: false,
            new_modules: Vec::new(),
            notes: BTreeSet::new(),
        };
        space.follow_map(BootTime::ZERO);
        space
    }

    pub fn memory(&self) -> Memory {
        self.map.memory
    }

    /// To be called before a stack is unwound. A check holds for all stacks that were copied before it.
    pub fn prepare_for_stack(&mut self, copied_at: BootTime) {
        if copied_at > self.batch {
            self.batch = BootTime::now();
        }
    }

    /// Reads the map anew, and keeps all of it when the process ends. The caller has to call again
    /// whenever the process maps or unmaps code. Returns false if it is too soon for another read.
    pub fn keep_past_end(&mut self) -> bool {
        self.is_vouched_for = false;
        self.is_vouched_for = BootTime::now() >= self.next_read && self.read_map();
        self.is_vouched_for
    }

    /// The image that was at this address at this time, and the address as its file counts them.
    pub fn resolve(&mut self, address: u64, at: BootTime) -> Option<(&mut Image, u64)> {
        let is_stale = match self.index_of(address) {
            Some(index) if !self.mappings[index].is_made_at_run_time() => !self.is_current(index),
            _ => BootTime::now() >= self.next_read,
        };
        if is_stale {
            self.read_map();
        }
        let index = self.index_of(address).filter(|it| self.mappings[*it].known_since <= at)?;
        if self.mappings[index].image.get().is_none() {
            self.load(index);
        }
        let image = self.mappings[index].image.get_mut()?.as_mut()?;
        let offset = image.offset_of(address)?;
        Some((image, offset))
    }

    /// The module that has a global variable at this address, among those that a stack went through.
    pub fn variable(&self, address: u64) -> Option<(Arc<Module>, u64)> {
        let mut images = self.mappings.iter().filter_map(Mapping::image);
        images.find_map(|image| Some((image.module.clone(), image.offset_of(address)?)))
    }

    /// What the process adds to the addresses of a module that a stack went through.
    pub fn bias_of(&self, module: &Module) -> Option<u64> {
        let mut images = self.mappings.iter().filter_map(Mapping::image);
        images.find(|image| *image.module == *module).map(|image| image.bias)
    }

    /// The function that the process's JIT compiler says it has put at this address.
    pub fn jit_frame(&mut self, address: u64) -> Option<(Arc<Module>, u64)> {
        self.perf_map.frame(address, self.batch)
    }

    /// One frame stands for all code that was made at run time and has no name.
    pub fn unnamed_jit_frame(&mut self, address: u64) -> Option<(Arc<Module>, u64)> {
        self.is_generated(address).then(|| self.perf_map.unnamed_frame())
    }

    /// Opens the module whose code is at this address.
    pub fn open(&self, address: u64) -> Option<Mapped> {
        self.map.open(&self.mappings[self.index_of(address)?].region)
    }

    /// Opens the modules whose paths are wanted, one at a time.
    pub fn open_all(&self, is_wanted: impl Fn(&Label) -> bool) -> impl Iterator<Item = Mapped> {
        let regions = self.map.code().filter(move |it| is_wanted(&it.name()));
        let mut biases = BTreeSet::new();
        regions.filter_map(|it| self.map.open(it)).filter(move |it| biases.insert(it.bias))
    }

    /// An address in each module that a stack has gone through for the first time since the last call.
    pub fn take_new_modules(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.new_modules)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.index_of(address).is_some()
    }

    /// Whether the address is in code that was made at run time.
    pub fn is_generated(&self, address: u64) -> bool {
        self.index_of(address).is_some_and(|index| self.mappings[index].is_made_at_run_time())
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|it| it.region.range.end <= address);
        self.mappings.get(index)?.region.range.contains(&address).then_some(index)
    }

    fn load(&mut self, index: usize) {
        // The thread through which the map was read may have ended since.
        self.map.tid = profmon_proc::living_id(self.pid);
        let region = &self.mappings[index].region;
        let (start, stamp) = (region.range.start, Stamp::at(&region.path_in_root(self.map.tid)));
        let image = self.map.open(region).map(|mapped| {
            // V8 maps a part of its own executable once more, and reading that again would lose samples.
            let mut images = self.mappings.iter().filter_map(Mapping::image);
            if let Some(twin) = images.find(|it| *it.module == mapped.module) {
                return twin.at(mapped.bias);
            }
            if !self.new_modules.contains(&start) {
                self.new_modules.push(start);
            }
            Image::new(mapped)
        });
        (self.mappings[index].stamp, self.mappings[index].image) = (stamp, image.into());
        self.note_missing_file(index);
    }

    fn note_missing_file(&mut self, index: usize) {
        let mapping @ Mapping { region, .. } = &self.mappings[index];
        let (name, link) = (region.name(), region.link(self.map.tid));
        let note = match mapping.image.get() {
            // The link is gone once the process has ended, which says nothing about the file.
            _ if !region.is_on_disk() || !link.is_symlink() => return,
            Some(None) => format!(
                "Stacks end at {}, because the monitor cannot read it as a 64-bit program or library.",
                name.raw()
            ),
            Some(Some(_)) if region.is_deleted() && !mapping.is_main && !link.exists() => format!(
                "{} was replaced or deleted after the process loaded it, so the functions that it \
                 does not export may have no names. Root can still read the old file: try sudo.",
                name.raw()
            ),
            _ => return,
        };
        if self.notes.len() < MOST_NOTES {
            self.notes.insert(note.as_str().into());
        }
    }

    /// Reading one link is far cheaper than reading the memory map.
    fn is_current(&mut self, index: usize) -> bool {
        let (mapping, tid) = (&mut self.mappings[index], self.map.tid);
        let region = &mapping.region;
        if mapping.is_permanent()
            || std::mem::replace(&mut mapping.checked_in_batch, self.batch) == self.batch
        {
            return true;
        }
        if std::fs::read_link(region.link(tid)).ok().as_ref() != Some(&region.path) {
            return false;
        }
        // A library that is rebuilt and loaded again gets its old addresses, and often its old inode.
        let is_rebuilt = mapping.stamp.is_some()
            && !region.is_deleted()
            && Stamp::at(&region.path_in_root(tid)).is_some_and(|it| Some(it) != mapping.stamp);
        if is_rebuilt {
            self.mappings.remove(index);
        }
        !is_rebuilt
    }

    /// Returns whether the process still lives.
    fn read_map(&mut self) -> bool {
        let cpu_before = read_clock(ThreadCPUTime);
        let (started, map) = (BootTime::now(), MemoryMap::read(self.pid));
        let is_alive = map.code().next().is_some();
        if is_alive {
            self.map = map;
            self.follow_map(started);
        } else if !self.is_vouched_for {
            // The process has ended, and its last samples may still be waiting.
            self.mappings.retain(|it| it.is_main || it.is_permanent());
        }
        // Time that the monitor spent waiting for a CPU must not keep a new library nameless.
        let work = read_clock(ThreadCPUTime) - cpu_before;
        self.next_read = BootTime::now() + LEAST_TIME_BETWEEN_READS.max(work * 20);
        is_alive
    }

    fn follow_map(&mut self, known_since: BootTime) {
        let mut before = std::mem::take(&mut self.mappings).into_iter().peekable();
        for region in self.map.code().cloned() {
            while before.next_if(|old| old.region.range.start < region.range.start).is_some() {}
            let is_main = self.map.is_main(&region);
            let old = before.next_if(|old| old.region.is_same(&region));
            let (known_since, checked_in_batch, stamp, image) = old.map_or_else(
                || (known_since, self.batch, None, OnceCell::new()),
                |old| (old.known_since, old.checked_in_batch, old.stamp, old.image),
            );
            self.mappings.push(Mapping {
                region,
                known_since,
                checked_in_batch,
                is_main,
                stamp,
                image,
            });
        }
        self.new_modules.retain(|start| self.map.code().any(|it| it.range.start == *start));
        for index in 0..self.mappings.len() {
            if self.mappings[index].region.is_deleted() {
                self.note_missing_file(index);
            }
        }
    }
}

impl Mapping {
    fn image(&self) -> Option<&Image> {
        self.image.get()?.as_ref()
    }

    fn is_made_at_run_time(&self) -> bool {
        !self.region.is_on_disk() && !self.region.is_vdso() && self.image().is_none()
    }

    /// The vDSO, code that a program has moved and the C library stay for the life of the program.
    fn is_permanent(&self) -> bool {
        self.region.inode == 0 || self.region.path.ends_with("libc.so.6")
    }
}
