//! Opens a file's debug information, and finds the calls at an address in it.
//!
//! blazesym is not used here, because it does not follow references into an alternate file. Nor is
//! addr2line's `Loader`, which reads the whole symbol table and opens any path that the file names.
#![allow(unsafe_code)]

use crate::modules::ElfFile;
use addr2line::{Context, LookupContinuation, LookupResult};
use gimli::{Dwarf, DwarfPackage, EndianReader, NativeEndian};
use std::ops::Deref;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

type Section = EndianReader<NativeEndian, Bytes>;

/// A whole mapped file, or one section that had to be unpacked.
#[derive(Clone, Debug)]
enum Bytes {
    Mapped(Rc<memmap2::Mmap>),
    Unpacked(Rc<Vec<u8>>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(file) => file,
            Self::Unpacked(section) => section,
        }
    }
}

// SAFETY: the bytes lie behind an `Rc` and are never changed, so moving the handle does not move them.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares that `Rc`.
unsafe impl gimli::CloneStableDeref for Bytes {}

#[derive(Default)]
pub struct Call {
    /// It is empty if the name is not known.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct DebugInfo {
    context: Context<Section>,
    /// With split debug information, most of it is in a `.dwp` file beside the program.
    package: Option<DwarfPackage<Section>>,
}

impl DebugInfo {
    pub fn open(path: &Path, alternate: Option<&Path>) -> Option<Self> {
        let mut own = sections_of(path)?;
        let mut dwarf = Dwarf::load(|id| own(id.name())).ok()?;
        if let Some(mut shared) = alternate.and_then(sections_of) {
            dwarf.load_sup(|id| shared(id.name())).ok()?;
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let mut beside = path.as_os_str().to_owned();
        beside.push(".dwp");
        let package = sections_of(beside.as_ref()).and_then(|mut split| {
            DwarfPackage::load(|id| split(id.dwo_name().unwrap_or("none")), own("none").ok()?).ok()
        });
        Some(Self { context: Context::from_dwarf(dwarf).ok()?, package })
    }

    /// The calls that were inlined at an address, innermost first, and then the real function.
    pub fn calls_at(&self, address: u64) -> Option<Vec<Call>> {
        let (mut lookup, mut calls) = (self.context.find_frames(address), Vec::new());
        let mut frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames.ok()?,
                LookupResult::Load { load, continuation } => {
                    let package = self.package.as_ref();
                    let unit = package.and_then(|it| it.find_cu(load.dwo_id, &load.parent).ok()?);
                    lookup = continuation.resume(unit.map(Arc::new));
                }
            }
        };
        while let Some(frame) = frames.next().ok()? {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let function = super::spelling::demangled(&name.unwrap_or_default()).into_owned();
            let (file, line) = frame.location.map(|it| (it.file, it.line)).unwrap_or_default();
            calls.push(Call { function, file: file.map(str::to_owned), line });
        }
        Some(calls)
    }
}

/// Returns a function that gives a section by its name. A section that is missing is empty.
fn sections_of(path: &Path) -> Option<impl FnMut(&str) -> gimli::Result<Section> + use<>> {
    let mut elf = ElfFile::open(path)?;
    // SAFETY: linkers and package managers replace a file and do not write into it. gimli checks
    // every offset, so even bytes that do change cannot lead it outside the mapping.
    let map = unsafe { memmap2::Mmap::map(&elf.file) }.ok()?;
    let whole = Section::new(Bytes::Mapped(Rc::new(map)), NativeEndian);
    Some(move |name: &str| {
        let stored = elf.unpacked_range(name).filter(|range| range.end <= whole.bytes().len());
        Ok(stored.map_or_else(
            || {
                let (bytes, _) = elf.section(name).unwrap_or_default();
                Section::new(Bytes::Unpacked(Rc::new(bytes)), NativeEndian)
            },
            |range| whole.range(range),
        ))
    })
}
