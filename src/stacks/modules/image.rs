//! What unwinding needs from the file of an executable or a library.

use crate::label::Label;
use crate::stacks::tables::Table;
use crate::update::Module;
use elf::ElfStream;
use elf::abi::{PT_LOAD, PT_NOTE};
use elf::endian::AnyEndian;
use elf::file::Class;
use elf::note::Note;
use elf::segment::ProgramHeader;
use std::io::{Read, Seek};
use std::sync::Arc;

/// The probe keeps no more of a build id, and both must describe a module alike.
const BUILD_ID_BYTES: usize = 32;
/// Ten times what the largest browsers have.
const LARGEST_SECTION: u64 = 256 << 20;

pub struct Image {
    pub module: Arc<Module>,
    pub table: Table,
    /// Whether it has yet to be searched for a runtime.
    pub is_new: bool,
    segments: Vec<ProgramHeader>,
}

impl Image {
    /// None unless it is a 64-bit ELF file.
    pub fn read(file: impl Read + Seek, path: Label) -> Option<Self> {
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        if elf.ehdr.class != Class::ELF64 {
            return None;
        }
        let headers = elf.segments().clone();
        let notes =
            headers.iter().filter(|it| it.p_type == PT_NOTE && it.p_filesz < LARGEST_SECTION);
        let build_id = { notes }.find_map(|header| {
            elf.segment_data_as_notes(header).ok()?.find_map(|note| match note {
                Note::GnuBuildId(id) => Some(id.0.iter().copied().take(BUILD_ID_BYTES).collect()),
                _ => None,
            })
        });
        let section = elf.section_header_by_name(".eh_frame").ok().flatten().copied();
        let table = section.filter(|it| it.sh_size < LARGEST_SECTION).and_then(|section| {
            Some(Table::new(elf.section_data(&section).ok()?.0.to_vec(), section.sh_addr))
        });
        Some(Self {
            module: Arc::new(Module {
                path,
                build_id: build_id.unwrap_or_default(),
                function: None,
            }),
            table: table.unwrap_or_default(),
            is_new: true,
            segments: headers.into_iter().filter(|header| header.p_type == PT_LOAD).collect(),
        })
    }

    /// The address, as the file counts them, of the byte at this offset in the file.
    pub fn address_at(&self, file_offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let inside =
                file_offset.checked_sub(segment.p_offset).filter(|it| *it < segment.p_filesz)?;
            segment.p_vaddr.checked_add(inside)
        })
    }

    /// Whether this address, as the file counts them, is in its code or its global variables.
    pub fn holds(&self, address: u64) -> bool {
        self.segments
            .iter()
            .any(|it| address.checked_sub(it.p_vaddr).is_some_and(|inside| inside < it.p_memsz))
    }
}
