//! Reads the file of an executable, a library or their debug information, and trusts no byte of it.

use elf::abi::{ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD, PT_LOAD, PT_NOTE, SHT_NOTE, SHT_STRTAB};
use elf::abi::{SHF_COMPRESSED, SHT_DYNSYM, SHT_NOBITS, SHT_SYMTAB};
use elf::endian::AnyEndian;
use elf::note::{Note, NoteIterator};
use elf::segment::ProgramHeader;
use elf::{ElfStream, file::Class};
use std::fs::{File, Metadata};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// The probe keeps no more of a build id, and both must describe a module alike.
const BUILD_ID_BYTES: usize = 32;
/// Ten times what the unwind tables of the largest browsers take.
pub const LARGEST_SECTION: u64 = 256 << 20;

/// Tells a file from any other, and from itself before a change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    device: u64,
    pub inode: u64,
    /// When the file was last written, moved or linked, in nanoseconds since 1970.
    pub changed_ns: u64,
    /// When it was last written, as far as the file itself says.
    pub written_ns: u64,
}

impl Stamp {
    pub fn at(path: &Path) -> Option<Self> {
        Some(Self::of(&path.metadata().ok()?))
    }

    /// A file that is deleted while it is open changes its stamp, and keeps its bytes.
    pub fn is_same_content(self, other: Self) -> bool {
        Self { changed_ns: other.changed_ns, ..self } == other
    }

    fn of(file: &Metadata) -> Self {
        let nanos = |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        let changed_ns = nanos(file.ctime(), file.ctime_nsec()).max(0) as u64;
        let written_ns = (nanos(file.mtime(), file.mtime_nsec()).max(0) as u64).min(changed_ns);
        Self { device: file.dev(), inode: file.ino(), changed_ns, written_ns }
    }
}

pub struct ElfFile {
    pub file: File,
    pub stamp: Stamp,
    elf: ElfStream<AnyEndian, File>,
}

impl ElfFile {
    /// The target chooses the path, and opening a FIFO or a device could block.
    pub fn open(path: &Path) -> Option<Self> {
        path.is_file().then_some(())?;
        Self::of(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?)
    }

    /// None unless it is an ELF file that has sections.
    pub fn of(file: File) -> Option<Self> {
        let elf = ElfStream::open_stream(file.try_clone().ok()?).ok()?;
        let stamp = Stamp::of(&file.metadata().ok()?);
        (!elf.section_headers().is_empty()).then_some(Self { file, stamp, elf })
    }

    pub fn is_64_bit(&self) -> bool {
        self.elf.ehdr.class == Class::ELF64
    }

    /// The parts of the file that a process maps.
    pub fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.elf.segments().iter().filter(|segment| segment.p_type == PT_LOAD)
    }

    /// It is empty if the file has none. Go's linker and `dwz` put it in a section only.
    pub fn build_id(&mut self) -> Vec<u8> {
        let sections = self.elf.section_headers().clone();
        let notes = sections.iter().filter(|it| it.sh_type == SHT_NOTE);
        let mut notes = notes.filter(|it| it.sh_size < LARGEST_SECTION);
        let found = notes.find_map(|it| id_among(self.elf.section_data_as_notes(it).ok()?));
        found.unwrap_or_else(|| self.loaded_build_id())
    }

    /// The build id that the probe finds, which sees segments and no sections.
    pub fn loaded_build_id(&mut self) -> Vec<u8> {
        let segments = self.elf.segments().clone();
        let mut notes =
            segments.iter().filter(|it| it.p_type == PT_NOTE && it.p_filesz < LARGEST_SECTION);
        notes.find_map(|it| id_among(self.elf.segment_data_as_notes(it).ok()?)).unwrap_or_default()
    }

    pub fn has_section(&mut self, name: &str) -> bool {
        matches!(self.elf.section_header_by_name(name), Ok(Some(_)))
    }

    /// Where the file has a section that can be used as it is stored.
    pub fn unpacked_range(&mut self, name: &str) -> Option<Range<usize>> {
        let header = self.elf.section_header_by_name(name).ok()??;
        let is_plain =
            header.sh_type != SHT_NOBITS && header.sh_flags & u64::from(SHF_COMPRESSED) == 0;
        let end = header.sh_offset.checked_add(header.sh_size).filter(|_| is_plain)?;
        Some(header.sh_offset as usize..end as usize)
    }

    /// A section's bytes, unpacked, and its address.
    pub fn section(&mut self, name: &str) -> Option<(Vec<u8>, u64)> {
        let header = self.elf.section_header_by_name(name).ok()?.copied();
        let header = header.filter(|header| header.sh_size < LARGEST_SECTION)?;
        let (stored, packing) = self.elf.section_data(&header).ok()?;
        let reader: Box<dyn Read> = match packing.map(|it| it.ch_type) {
            None => return Some((stored.to_vec(), header.sh_addr)),
            Some(ELFCOMPRESS_ZLIB) => Box::new(flate2::read::ZlibDecoder::new(stored)),
            Some(ELFCOMPRESS_ZSTD) => Box::new(zstd::Decoder::new(stored).ok()?),
            Some(_) => return None,
        };
        let mut bytes = Vec::new();
        reader.take(LARGEST_SECTION).read_to_end(&mut bytes).ok()?;
        Some((bytes, header.sh_addr))
    }

    /// Each symbol that the file exports, with the addresses that it covers.
    pub fn exports(&mut self) -> impl Iterator<Item = (&str, Range<u64>)> {
        self.symbols(SHT_DYNSYM)
    }

    /// As `exports`, for the far larger table that stripping removes.
    pub fn own_symbols(&mut self) -> impl Iterator<Item = (&str, Range<u64>)> {
        self.symbols(SHT_SYMTAB)
    }

    fn symbols(&mut self, kind: u32) -> impl Iterator<Item = (&str, Range<u64>)> {
        let mut sections = self.elf.section_headers().iter();
        let is_too_large = sections
            .any(|it| [kind, SHT_STRTAB].contains(&it.sh_type) && it.sh_size >= LARGEST_SECTION);
        let table = match kind {
            _ if is_too_large => Ok(None),
            SHT_DYNSYM => self.elf.dynamic_symbol_table(),
            _ => self.elf.symbol_table(),
        };
        table.ok().flatten().into_iter().flat_map(|(symbols, names)| {
            symbols.into_iter().filter(|it| !it.is_undefined()).filter_map(move |it| {
                let range = it.st_value..it.st_value.checked_add(it.st_size)?;
                Some((names.get(it.st_name as usize).ok()?, range))
            })
        })
    }
}

fn id_among(mut notes: NoteIterator<'_, AnyEndian>) -> Option<Vec<u8>> {
    notes.find_map(|note| match note {
        Note::GnuBuildId(id) => Some(id.0.iter().copied().take(BUILD_ID_BYTES).collect()),
        _ => None,
    })
}
