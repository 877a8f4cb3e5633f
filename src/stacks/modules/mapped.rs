//! Opens the module that a process has mapped, whatever its path names by now.

use super::copy::{copy_from_memory, in_memory};
use super::elf_file::ElfFile;
use super::region::Region;
use elf::abi::PF_X;
use elf::segment::ProgramHeader;
use profmon_proc::{Memory, living_id};
use profmon_update::Module;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub struct Mapped {
    pub module: Module,
    pub elf: ElfFile,
    /// What the process adds to the addresses in the file.
    pub bias: u64,
    pub is_main: bool,
}

/// What a process had mapped at one moment.
pub struct MemoryMap {
    pub memory: Memory,
    /// A thread that lives, through which `/proc` shows the process.
    pub tid: u32,
    regions: Vec<Region>,
    executable: Option<PathBuf>,
}

impl MemoryMap {
    pub fn read(pid: u32) -> Self {
        let tid = living_id(pid);
        let executable = fs::read_link(format!("/proc/{tid}/exe")).ok();
        Self { memory: Memory::of(pid), tid, regions: Region::all_of(tid), executable }
    }

    pub fn code(&self) -> impl Iterator<Item = &Region> {
        self.regions.iter().filter(|region| region.is_code)
    }

    pub fn is_main(&self, region: &Region) -> bool {
        self.executable.as_ref() == Some(&region.path)
    }

    /// Finds a module by its build id, or else by its path and its age.
    pub fn find(&self, wanted: &Module) -> Option<ElfFile> {
        let mut regions: Vec<_> = self.code().filter(|it| it.inode != 0 || it.is_vdso()).collect();
        // The probe knows a library by the path that the loader was given, which may be a link.
        regions.sort_by_key(|region| region.name() != wanted.path);
        let mut modules = regions.into_iter().filter_map(|region| self.open(region));
        let found = modules.find(|Mapped { module, elf, .. }| match wanted.build_id[..] {
            [] => module.path == wanted.path && elf.stamp.written_ns <= wanted.loaded_ns,
            _ => module.build_id == wanted.build_id,
        });
        found.map(|mapped| mapped.elf)
    }

    /// A program may have moved its code to huge pages. The files mapped beside it then tell whose it is.
    pub fn open(&self, code: &Region) -> Option<Mapped> {
        let at = self.regions.partition_point(|region| region.range.start < code.range.start);
        let (below, above) = self.regions.split_at(at);
        let beside =
            [below.iter().rfind(|it| it.is_on_disk()), above.iter().find(|it| it.is_on_disk())];
        let beside = beside.into_iter().flatten().filter(|_| !code.is_on_disk());
        let own = Some(code).filter(|it| it.inode != 0 || it.is_vdso());
        own.into_iter().chain(beside).find_map(|anchor| {
            let mut elf = self.file_of(anchor).filter(ElfFile::is_64_bit)?;
            let is_own = anchor.range == code.range;
            let loads = elf.loads().filter(|load| !is_own || load.p_flags & PF_X != 0);
            let mut biases = { loads }.filter_map(|load| bias_of(load, anchor));
            let bias = biases.find(|bias| is_own || self.has_same_code(&elf, *bias, code))?;
            drop(biases);
            let build_id = elf.build_id();
            // Deleting a file changes it, and no file that has taken its place may pass for it.
            let is_at_path = !anchor.is_deleted() && elf.stamp.inode == anchor.inode;
            let since = if is_at_path { elf.stamp.changed_ns } else { elf.stamp.written_ns };
            let loaded_ns = if build_id.is_empty() { since } else { 0 };
            let module = Module { path: anchor.name(), build_id, function: None, loaded_ns };
            Some(Mapped { module, elf, bias, is_main: self.is_main(anchor) })
        })
    }

    fn file_of(&self, region: &Region) -> Option<ElfFile> {
        if region.is_vdso() {
            return own_vdso();
        }
        // These links lead to a file even after it was deleted.
        let executable = self.is_main(region).then(|| format!("/proc/{}/exe", self.tid).into());
        let mut links = executable.into_iter().chain([region.link(self.tid)]);
        // The second path is for a process in a `chroot`, whose map has the monitor's paths.
        let paths = [region.path_in_root(self.tid), region.path.clone()];
        let mut by_path = paths.iter().filter_map(|path| ElfFile::open(path));
        let is_start = |it: &&Region| {
            (it.inode, it.file_offset) == (region.inode, 0) && it.range.start <= region.range.start
        };
        // Some linkers have the first page mapped several times, once for each segment that it holds.
        let mut starts = self.regions.iter().rev().filter(is_start);
        let first = starts.next().map(|nearest| {
            starts.fold(
                nearest,
                |start, it| if it.range.end == start.range.start { it } else { start },
            )
        });
        links
            .find_map(|link| ElfFile::open(&link))
            .or_else(|| by_path.find(|elf| elf.stamp.inode == region.inode))
            .or_else(|| copy_from_memory(self.memory, first?.range.start))
    }

    /// Whether the region begins with the code that the file has for that address.
    fn has_same_code(&self, elf: &ElfFile, bias: u64, code: &Region) -> bool {
        let is_same = |load: &ProgramHeader| {
            let start = load.p_vaddr.checked_add(bias)?;
            let address = start.max(code.range.start);
            let inside = Some(address - start).filter(|it| *it < load.p_filesz)?;
            let [mut stored, mut running] = [[0; 64]; 2];
            elf.file.read_exact_at(&mut stored, load.p_offset.checked_add(inside)?).ok()?;
            Some(
                code.range.contains(&address)
                    && self.memory.fill(address, &mut running)
                    && stored == running,
            )
        };
        elf.loads().any(|load| load.p_flags & PF_X != 0 && is_same(load) == Some(true))
    }
}

/// None unless the region can be a part of this segment.
fn bias_of(load: &ProgramHeader, region: &Region) -> Option<u64> {
    let first_page = load.p_offset - load.p_offset % rustix::param::page_size() as u64;
    let in_file = first_page..load.p_offset.checked_add(load.p_filesz)?;
    let address = load.p_vaddr.wrapping_sub(load.p_offset).wrapping_add(region.file_offset);
    in_file.contains(&region.file_offset).then(|| region.range.start.wrapping_sub(address))
}

/// The kernel gives every 64-bit process the same vDSO.
fn own_vdso() -> Option<ElfFile> {
    let range = Region::all_of(std::process::id()).into_iter().find(Region::is_vdso)?.range;
    let mut bytes = vec![0; (range.end - range.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, range.start).ok()?;
    in_memory(&bytes)
}
