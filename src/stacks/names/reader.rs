//! Looks addresses up in a module's symbols and debug information.

use super::files::SymbolFile;
use super::mapped_pages::may_unmap;
use super::spelling;
use crate::label::Label;
use crate::update::{Address, Frame};
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolized, Symbolizer};
use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

/// After this long without a request, a thread closes its files and frees their tables.
pub const IDLE: std::time::Duration = std::time::Duration::from_secs(5);

/// Without this call, glibc would keep the megabytes that the tables took.
#[allow(unsafe_code)]
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only touches memory that is free.
    let _ = unsafe { libc::malloc_trim(0) };
}

/// The monitor's own resident bytes: those of its heap, and those of mapped files.
pub fn resident_bytes() -> [u64; 2] {
    let pages = procfs::process::Process::myself().and_then(|it| it.statm());
    pages.map_or([0; 2], |it| {
        [it.resident.saturating_sub(it.shared), it.shared].map(|it| it * procfs::page_size())
    })
}

pub struct Reader {
    /// It is None only while the reader is dropped.
    symbolizer: Option<Symbolizer>,
    /// Holds each function name and file name once, because thousands of frames share them.
    texts: HashSet<Label>,
}

impl Reader {
    pub fn new() -> Self {
        Self { symbolizer: Some(Symbolizer::new()), texts: HashSet::new() }
    }

    /// Returns the frames at each address, innermost first. Addresses without a name are left out.
    pub fn frames(
        &mut self,
        file: &SymbolFile,
        addresses: Vec<Address>,
        with_lines: bool,
    ) -> Vec<(Address, Arc<[Frame]>)> {
        let (Some(symbolizer), _mappings) = (&self.symbolizer, may_unmap()) else {
            return Vec::new();
        };
        let offsets: Vec<u64> = addresses.iter().map(|address| address.offset).collect();
        let look_up = |debug_syms| {
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(&file.path) });
            let found = symbolizer.symbolize(&source, Input::VirtOffset(&offsets));
            let symbols = found.unwrap_or_default().into_iter().map(Symbolized::into_sym);
            symbols.chain(std::iter::repeat(None))
        };
        let symbols = look_up(with_lines).zip(look_up(false));
        let named = addresses.into_iter().zip(symbols).filter_map(|(address, (debug, table))| {
            let calls = calls_at(debug.as_ref().or(table.as_ref())?, table.as_ref());
            Some((address, calls.iter().map(|call| call.to_frame(&mut self.texts)).collect()))
        });
        named.collect()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _mappings = may_unmap();
        self.symbolizer = None;
    }
}

struct Call<'a> {
    function: Cow<'a, str>,
    place: Option<&'a CodeInfo<'a>>,
}

/// Returns the calls that were inlined at an address, innermost first, and then the real function.
/// `in_table` is what the symbol table alone says about the address.
fn calls_at<'a>(symbol: &'a Sym<'a>, in_table: Option<&'a Sym<'a>>) -> Vec<Call<'a>> {
    let inlined = symbol.inlined.iter().rev().map(|call| (&*call.name, call.code_info.as_ref()));
    let mut calls: Vec<_> = inlined
        .chain([(&*symbol.name, symbol.code_info.as_deref())])
        .map(|(name, place)| Call { function: spelling::demangled(name), place })
        .collect();
    let debug_names: Vec<_> = calls.iter().map(|call| call.function.clone()).collect();

    // Rust's line tables name a function without its path, but the symbol table has the path.
    if let (Some(outermost), Some(in_table)) = (calls.last_mut(), in_table)
        && let full = spelling::demangled(&in_table.name)
        && full.contains("::")
        && !outermost.function.starts_with(&*full)
    {
        outermost.function = full;
    }
    for index in (0..calls.len()).rev() {
        let (call, callers) = (&calls[index], &calls[index + 1..]);
        let own_caller = callers.iter().find(|caller| caller.shares_file_with(call));
        if let Some(longer) = spelling::with_enclosing_function(
            &call.function,
            debug_names[index + 1..].iter().map(|name| &**name),
            own_caller.map(|caller| &*caller.function),
        ) {
            calls[index].function = longer.into();
        }
    }
    calls
}

impl Call<'_> {
    fn shares_file_with(&self, other: &Self) -> bool {
        self.place.zip(other.place).is_some_and(|(a, b)| a.file == b.file && a.dir == b.dir)
    }

    fn to_frame(&self, texts: &mut HashSet<Label>) -> Frame {
        let mut shared = |text: &str| {
            let label = Label::from(text);
            let label = texts.get(&label).cloned().unwrap_or(label);
            texts.insert(label.clone());
            label
        };
        Frame {
            function: shared(&self.function),
            file: self.place.map(|place| shared(&place.to_path().to_string_lossy())),
            line: self.place.and_then(|place| place.line).filter(|&line| line > 0),
        }
    }
}
