//! Looks addresses up in a module's symbols and debug information.

use super::debug_info::{Call, DebugInfo};
use super::files::SymbolFile;
use super::mapped_pages::may_unmap;
use super::spelling;
use crate::modules::Stamp;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolized, Symbolizer};
use profmon_update::label::Label;
use profmon_update::{Address, Frame};
use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// After this long without a request, a thread closes its files and frees their tables.
pub const IDLE: std::time::Duration = std::time::Duration::from_secs(5);
/// Each file keeps a descriptor, so this bounds them while libraries come and go.
const MOST_FILES: usize = 64;

/// A file's symbol tables, and its debug information once that was asked for.
type Opened = (Symbolizer, OnceCell<Option<DebugInfo>>);

#[derive(Default)]
pub struct Reader {
    /// One for each file, and for whether that file's alternate file was at hand.
    files: HashMap<(Stamp, bool), Opened>,
    /// Holds each function name and file name once, because thousands of frames share them.
    texts: HashSet<Label>,
}

impl Reader {
    /// Returns the frames at each address, innermost first. Addresses without a name are left out.
    pub fn frames(
        &mut self,
        file: &SymbolFile,
        addresses: Vec<Address>,
        with_lines: bool,
    ) -> Vec<(Address, Arc<[Frame]>)> {
        let _mappings = may_unmap();
        if self.files.len() >= MOST_FILES {
            self.files.clear();
            self.texts.clear();
        }
        let alternate = file.alternate.as_ref().map(|alternate| &*alternate.path);
        let (tables, lines) = self.files.entry((file.stamp, alternate.is_some())).or_default();
        let load = || lines.get_or_init(|| DebugInfo::open(&file.path, alternate));
        let lines = (with_lines && file.has_lines).then(load).and_then(Option::as_ref);
        let offsets: Vec<u64> = addresses.iter().map(|address| address.offset).collect();
        let source = Source::Elf(Elf { debug_syms: false, ..Elf::new(&file.path) });
        let found = tables.symbolize(&source, Input::VirtOffset(&offsets)).unwrap_or_default();
        let mut symbols = found.into_iter().map(Symbolized::into_sym);
        let named = addresses.into_iter().filter_map(|address| {
            let symbol = symbols.next().flatten();
            let calls = lines.and_then(|lines| lines.calls_at(address.offset));
            let calls = complete(calls.unwrap_or_default(), symbol.as_ref().map(|it| &*it.name));
            calls.first()?;
            Some((address, calls.iter().map(|call| call.to_frame(&mut self.texts)).collect()))
        });
        named.collect()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _mappings = may_unmap();
        self.files.clear();
    }
}

/// Adds what the symbol table says about the address, and what the calls say about each other.
fn complete(mut calls: Vec<Call>, symbol: Option<&str>) -> Vec<Call> {
    calls.resize_with(calls.len().max(1), Call::default);
    let debug_names: Vec<_> = calls.iter().map(|call| call.function.clone()).collect();

    // Rust's line tables name a function without its path, but the symbol table has the path.
    if let (Some(outermost), Some(full)) = (calls.last_mut(), symbol.map(spelling::demangled))
        && (outermost.function.is_empty() || full.contains("::"))
        && !outermost.function.starts_with(&*full)
    {
        outermost.function = full.into();
    }
    for index in (0..calls.len()).rev() {
        let (call, callers) = (&calls[index], &calls[index + 1..]);
        let own_caller = callers.iter().find(|caller| caller.shares_file_with(call));
        if let Some(longer) = spelling::with_enclosing_function(
            &call.function,
            debug_names[index + 1..].iter().map(|name| &**name),
            own_caller.map(|caller| &*caller.function),
        ) {
            calls[index].function = longer;
        }
    }
    // Without its alternate file, debug information lacks the names that `dwz` has moved there.
    calls.retain(|call| !call.function.is_empty());
    calls
}

impl Call {
    fn shares_file_with(&self, other: &Self) -> bool {
        self.file.is_some() && self.file == other.file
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
            file: self.file.as_deref().map(shared),
            line: self.line.filter(|&line| line > 0),
        }
    }
}
