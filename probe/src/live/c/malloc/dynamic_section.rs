//! Reads a loaded module's dynamic section: its symbols, and the words that the loader has bound.

use crate::live::unwind::loader::Code;
use libc::Elf64_Sym;
use std::ffi::CStr;
use std::{ptr, slice};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STT_FUNC: u8 = 2;

/// The types of relocation that store a symbol's address: absolute, `GLOB_DAT` and `JUMP_SLOT`.
const ADDRESS_RELOCATIONS: [u32; 3] =
    if cfg!(target_arch = "x86_64") { [1, 6, 7] } else { [257, 1025, 1026] };

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// A function that a module defines.
pub struct Definition {
    pub name: &'static CStr,
    pub address: usize,
    /// Where the symbol table holds the address, less the module's bias.
    pub entry: usize,
}

/// The loader has used all these tables, so they are read without checks.
#[derive(Clone, Copy)]
pub struct DynamicSection {
    bias: usize,
    entries: &'static [[usize; 2]],
    symbols: usize,
    texts: usize,
}

/// # Safety
/// `count` values of `T` lie at `address`, in a module that stays loaded.
unsafe fn table<T>(address: usize, count: usize) -> &'static [T] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), count) }
}

impl DynamicSection {
    pub fn of(code: &Code) -> Option<Self> {
        let place = code.parts(libc::PT_DYNAMIC).next()?;
        // SAFETY: the part is an array of tags and values.
        let entries = unsafe { table(place.start, place.len() / size_of::<[usize; 2]>()) };
        let section = Self { bias: code.bias, entries, symbols: 0, texts: 0 };
        let (symbols, texts) = (section.address(DT_SYMTAB)?, section.address(DT_STRTAB)?);
        Some(Self { symbols, texts, ..section })
    }

    fn value(self, tag: usize) -> Option<usize> {
        let mut entries = self.entries.iter().take_while(|entry| entry[0] != 0);
        entries.find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// glibc adds the bias to most of these values in place. Other loaders do not.
    fn address(self, tag: usize) -> Option<usize> {
        self.value(tag).map(|value| if value < self.bias { value + self.bias } else { value })
    }

    fn symbol(self, index: usize) -> (&'static Elf64_Sym, &'static CStr) {
        // SAFETY: the index is from the module's own tables, and each name ends with a zero.
        unsafe {
            let symbol = &table::<Elf64_Sym>(self.symbols, index + 1)[index];
            let name = ptr::with_exposed_provenance(self.texts + symbol.st_name as usize);
            (symbol, CStr::from_ptr(name))
        }
    }

    /// Only the hash tables tell the length of the symbol table.
    fn symbol_count(self) -> Option<usize> {
        // SAFETY: both tables are arrays of 32-bit words, whose headers give their lengths.
        let word =
            |start: usize, index: usize| unsafe { table::<u32>(start, index + 1)[index] as usize };
        let Some(hash) = self.address(DT_GNU_HASH) else {
            return Some(word(self.address(DT_HASH)?, 1));
        };
        let (buckets, first_symbol, filter_words) = (word(hash, 0), word(hash, 1), word(hash, 2));
        let first_bucket = 4 + 2 * filter_words;
        let starts = (0..buckets).map(|bucket| word(hash, first_bucket + bucket));
        let last_chain = starts.max().filter(|&start| start >= first_symbol)?;
        // The lowest bit of a symbol's hash marks the end of its chain.
        let ends = |symbol| word(hash, first_bucket + buckets + symbol - first_symbol) & 1 == 1;
        (last_chain..usize::MAX).find(|&symbol| ends(symbol)).map(|last| last + 1)
    }

    pub fn functions(self) -> impl Iterator<Item = Definition> {
        (0..self.symbol_count().unwrap_or(0)).filter_map(move |index| {
            let (symbol, name) = self.symbol(index);
            (symbol.st_shndx != 0 && symbol.st_info & 0xf == STT_FUNC).then(|| Definition {
                name,
                address: self.bias.wrapping_add(symbol.st_value as usize),
                entry: (&raw const symbol.st_value).expose_provenance(),
            })
        })
    }

    /// The address of each word that holds a symbol's address, or will after the first call through
    /// it, with the index of that symbol.
    pub fn bindings(self) -> impl Iterator<Item = (usize, usize)> {
        let relocations = move |start, bytes| {
            let count = self.value(bytes).unwrap_or(0) / size_of::<Relocation>();
            // SAFETY: the two tags give the place and the size of such a table.
            self.address(start)
                .map_or(&[][..], |start| unsafe { table::<Relocation>(start, count) })
        };
        // The relocations without a symbol come first, and a large program has very many.
        let data =
            relocations(DT_RELA, DT_RELASZ).iter().skip(self.value(DT_RELACOUNT).unwrap_or(0));
        data.chain(relocations(DT_JMPREL, DT_PLTRELSZ))
            .filter(|it| ADDRESS_RELOCATIONS.contains(&it.kind) && it.addend == 0)
            .map(move |it| (self.bias.wrapping_add(it.offset), it.symbol as usize))
    }

    /// Where the module itself defines this symbol, if it does.
    pub fn defined_address(self, index: usize) -> usize {
        self.bias.wrapping_add(self.symbol(index).0.st_value as usize)
    }

    pub fn symbol_name(self, index: usize) -> &'static CStr {
        self.symbol(index).1
    }
}
