//! Makes a stand-in for a module's file that cannot be opened, from the process's memory.
//!
//! The loader has mapped the module's build id, its unwind tables and its exported symbols. The
//! stand-in is an ELF file with those sections, so that it is read like any other.

use super::elf_file::{ElfFile, LARGEST_SECTION};
use elf::abi::{DT_GNU_HASH, DT_HASH, DT_JMPREL, DT_RELA, DT_STRSZ, DT_STRTAB, DT_SYMTAB};
use elf::abi::{DT_VERDEF, DT_VERNEED, DT_VERSYM, PT_DYNAMIC, PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE};
use elf::abi::{SHT_DYNSYM, SHT_NOTE, SHT_PROGBITS, SHT_STRTAB};
use elf::dynamic::DynamicTable;
use elf::endian::NativeEndian;
use elf::file::Class::ELF64;
use elf::segment::{ProgramHeader, SegmentTable};
use profmon_proc::Memory;
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::Write;

const SYMBOL_BYTES: u64 = 24;
const SEGMENT_HEADER_BYTES: usize = 56;
/// The places of `e_phoff`, `e_shoff`, `e_phnum` and `e_shnum` in the file's header.
const SEGMENTS_AT: usize = 32;
const SECTIONS_AT: usize = 40;
const SEGMENT_COUNT_AT: usize = 56;
const SECTION_COUNT_AT: usize = 60;
/// No field has the number of symbols. One of these tables follows them.
const TABLES: [i64; 8] =
    [DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_RELA, DT_JMPREL];

/// A name, a type, an address and the content.
type Section = (&'static str, u32, u64, Vec<u8>);

/// A module in a process's memory. Addresses are as its file counts them.
struct Loaded {
    memory: Memory,
    bias: u64,
    segments: Vec<ProgramHeader>,
}

/// `start` is where the process has mapped the beginning of the module's file.
pub fn copy_from_memory(memory: Memory, start: u64) -> Option<ElfFile> {
    let mut head = vec![0; 4096];
    (memory.fill(start, &mut head) && head.starts_with(b"\x7fELF\x02")).then_some(())?;
    let first = u64::from_ne_bytes(*head[SEGMENTS_AT..].first_chunk()?) as usize;
    let count = usize::from(u16::from_ne_bytes(*head[SEGMENT_COUNT_AT..].first_chunk()?));
    let headers = head.get(first..)?.get(..count * SEGMENT_HEADER_BYTES)?;
    let segments: Vec<_> = SegmentTable::new(NativeEndian, ELF64, headers).iter().collect();
    let lowest = segments.iter().find(|segment| segment.p_type == PT_LOAD)?;
    let bias = start.wrapping_sub(lowest.p_vaddr.wrapping_sub(lowest.p_offset));
    let loaded = Loaded { memory, bias, segments };
    let notes = loaded.of_kind(PT_NOTE).filter(|it| it.p_filesz < 4096).filter_map(|it| {
        Some((".note", SHT_NOTE, it.p_vaddr, loaded.read(it.p_vaddr, it.p_filesz)?))
    });
    let sections = loaded.symbols().into_iter().flatten().chain(loaded.unwind_table()).chain(notes);
    in_memory(&write(head, sections.collect()))
}

/// Gives bytes the form of a file, whose time of writing is not known.
pub fn in_memory(bytes: &[u8]) -> Option<ElfFile> {
    // A write beyond `ulimit -f` would end the monitor with a signal.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    limit.is_none_or(|limit| bytes.len() as u64 <= limit).then_some(())?;
    let mut file = File::from(memfd_create("module", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(bytes).and_then(|()| file.set_modified(std::time::UNIX_EPOCH)).ok()?;
    ElfFile::of(file)
}

impl Loaded {
    fn of_kind(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    /// The bytes from this address to the end of its segment.
    fn room_at(&self, address: u64) -> Option<u64> {
        let mut rooms = self.of_kind(PT_LOAD).filter_map(|segment| {
            segment.p_filesz.checked_sub(address.checked_sub(segment.p_vaddr)?)
        });
        rooms.find(|room| *room > 0)
    }

    /// The read ends early at the end of a segment.
    fn read(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length.min(self.room_at(address)?).min(LARGEST_SECTION) as usize];
        self.memory.fill(address.wrapping_add(self.bias), &mut bytes).then_some(bytes)
    }

    fn symbols(&self) -> Option<[Section; 2]> {
        let segment = self.of_kind(PT_DYNAMIC).next()?;
        let bytes = self.read(segment.p_vaddr, segment.p_filesz)?;
        let entries = DynamicTable::new(NativeEndian, ELF64, &bytes);
        let value = |tag| Some(entries.iter().find(|entry| entry.d_tag == tag)?.d_val());
        // glibc's loader adds the bias to some of these addresses, and musl's to none.
        let address = |tag| {
            let stored = value(tag)?;
            stored.checked_sub(self.bias).filter(|it| self.room_at(*it).is_some()).or(Some(stored))
        };
        let (symbols, names) = (address(DT_SYMTAB)?, address(DT_STRTAB)?);
        let end = TABLES.into_iter().filter_map(address).filter(|it| *it > symbols).min()?;
        let mut table = self.read(symbols, end - symbols)?;
        table.truncate(table.len() - table.len() % SYMBOL_BYTES as usize);
        let text = self.read(names, value(DT_STRSZ)?)?;
        Some([(".dynstr", SHT_STRTAB, names, text), (".dynsym", SHT_DYNSYM, symbols, table)])
    }

    /// The table marks its own end, so the rest of its segment does no harm.
    fn unwind_table(&self) -> Option<Section> {
        let &ProgramHeader { p_vaddr: index, p_filesz, .. } =
            self.of_kind(PT_GNU_EH_FRAME).next()?;
        let bytes = self.read(index, p_filesz)?;
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(index);
        let parsed = gimli::EhFrameHdr::new(&bytes, gimli::NativeEndian).parse(&bases, 8).ok()?;
        let address = parsed.eh_frame_ptr().direct().ok()?;
        Some((".eh_frame", SHT_PROGBITS, address, self.read(address, u64::MAX)?))
    }
}

/// Appends the sections and their headers to a module's first page. `.dynstr` has to come first.
fn write(mut file: Vec<u8>, mut sections: Vec<Section>) -> Vec<u8> {
    const NAMES: &str = "\0.dynstr\0.dynsym\0.eh_frame\0.note\0.shstrtab\0";
    sections.push((".shstrtab", SHT_STRTAB, 0, NAMES.into()));
    let (mut headers, count) = (vec![0; 64], sections.len() as u16 + 1);
    for (name, kind, address, bytes) in sections {
        let (link, entry_bytes) = if kind == SHT_DYNSYM { (1, SYMBOL_BYTES) } else { (0, 0) };
        let (offset, size) = (file.len() as u64, bytes.len() as u64);
        // These are the fields of `Elf64_Shdr`, in their order.
        headers.extend([NAMES.find(name).unwrap_or(0) as u32, kind].map(u32::to_ne_bytes).concat());
        headers.extend([0, address, offset, size].map(u64::to_ne_bytes).concat());
        headers.extend([link, 0].map(u32::to_ne_bytes).concat());
        headers.extend([4, entry_bytes].map(u64::to_ne_bytes).concat());
        file.extend(bytes);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let headers_at = file.len() as u64;
    file[SECTIONS_AT..][..8].copy_from_slice(&headers_at.to_ne_bytes());
    // `e_shentsize` comes before the count, and the index of the sections' names after it.
    let fields = [64, count, count - 1].map(u16::to_ne_bytes);
    file[SECTION_COUNT_AT - 2..][..6].copy_from_slice(fields.as_flattened());
    file.extend(headers);
    file
}
